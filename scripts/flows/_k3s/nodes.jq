# The nodes of a k3s cluster, wherever they run. The input is the variables: those in variables.json here, and
# node_ips, network_gateway, dns_server, vip_range, vcpu, memory_mib and, optionally, node_overrides.
include "_common/problems";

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

def node_names: [.node_name_prefix + (range(.node_count) + 1 | tostring)];

def node_problems:
  . as $vars
  | node_names as $names
  | .node_ips[:.node_count] as $ips
  | (select(($ips | length) < .node_count)
     | "node_count is \(.node_count), but node_ips has \($ips | length): give each node an address"),
    ($ips | group_by(.)[] | select(length > 1) | "node_ips has \(.[0]) more than once"),
    ($ips[] | select(. == $vars.network_gateway) | "node_ips has \(.), which is network_gateway"),
    ($ips[] | select(in_range($vars.vip_range))
     | "node_ips has \(.), which is in vip_range (\($vars.vip_range)): move the node or the range"),
    ($ips[] | select($vars.network_prefix < 32) | select(in_range("\($vars.network_gateway)/\($vars.network_prefix)") | not)
     | "node_ips has \(.), which is outside the network of network_gateway and network_prefix"
       + " (\($vars.network_gateway)/\($vars.network_prefix))"),
    (.node_overrides // {} | to_entries[] | select(.value.vcpu and .value.cores)
     | "node_overrides gives \(.key) both vcpu and cores, which mean the same: keep one"),
    (("node_overrides", "ssh_endpoints") as $variable
     | ((.[$variable] // {} | keys) - $names)[]
     | "\($variable) names \(.), which is no node: they are \($names | join(", "))");

# For each node: the variables, with its overrides applied, and its name, ip and primary.
def nodes:
  refuse(node_problems)
  | node_names as $names
  | range(.node_count) as $index
  | . + (.node_overrides[$names[$index]] // {}) + {name: $names[$index], ip: .node_ips[$index], primary: ($index == 0)};

# From a node: the part of its record that is the same on every hypervisor.
def node_record: {
  name, stack, primary: (.primary // null), cores: (.cores // .vcpu), memory_mib,
  ssh_endpoint: .ssh_endpoints[.name],
  nics: [{bridge, address: "\(.ip)/\(.network_prefix)", gateway: .network_gateway}],
  cloud_init: {
    user: .login_user, ssh_keys: [.ssh_authorized_key], dns_servers: [.dns_server // empty], domain: .node_domain,
    k3s_baseline: ((.baseline == "cloud-init") // null)
  }
};

# From a node: the `mount` of a data disk, unless something else than cloud-init prepares the node.
def mounted($mount): if .baseline == "cloud-init" then $mount else null end;

def longhorn_mount: mounted({path: "/var/lib/longhorn", "label": "longhorn"});
