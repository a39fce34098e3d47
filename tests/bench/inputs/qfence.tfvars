# Three full clones of the template on pve1, two of which must move to another node.
template_vm_id = 9000

sites      = { east = "10.20.0.11/24", west = "10.20.0.12/24" }
witness_ip = "10.20.0.19/24"
gateway    = "10.20.0.1"
placement  = { east = "pve1", west = "pve2", witness = "pve3" }

qfence_repo_url     = "https://code.example.lan/platform/qfence.git"
raft_bootstrap      = true
ssh_authorized_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX you@example.lan"]
