# The files that Proxmox puts on its own NoCloud drive, from a VM's config.
include "vm";

def unescaped: gsub("%(?<hex>[0-9A-Fa-f]{2})";
    [.hex | ascii_downcase | explode | map(if . > 57 then . - 87 else . - 48 end) | .[0] * 16 + .[1]] | implode);

def words: splits("\\s+") | select(. != "");

# Proxmox quotes nothing here, so a value that is more than a string to YAML must reach the guest that way too.
def user_data:
    "#cloud-config",
    "hostname: \(.name | split(".")[0])",
    "manage_etc_hosts: true",
    "fqdn: \(.name)\(if .searchdomain and (.name | contains(".") | not) then ".\(.searchdomain)" else "" end)",
    "user: \(.ciuser | values)",
    "password: \(.cipassword | values)",
    (.sshkeys | values | "ssh_authorized_keys:", "  - \(unescaped | split("\n")[] | select(test("\\S")))"),
    "chpasswd: {expire: false}",
    if .ciuser == "root" then "disable_root: false" else "users: [default]" end,
    (select(.ciupgrade // 1 | tostring != "0") | "package_upgrade: true");

def netmask: [(0, 8, 16, 24) as $bit | 256 - pow(2; 8 - ([0, . - $bit, 8] | sort[1])) | tostring] | join(".");

def via($gateway): if $gateway then . + {$gateway} else . end;

def subnets:
    . as {$gw, $gw6}
    | (.ip | values | if . == "dhcp" then {type: "dhcp4"}
        else split("/") | {type: "static", address: .[0], netmask: (.[1] | tonumber | netmask)} | via($gw) end),
      (.ip6 | values | if . == "dhcp" then {type: "dhcp6"} elif . == "auto" then {type: "ipv6_slaac"}
        else {type: "static6", address: .} | via($gw6) end);

# A card without its ipconfigN is left out, and as the file is still there, the guest does not fall back to DHCP.
def network_config($node_resolver):
    {version: 1, config: [
        ((keys[] | capture("^net(?<n>[0-9]+)$").n) as $n | select(.["ipconfig\($n)"])
            | {type: "physical", name: "eth\($n)", mac_address: (.["net\($n)"] | properties.virtio | ascii_downcase),
                subnets: [.["ipconfig\($n)"] | properties | subnets]}),
        {type: "nameserver", address: [.nameserver // $node_resolver | words]}
            + if .searchdomain then {search: [.searchdomain | words]} else {} end]};

# One line for each file that `cicustom` replaces: its name on the drive, and the snippet's.
def snippets:
    .cicustom // "" | properties | to_entries[]
    | "\(if .key == "network" then "network-config" else "\(.key)-data" end) \(.value | split(":snippets/")[1])";
