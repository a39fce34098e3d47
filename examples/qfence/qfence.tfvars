# pvepipe qfence apply -var-file examples/qfence/qfence.tfvars
template_vm_id = 9000

sites      = { east = "10.20.0.11/24", west = "10.20.0.12/24" }
witness_ip = "10.20.0.19/24"
gateway    = "10.20.0.1"

# Each voter on a node of its own, so that the quorum outlives any one of them.
placement = { east = "pve1", west = "pve2", witness = "pve3" }

qfence_repo_url = "https://code.example.lan/platform/qfence.git"
qfence_repo_ref = "v1.4.0"
raft_bootstrap  = true

# Replace this with the line in your own .pub file: the keyring comes over SSH.
ssh_authorized_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGnx9lTng3E7fpGsR4ckUqQY3Li08PoPmCrow1V/hVOu you@example.lan"]
