# pvepipe k3s apply -var-file examples/k3s/lab.tfvars
# Only the key is required. Put your own here: nobody holds the other half of this one.
ssh_authorized_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX you@example.lan"

stack            = "k3s-lab"
node_name_prefix = "k3s-lab-"

proxmox_node       = "pve1"
datastore          = "local-lvm"
etcd_ssd_datastore = "local-zfs"

vcpu          = 2
memory_mib    = 4 * 1024
os_disk_gib   = 20
data_disk_gib = 40
etcd_disk_gib = 8

# One node on each Proxmox host, so that etcd outlives any one of them.
node_overrides = {
  k3s-lab-2 = { proxmox_node = "pve2" }
  k3s-lab-3 = { proxmox_node = "pve3", memory_mib = 8192 }
}

node_ips        = ["10.20.0.21", "10.20.0.22", "10.20.0.23"]
network_gateway = "10.20.0.1"
dns_server      = "10.20.0.1"
vip_range       = "10.20.0.200-10.20.0.220"
