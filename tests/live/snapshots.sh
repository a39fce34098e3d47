# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# The step for snapshot and rollback.

may_take_snapshots() {
  pve-api GET /access/permissions | jq -e '."/vms" | has("VM.Snapshot")' >/dev/null
}

go_back_to_a_snapshot() {
  local only=(-target "$STACK/$STACK-import") names='map(.name) - ["current"] | join(" ")'
  [[ $STORAGE_TYPE != lvm ]] || { skip "snapshots, which thick LVM does not have" && return; }
  may_take_snapshots || { skip "snapshots, for want of VM.Snapshot" && return; }
  vms snapshot before "${only[@]}"
  is "a running VM gets a snapshot" before "$(proxmox import snapshot "$names")"
  vms snapshot -list "${only[@]}"
  is "snapshot -list shows it" before "$(reported import '.status.snapshots[].name')"
  pve-api PUT "$(path_of import)/config" onboot 1 >/dev/null
  vms rollback before -auto-approve "${only[@]}"
  is "rollback undoes a later edit" 0 "$(proxmox import config '.onboot // 0')"
  is "and starts the VM again" running "$(proxmox import status/current .status)"
  vms snapshot -delete before "${only[@]}"
  is "snapshot -delete removes it" "" "$(proxmox import snapshot "$names")"
  status_is "status finds no difference" 0
}
