# Add this after lab.tfvars when a router forwards one port to each node's SSH.
# -wait, the hooks, ansible_inventory and ssh_config then all go through it.
ssh_endpoints = {
  k3s-lab-1 = "router.example.lan:2211"
  k3s-lab-2 = "router.example.lan:2212"
  k3s-lab-3 = "router.example.lan:2213"
}
