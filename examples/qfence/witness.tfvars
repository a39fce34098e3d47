# pvepipe witness apply -var-file examples/qfence/witness.tfvars
target_node    = "pve3"
template_vm_id = 9000

sites      = ["east=10.20.0.11:7000", "west=10.20.0.12:7000"]
witness_ip = "10.20.0.19/24"
gateway    = "10.20.0.1"

qfence_repo_url   = "https://code.example.lan/platform/qfence.git"
qfence_repo_ref   = "v1.4.0"
witness_bootstrap = true

# Replace this with the line in your own .pub file.
ssh_authorized_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGnx9lTng3E7fpGsR4ckUqQY3Li08PoPmCrow1V/hVOu you@example.lan"]
