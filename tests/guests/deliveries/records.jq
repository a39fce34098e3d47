# Left as it is, this comment would turn the key into a map in Proxmox's YAML.
{name: "native", node: "pve1", template: 9000, cloud_init: {ssh_keys: [$key | sub(" rig\n"; " work: laptop")]}},

# Debian has a group `staff` and no such user, as Ubuntu has with `admin`.
{
    name: "snippet", node: "pve1", template: 9000, nics: [{address: "10.0.0.61/24", gateway: "10.0.0.1"}],
    cloud_init: {
        delivery: "snippet", snippet: {storage: "local", dir: $snippets},
        user: "staff", ssh_keys: [$key], dns_servers: ["10.0.0.1"], domain: "rig.test"
    }
},

# The login and the resolver are the template's.
{
    name: "iso", node: "pve1", template: 9100, nics: [{address: "10.0.0.62/24", gateway: "10.0.0.1"}],
    cloud_init: {user_data: "runcmd: [touch /srv/ran]"}
}
