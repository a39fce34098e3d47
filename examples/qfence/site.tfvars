# One run for each site, with the same `sites` in both.
#   pvepipe site apply -var-file examples/qfence/site.tfvars
#   pvepipe site apply -var-file examples/qfence/site.tfvars -var target_node=pve2 -var 'create_sites=["west"]'
target_node    = "pve1"
create_sites   = ["east"]
template_vm_id = 9000

sites        = { east = "10.20.0.11/24", west = "10.20.0.12/24" }
witness_peer = "witness=10.20.0.19:7000"
gateway      = "10.20.0.1"

qfence_repo_url = "https://code.example.lan/platform/qfence.git"
qfence_repo_ref = "v1.4.0"
raft_bootstrap  = true

# Replace this with the line in your own .pub file: the keyring comes over SSH.
ssh_authorized_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGnx9lTng3E7fpGsR4ckUqQY3Li08PoPmCrow1V/hVOu you@example.lan"]
