# Thirty VMs on three nodes: pvepipe vms apply examples/vms/fleet.yaml

# Merged under each VM: maps key by key, and lists as a whole.
defaults:
  stack: shop
  node: [pve1, pve2, pve3]
  template: 9000
  cores: 1
  memory_mib: 1024
  nics: [{bridge: vmbr0, address: dhcp}]
  cloud_init:
    user: ops
    ssh_keys_file: ~/.ssh/id_ed25519.pub

# The VMs of one `spread` group are shared out among the nodes.
vms:
  - name: db1
    spread: db
    tags: [db]
    memory_mib: 4096
    nics: [{bridge: vmbr0, address: 10.0.0.11/24, gateway: 10.0.0.1}]
    disks: [{interface: virtio1, storage: local-lvm, size_gib: 32}]
  - name: db2
    spread: db
    tags: [db]
    memory_mib: 4096
    nics: [{bridge: vmbr0, address: 10.0.0.12/24, gateway: 10.0.0.1}]
    disks: [{interface: virtio1, storage: local-lvm, size_gib: 32}]
  - name: db3
    spread: db
    tags: [db]
    memory_mib: 4096
    nics: [{bridge: vmbr0, address: 10.0.0.13/24, gateway: 10.0.0.1}]
    disks: [{interface: virtio1, storage: local-lvm, size_gib: 32}]

  - {name: web01, spread: web, tags: [web]}
  - {name: web02, spread: web, tags: [web]}
  - {name: web03, spread: web, tags: [web]}
  - {name: web04, spread: web, tags: [web]}
  - {name: web05, spread: web, tags: [web]}
  - {name: web06, spread: web, tags: [web]}
  - {name: web07, spread: web, tags: [web]}
  - {name: web08, spread: web, tags: [web]}
  - {name: web09, spread: web, tags: [web]}
  - {name: web10, spread: web, tags: [web]}
  - {name: web11, spread: web, tags: [web]}
  - {name: web12, spread: web, tags: [web]}

  - {name: worker01, spread: worker, tags: [worker], cores: 2}
  - {name: worker02, spread: worker, tags: [worker], cores: 2}
  - {name: worker03, spread: worker, tags: [worker], cores: 2}
  - {name: worker04, spread: worker, tags: [worker], cores: 2}
  - {name: worker05, spread: worker, tags: [worker], cores: 2}
  - {name: worker06, spread: worker, tags: [worker], cores: 2}
  - {name: worker07, spread: worker, tags: [worker], cores: 2}
  - {name: worker08, spread: worker, tags: [worker], cores: 2}
  - {name: worker09, spread: worker, tags: [worker], cores: 2}
  - {name: worker10, spread: worker, tags: [worker], cores: 2}
  - {name: worker11, spread: worker, tags: [worker], cores: 2}
  - {name: worker12, spread: worker, tags: [worker], cores: 2}
  - {name: worker13, spread: worker, tags: [worker], cores: 2}
  - {name: worker14, spread: worker, tags: [worker], cores: 2}
  - {name: worker15, spread: worker, tags: [worker], cores: 2}
