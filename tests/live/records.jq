# The VMs of `make test-live`, in groups. The environment has the variables, with their defaults filled in.
def given($name): env[$name] // "" | select(. != "");
def vm($kind): {name: "\(env.STACK)-\($kind)", stack: env.STACK, node: env.NODE, memory_mib: 128, on_boot: false};
def root: {from_image: true, storage: env.STORAGE};

def first_vms:
  # The smallest clone, on Proxmox's own cloud-init drive.
  (vm("clone") + {template: env.OWN_TEMPLATE, cloud_init: {user: "live"}}),

  # A clone with a seed ISO and a data disk, on the second node where there is one.
  (vm("seeded") + {
    node: (given("OTHER_NODE") // env.NODE),
    template: env.OWN_TEMPLATE,
    disks: [{interface: "scsi1", storage: env.STORAGE, size_gib: 1}],
    cloud_init: {user: "live", user_data: "runcmd: [true]"}
  }),

  # In a directory, only a qcow2 file has snapshots.
  (vm("import") + {
    image: {path: env.OWN_IMAGE},
    disks: [root + if env.STORAGE_TYPE | IN("dir", "nfs", "cifs") then {format: "qcow2"} else {} end]
  }),

  # DHCP keeps this clone from taking its template's static address.
  (given("TEMPLATE") as $template | vm("yours") + {
    template: $template, memory_mib: 1024, nics: [{address: "dhcp"}], cloud_init: {delivery: "iso", user: "live"}
  }),

  (given("IMAGE") as $url | vm("download") + {
    image: {url: $url, file_name: "\(env.STACK)-download.qcow2"}, memory_mib: 1024, disks: [root]
  });

def installer:
  vm("installer") + {
    firmware: "uefi", tpm: true, cdrom: {path: env.OWN_ISO},
    disks: [{interface: "virtio0", storage: env.STORAGE, size_gib: 1}]
  };

def ha_pair:
  given("HA_STORAGE") as $storage | vm("ha1", "ha2") + {
    node: [env.NODE, given("OTHER_NODE")], spread: "pair", ha: true,
    image: {path: env.OWN_IMAGE}, disks: [root + {storage: $storage}]
  };

# What the whole run uses. The template has cores and a card, and the steps add a tag.
def for_the_role:
  first_vms, installer, ha_pair | .cores = 2 | .nics = [{bridge: env.BRIDGE}];
