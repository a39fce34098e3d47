# Full clones, each with a seed ISO or native cloud-init. The endpoint and the token come from the environment.

terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "vms" {
  type = map(object({
    vmid          = number
    node          = string
    cores         = number
    memory        = number
    template      = number
    template_node = string
    root_gib      = number
    seed          = optional(string)
    native        = optional(object({ address = string, gateway = string, user = string, keys = list(string) }))
  }))
}

resource "proxmox_virtual_environment_file" "seed" {
  for_each     = { for name, vm in var.vms : name => vm if vm.seed != null }
  node_name    = each.value.node
  datastore_id = "local"
  content_type = "iso"

  source_file {
    path = each.value.seed
  }
}

resource "proxmox_virtual_environment_vm" "vm" {
  for_each = var.vms
  name     = each.key
  # The provider finds free VMIDs one at a time, under a lock.
  vm_id     = each.value.vmid
  node_name = each.value.node

  # The provider migrates a clone whose template is on another node.
  clone {
    vm_id     = each.value.template
    node_name = each.value.template_node
  }

  cpu {
    cores = each.value.cores
    # The templates name no type, and this is what Proxmox then uses. The provider would write qemu64.
    type = "kvm64"
  }

  memory {
    dedicated = each.value.memory
    # Otherwise the provider takes away the balloon device, which Proxmox gives every VM.
    floating = each.value.memory
  }

  disk {
    interface    = "scsi0"
    datastore_id = "local-lvm"
    size         = each.value.root_gib
  }

  # The seed takes the place of the template's cloud-init drive, which the provider has no other way to remove.
  dynamic "cdrom" {
    for_each = each.value.seed[*]
    content {
      interface = "ide2"
      file_id   = proxmox_virtual_environment_file.seed[each.key].id
    }
  }

  dynamic "initialization" {
    for_each = each.value.native[*]
    content {
      ip_config {
        ipv4 {
          address = initialization.value.address
          gateway = initialization.value.gateway
        }
      }

      user_account {
        username = initialization.value.user
        keys     = initialization.value.keys
      }
    }
  }
}
