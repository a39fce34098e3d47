# The outputs of a k3s flow, from its variables.
include "_common/hosts";
include "_k3s/nodes";

[nodes] as $nodes
| ($nodes | map(node_record)) as $records
| {primary: $records[:1], secondaries: $records[1:.node_count], agents: $records[.node_count:]} as $groups
| {
    node_names: ($nodes | map(.name)),
    node_ips: ($nodes | map(.ip)),
    primary_node_ip: $nodes[0].ip,
    k3s_api_endpoint: "\(.k3s_vip // $nodes[0].ip):6443",
    vip_range,
    ansible_inventory: ($groups | del(.agents | select(. == [])) | ansible_inventory),
    ssh_config: ($records | ssh_config)
  }
