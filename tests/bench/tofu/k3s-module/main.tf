# Three k3s nodes as the k3s flow's users have them before they come to pvepipe: native cloud-init, VMIDs from Proxmox,
# and a description and a tag of their own. The values are the flow's defaults.

terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "ssh_authorized_key" {
  type = string
}

locals {
  addresses = { k3s-dev-1 = "192.168.1.50", k3s-dev-2 = "192.168.1.51", k3s-dev-3 = "192.168.1.52" }
  disks = [
    { storage = "Storage", gib = 64 },
    { storage = "Storage", gib = 128 },
    { storage = "local-zfs", gib = 16 },
  ]
}

resource "proxmox_virtual_environment_download_file" "image" {
  node_name    = "proxmox"
  datastore_id = "local"
  content_type = "import"
  url          = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2"
  overwrite    = false
}

resource "proxmox_virtual_environment_vm" "node" {
  for_each        = local.addresses
  name            = each.key
  node_name       = "proxmox"
  description     = "${each.key} — made by OpenTofu"
  tags            = ["k3s", "k3s-dev", "opentofu"]
  boot_order      = ["virtio0"]
  stop_on_destroy = true

  agent {
    enabled = false
  }

  cpu {
    cores = 6
    type  = "host"
  }

  memory {
    dedicated = 16384
  }

  operating_system {
    type = "l26"
  }

  serial_device {}

  network_device {
    bridge = "vmbr0"
  }

  dynamic "disk" {
    for_each = local.disks
    content {
      interface    = "virtio${disk.key}"
      datastore_id = disk.value.storage
      size         = disk.value.gib
      import_from  = disk.key == 0 ? proxmox_virtual_environment_download_file.image.id : null
      discard      = "on"
    }
  }

  initialization {
    datastore_id = "Storage"

    dns {
      servers = ["192.168.1.18"]
    }

    ip_config {
      ipv4 {
        address = "${each.value}/24"
        gateway = "192.168.1.1"
      }
    }

    user_account {
      username = "debian"
      keys     = [var.ssh_authorized_key]
    }
  }
}
