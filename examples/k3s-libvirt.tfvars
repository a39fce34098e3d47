# pvepipe k3s-libvirt apply -var-file examples/k3s-libvirt.tfvars -wait
# Only the key is required. Put your own here: nobody holds the other half of this one.
ssh_authorized_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX you@example.lan"

# Smaller than the defaults, to fit a laptop.
vcpu       = 2
memory_mib = 3 * 1024

# A file on this machine works too.
image_source   = "https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2"
image_checksum = "https://cloud.debian.org/images/cloud/bookworm/latest/SHA512SUMS"
