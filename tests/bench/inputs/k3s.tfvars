# The flow's defaults: three VMs from one cloud image, on one node.
ssh_authorized_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX you@example.lan"
