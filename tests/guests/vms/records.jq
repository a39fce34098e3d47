def vm: {node: "pve1", template: 9000, memory_mib: 1024};
def disk($interface; $path): {interface: $interface, storage: "local-lvm", size_gib: 1, mount: {path: $path}};

vm + {
    name: "older",
    disks: [disk("scsi1"; "/srv/blank"), disk("scsi2"; "/srv/unlabelled"), disk("ide0"; "/srv/other")],
    nics: [{address: "10.0.0.60/24", gateway: "10.0.0.1"}],
    cloud_init: {
        user: "admin", ssh_keys: [$key], password_hash: "$y$j9T$salt$hash", dns_servers: ["10.0.0.1"],
        domain: "rig.test", k3s_baseline: true, user_data: $user_data, seed: {interface: "ide2"}
    }
},
vm + {
    name: "unlucky",
    ssh_endpoint: "10.0.0.70:22",
    disks: [range(1; 4) | disk("scsi\(.)"; "/srv/\(.)")],
    nics: [{address: "dhcp", mac: "52:54:00:12:34:56"}],
    cloud_init: {user: "debian", ssh_keys: [$key], user_data: "#!/bin/sh\ntouch /srv/ran\n"}
}
