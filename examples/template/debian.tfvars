# pvepipe template apply -var-file examples/template/debian.tfvars
# Only target_node is required. Without the rest, the template is Ubuntu 22.04 with VMID 9000.
target_node    = "pve1"
template_vm_id = 9013
template_name  = "debian-13-cloudinit"

image_source = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2"
# image_checksum = "https://cloud.debian.org/images/cloud/trixie/latest/SHA512SUMS"
