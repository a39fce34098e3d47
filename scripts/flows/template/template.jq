# The template's record.
include "_common/records";

{
  name: .template_name, stack, node: .target_node, vmid: .template_vm_id, image: image,
  cores: 2, memory_mib: 2048,
  options: {scsihw: "virtio-scsi-pci", serial0: "socket", vga: "serial0"},
  disks: [{interface: "scsi0", storage: .datastore, from_image: true}],
  boot_order: ["scsi0"],
  nics: [{bridge}],
  cloud_init: {delivery: "native", seed: {interface: "ide2", storage: .datastore}}
}
| without_nulls
