# The outputs of a k3s flow, from its variables.
include "_common/hosts";
include "_k3s/nodes";

[nodes] as $nodes
| ($nodes | map(node_record)) as $records
| {
    node_names: ($nodes | map(.name)),
    node_ips: ($nodes | map(.ip)),
    primary_node_ip: $nodes[0].ip,
    k3s_api_endpoint: "\($nodes[0].ip):6443",
    vip_range,
    ansible_inventory: ({primary: $records[:1], secondaries: $records[1:]} | ansible_inventory),
    ssh_config: ($records | ssh_config)
  }
