# VMs from a cloud image, each with a seed ISO. The endpoint and the token come from the environment.

terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "image_url" {
  type = string
}

variable "vms" {
  type = map(object({
    vmid   = number
    node   = string
    cores  = number
    memory = number
    cpu    = string
    tags   = list(string)
    seed   = string
    disks = list(object({
      interface  = string
      storage    = string
      size_gib   = number
      from_image = optional(bool, false)
      discard    = optional(bool, false)
      serial     = optional(string)
    }))
  }))
}

resource "proxmox_download_file" "image" {
  for_each     = toset([for vm in var.vms : vm.node])
  node_name    = each.key
  datastore_id = "local"
  content_type = "import"
  url          = var.image_url
  # Otherwise every plan asks the image's server for its size.
  overwrite = false
}

resource "proxmox_virtual_environment_file" "seed" {
  for_each     = var.vms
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
  vm_id      = each.value.vmid
  node_name  = each.value.node
  tags       = each.value.tags
  boot_order = [each.value.disks[0].interface]

  cpu {
    cores = each.value.cores
    type  = each.value.cpu
  }

  memory {
    dedicated = each.value.memory
    # Otherwise the provider takes away the balloon device, which Proxmox gives every VM.
    floating = each.value.memory
  }

  operating_system {
    type = "l26"
  }

  serial_device {}

  network_device {
    bridge = "vmbr0"
  }

  # import_from needs no SSH, and is part of the one call that creates the VM.
  dynamic "disk" {
    for_each = each.value.disks
    content {
      interface    = disk.value.interface
      datastore_id = disk.value.storage
      size         = disk.value.size_gib
      import_from  = disk.value.from_image ? proxmox_download_file.image[each.value.node].id : null
      discard      = disk.value.discard ? "on" : "ignore"
      serial       = disk.value.serial
    }
  }

  # The highest SCSI slot that the provider allows.
  cdrom {
    interface = "scsi13"
    file_id   = proxmox_virtual_environment_file.seed[each.key].id
  }
}
