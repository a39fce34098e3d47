# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# The steps that concern the cluster as a whole: its endpoints, its inventory, and HA.

use_several_endpoints() {
  local endpoint
  # Nothing listens on port 1.
  edit import '.description = "through the next endpoint"'
  PROXMOX_VE_ENDPOINT=https://127.0.0.1:1,$PROXMOX_VE_ENDPOINT vms apply
  is "apply passes over an endpoint that is down" true "$(proxmox import config '.description | startswith("through")')"
  for endpoint in ${PROXMOX_VE_ENDPOINT//,/ }; do
    PROXMOX_VE_ENDPOINT=$endpoint status_is "status finds no difference through $endpoint" 0
  done
}

list_for_ansible() {
  is "the inventory has the stack's VMs" "$(jq -r .name "$work/records" | sort | xargs)" \
    "$(pve-inventory --stack "$STACK" | jq -r '._meta.hostvars | keys[]' | sort | xargs)"
}

# How many rules keep exactly these VMs apart.
rules_for() {
  pve-api GET /cluster/ha/rules | jq --arg vms "$*" '
    map(select(.affinity == "negative" and (.resources | [scan("[0-9]+")] | sort) == ($vms | split(" ") | sort))) | length'
}

has_ha_rules() {
  [[ $(pve-api GET /version | jq -r .release) != 8.* ]] && (($(online_nodes | wc -l) > 2))
}

keep_a_pair_apart() {
  local one two
  [[ -n ${HA_STORAGE-} && -n $OTHER_NODE ]] || { skip "HA, for want of HA_STORAGE or OTHER_NODE" && return; }
  add ha_pair
  vms apply
  one=$(reported ha1 .status.vmid) two=$(reported ha2 .status.vmid)
  is "a spread pair is on two nodes" 2 "$({ listed "$one" .node && listed "$two" .node; } | sort -u | wc -l)"
  soon "HA keeps one running" started listed "$one" .hastate
  soon "and the other" started listed "$two" .hastate
  if has_ha_rules; then is "a rule keeps them apart" 1 "$(rules_for "$one" "$two")"; fi
  status_is "status finds no difference" 0

  edit ha1 '.memory_mib = 192'
  vms apply
  $booted
  vms restart -auto-approve -health true
  is "restart works through HA" "running $((192 << 20))" "$(proxmox ha1 status/current '"\(.status) \(.maxmem)"')"

  edit ha2 '.ha = false'
  sync_for "a VM that is to leave HA"
  is "it is no resource any more" false "$(pve-api GET /cluster/ha/resources | jq "any(.sid == \"vm:$two\")")"
  if has_ha_rules; then is "its mate is left in no rule" 0 "$(rules_for "$one")"; fi
}
