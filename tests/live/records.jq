# The VMs of `make test-live`: a blank one with a seed ISO, and a clone or an import where TEMPLATE or IMAGE is set.
def given($name): env[$name] // "" | select(. != "");
def vm($kind): {name: "pvepipe-\($stack)-\($kind)", stack: $stack, node: $node, memory_mib: 512, on_boot: false};

([given("STORAGE")][0] // "local-lvm") as $storage
| (vm("blank") + {disks: [{storage: $storage, size_gib: 1}], cloud_init: {delivery: "iso", user: "live"}}),
  # A seed of its own keeps the clone from taking its template's static address.
  (given("TEMPLATE") as $template | vm("clone") + {template: $template, cloud_init: {delivery: "iso", user: "live"}}),
  (given("IMAGE") as $url | vm("import") + {image: {url: $url}, disks: [{storage: $storage, from_image: true}]})
