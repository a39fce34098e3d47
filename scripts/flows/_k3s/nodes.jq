# The nodes of a k3s cluster, wherever they run. The input is the variables: those in variables.json here, and
# node_ips, network_gateway, dns_server, vip_range, vcpu, memory_mib and, optionally, node_overrides.
include "_common/problems";
include "_common/records";

def ipv4_number: split(".") | reduce (.[] | tonumber) as $octet (0; . * 256 + $octet);

# The first and the last address of `10.0.0.48/28`, as numbers.
def network_bounds:
  split("/") as [$address, $prefix]
  | pow(2; 32 - ($prefix | tonumber)) as $size
  | (($address | ipv4_number) / $size | floor) * $size
  | [., . + $size - 1];

# Whether the input, an address, is in $range: FIRST-LAST, a network, or "".
def in_range($range):
  ipv4_number as $address
  | ($range // "")
  | if . == "" then [1, 0] elif contains("/") then network_bounds else split(" ") | add | split("-") | map(ipv4_number) end
  | .[0] <= $address and $address <= .[1];

def is_ipv4: test("^[0-9]{1,3}(\\.[0-9]{1,3}){3}$") and all(split(".")[]; tonumber < 256);

def servers:
  range(.node_count) as $index
  | {name: "\(.node_name_prefix)\($index + 1)", ip: .node_ips[$index], primary: ($index == 0), role: "server"};

# A pool's sizes stand in for the variables', and its agents go round its proxmox_nodes.
def agents:
  .node_name_prefix as $prefix
  | .agent_pools // {} | to_entries[]
  | .key as $pool
  | .value
  | range(.ips | length) as $index
  | del(.ips, .proxmox_nodes)
    + {name: "\($prefix)\($pool)-\($index + 1)", ip: .ips[$index], primary: false, role: "agent"}
    + (.proxmox_nodes // [] | if . == [] then {} else {proxmox_node: .[$index % length]} end);

def node_names: [(servers, agents).name];

# Each address that the variables give out, with the variable that it is from.
def addresses:
  (.node_ips[:.node_count][] | {from: "node_ips", ip: .}),
  (.agent_pools // {} | to_entries[] | {from: "the pool \(.key)", ip: .value.ips[]}),
  (.k3s_vip // empty | {from: "k3s_vip", ip: .});

def address_problems:
  . as $vars
  | "\(.network_gateway)/\(.network_prefix)" as $network
  | ([addresses] | group_by(.ip)[] | select(length > 1)
     | if .[0].from == .[1].from then "\(.[0].from) has \(.[0].ip) more than once"
       else "\(.[0].from) and \(.[1].from) both have \(.[0].ip)" end),
    (addresses
     | "\(.from) has \(.ip), which is " + (
         .ip
         | if is_ipv4 | not then "no IPv4 address, such as 10.0.0.1, without a /prefix"
           else (select(. == $vars.network_gateway) | "network_gateway"),
             (select(in_range($vars.vip_range)) | "in vip_range (\($vars.vip_range)): move the node or the range"),
             (select($vars.network_prefix < 32 and (in_range($network) | not))
              | "outside the network of network_gateway and network_prefix (\($network))")
           end));

def node_problems:
  node_names as $names
  | (select((.node_ips | length) < .node_count)
     | "node_count is \(.node_count), but node_ips has \(.node_ips | length): give each node an address"),
    address_problems,
    (.agent_pools // {} | keys[] | select(test("^[a-z]([a-z0-9-]*[a-z0-9])?$") | not)
     | "agent_pools has the pool \(tojson): name it with lower-case letters, digits and inner hyphens, a letter first"),
    (.node_overrides // {} | to_entries[] | select(.value.vcpu and .value.cores)
     | "node_overrides gives \(.key) both vcpu and cores, which mean the same: keep one"),
    (("node_overrides", "ssh_endpoints") as $variable
     | ((.[$variable] // {} | keys) - $names)[]
     | "\($variable) names \(.), which is no node: they are \($names | join(", "))");

# For each node: the variables, with its pool's values and its overrides applied, and its name, ip, primary and role.
def nodes:
  refuse(node_problems)
  | (servers, agents) as $node
  | . + $node + (.node_overrides[$node.name] // {})
  | if .role == "agent" then .etcd_disk_gib = 0 else . end;

def or_null: if . == [] or . == {} then null else . end;

# From a node: its record's `k3s`, which only k3s_version turns on.
def k3s:
  select(.k3s_version)
  | {
      version: .k3s_version, role,
      source: (.k3s_source | local_path), checksum: (.k3s_checksum | local_path),
      images: (.k3s_images | map(local_path) | or_null), registries: (.k3s_registries | local_path)
    }
    + if .role == "server" then {
        config: (.k3s_server_config | or_null), manifests: (.k3s_manifests | map(local_path) | or_null),
        vip: .k3s_vip, kube_vip_image, api_endpoint: .kubeconfig_endpoint, etcd_disk: ((.etcd_disk_gib > 0) // null)
      } else {
        config: (.k3s_agent_config | or_null), labels, taints
      } end;

# From a node: the part of its record that is the same on every hypervisor.
def node_record: {
  name, stack, primary: (.primary // null), cores: (.cores // .vcpu), memory_mib,
  ssh_endpoint: .ssh_endpoints[.name], k3s: (k3s // null),
  nics: [{bridge, address: "\(.ip)/\(.network_prefix)", gateway: .network_gateway}],
  cloud_init: {
    user: .login_user, ssh_keys: [.ssh_authorized_key], dns_servers: [.dns_server // empty], domain: .node_domain,
    k3s_baseline: ((.baseline == "cloud-init") // null)
  }
};

# From a node: the `mount` of a data disk, unless something else than cloud-init prepares the node.
def mounted($mount): if .baseline == "cloud-init" then $mount else null end;

def longhorn_mount: mounted({path: "/var/lib/longhorn", "label": "longhorn"});
