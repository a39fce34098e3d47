# Turns records into what Ansible and ssh read.

def static_address: [.nics[]? | .address, .address6 | strings | select(contains("/")) | split("/")[0]][0];

# `host`, `host:port`, `[v6]` or `[v6]:port`; a bare IPv6 address has no port.
def endpoint:
  (capture("^\\[(?<host>.*)\\](:(?<port>[0-9]+))?$") // capture("^(?<host>[^:]*):(?<port>[0-9]+)$") // {host: .});

# A record as {name, ip, host, port, user}. Any but the name may be null.
def host:
  {name, ip: static_address, user: .cloud_init.user}
  + if .ssh_endpoint then .ssh_endpoint | endpoint else {host: static_address} end;

# A record's line in an INI inventory. Behind NAT, node_ip is the only place that has the guest's own address.
def inventory_line:
  host
  | [.name, "ansible_host=\(.host // empty)", "ansible_port=\(.port // empty)", "ansible_user=\(.user // empty)",
     "node_ip=\(.ip // empty)"]
  | join(" ");

# From {GROUP: [record, ...], ...}.
def ansible_inventory: to_entries | map(["[\(.key)]", (.value[] | inventory_line), ""] | join("\n")) | join("\n");

# From [record, ...].
def ssh_config:
  map(host | ["Host \(.name)", "  HostName \(.host // empty)", "  Port \(.port // empty)", "  User \(.user // empty)", ""]
    | join("\n"))
  | join("\n");
