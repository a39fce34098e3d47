# The outputs, from the list of records.
include "_common/hosts";

map(select(.name)) | {
  names: map(.name),
  addresses: (map({key: .name, value: static_address}) | from_entries),
  ansible_inventory: ({vms: .} | ansible_inventory),
  ssh_config: ssh_config
}
