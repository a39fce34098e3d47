# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# The steps that make, grow, restart, replace and destroy VMs.

make_the_template() {
  template apply
  is "the template is one" 1 "$(proxmox template config .template)"
  template apply
  is "a second apply of it writes nothing" 0 "$(writes)"
}

make_the_vms() {
  vms plan
  is "a plan writes nothing" 0 "$(writes)"
  vms apply
  for kind in clone seeded import; do is "the VM $kind runs" running "$(proxmox $kind status/current .status)"; done
  is "a clone without an address gets DHCP" ip=dhcp "$(proxmox clone config .ipconfig0)"
  is "the seed has taken the place of Proxmox's drive" "true null" \
    "$(proxmox seeded config '"\(.scsi30 | contains(":iso/pvepipe_")) \(.ide2)"')"
  is "that VM is on ${OTHER_NODE:-$NODE}" "${OTHER_NODE:-$NODE}" "$(reported seeded .status.node)"
  vms apply
  is "a second apply writes nothing" 0 "$(writes)"
}

grow_a_disk() {
  edit seeded '.disks[0].size_gib = 2'
  edit clone '.disks = [{size_gib: 1}]'
  vms apply
  is "a running VM's data disk grows" 2G "$(proxmox seeded config '.scsi1 | capture("size=(?<size>[^,]+)").size')"
  is "so does a root disk" 1G "$(proxmox clone config '.scsi0 | capture("size=(?<size>[^,]+)").size')"
}

restart_a_vm() {
  local memory='.[] | select(.key == "memory") | "\(.value) \(.pending)"'
  edit import '.memory_mib = 192'
  vms apply
  is "more memory waits for a restart" "128 192" "$(proxmox import pending "$memory")"
  $booted
  vms restart -auto-approve -health true
  is "restart applies it" "192 null" "$(proxmox import pending "$memory")"
  is "the guest shut down, and no lock was waited for" "" "$(grep -E 'did not shut down|waiting: ' "$work/log" || true)"
}

replace_the_clones() {
  local instance data
  instance=$(reported seeded .status.instance) data=$(proxmox seeded config .scsi1)
  edit seeded '.cloud_init.user = "other"'
  edit clone '.cloud_init.user = "other" | del(.disks)'
  vms replace -auto-approve -health true
  is "replace gives a new root disk" true "$(reported seeded ".status.instance != \"$instance\"")"
  is "it keeps the data disk, and frees the old root" "$data null" "$(proxmox seeded config '"\(.scsi1) \(.unused0)"')"
  is "the new root is as large as the old" 1G "$(proxmox clone config '.scsi0 | capture("size=(?<size>[^,]+)").size')"
  is "the new guest has the new user" other "$(proxmox clone config .ciuser)"
  vms apply
  is "an apply after it writes nothing" 0 "$(writes)"
}

eject_the_seed() {
  pve-vm list --stack "$STACK" --name "$STACK-seeded" | pve-seed eject -q >/dev/null
  is "the seed is ejected" none,media=cdrom "$(proxmox seeded config .scsi30)"
}

destroy_everything() {
  $booted
  vms destroy -auto-approve
  vms destroy -auto-approve
  is "a second destroy writes nothing" 0 "$(writes)"
  template destroy -auto-approve
  remove_images
  is "no volume, seed or image is left" "" "$(own_volumes)"
}
