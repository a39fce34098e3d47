# The VMs of `make test-live`. The environment has the variables, with their defaults filled in.
def given($name): env[$name] // "" | select(. != "");
def vm($kind): {name: "\(env.STACK)-\($kind)", stack: env.STACK, node: env.NODE, memory_mib: 128, on_boot: false};
def root: {from_image: true, storage: env.STORAGE};

# The smallest clone, on Proxmox's own cloud-init drive.
(vm("clone") + {template: env.OWN_TEMPLATE, cloud_init: {user: "live"}}),

# A clone with a seed ISO and a data disk, on the second node where there is one.
(vm("seeded") + {
  node: (given("OTHER_NODE") // env.NODE),
  template: env.OWN_TEMPLATE,
  disks: [{interface: "scsi1", storage: env.STORAGE, size_gib: 1}],
  cloud_init: {user: "live", user_data: "runcmd: [true]"}
}),

(vm("import") + {image: {path: env.OWN_IMAGE}, disks: [root]}),

# DHCP keeps this clone from taking its template's static address.
(given("TEMPLATE") as $template | vm("yours") + {
  template: $template, memory_mib: 1024, nics: [{address: "dhcp"}], cloud_init: {delivery: "iso", user: "live"}
}),

(given("IMAGE") as $url | vm("download") + {
  image: {url: $url, file_name: "\(env.STACK)-download.qcow2"}, memory_mib: 1024, disks: [root]
})
