# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# The steps for status, saved plans, sync and prune.

# sync_for WHAT: the records have just been edited, in a way that `status` must see and `sync` must settle.
sync_for() {
  status_is "status sees $1" 2
  vms sync -auto-approve -health true
  status_is "sync settles it" 0
}

see_a_hand_edit() {
  status_is "status finds no difference" 0
  is "and writes nothing" 0 "$(writes)"
  pve-api PUT "$(path_of import)/config" onboot 1 >/dev/null
  status_is "status sees a hand edit" 2
  vms apply
  status_is "apply settles it" 0
}

apply_a_saved_plan() {
  edit import '.tags = ["live-one", "live-two"]'
  vms plan -out "$work/plan"
  pve-api PUT "$(path_of import)/config" onboot 1 >/dev/null
  is "a saved plan is refused after a hand edit" 1 "$(exit_status apply -plan "$work/plan")"
  is "and writes nothing" 0 "$(writes)"
  vms plan -out "$work/plan"
  flow vms apply -plan "$work/plan"
  is "a new one is carried out" "true 0" "$(proxmox import config '"\(.tags | contains("live-one;live-two")) \(.onboot // 0)"')"
}

# The two change places. One has Proxmox's cloud-init drive, and the other a seed ISO.
migrate_the_clones() {
  [[ -n $OTHER_NODE ]] || { skip "migrations, for want of OTHER_NODE" && return; }
  edit clone '.node = env.OTHER_NODE'
  edit seeded '.node = env.NODE'
  sync_for "other nodes"
  is "the clone is on $OTHER_NODE" "$OTHER_NODE" "$(listed "$(reported clone .status.vmid)" .node)"
  is "the seeded VM is on $NODE" "$NODE" "$(listed "$(reported seeded .status.vmid)" .node)"
  is "both run" "running running" "$(proxmox clone status/current .status) $(proxmox seeded status/current .status)"
  is "the seed is there too" true "$(has_volume "$NODE" "$(proxmox seeded config '.scsi30 | split(",")[0]')")"
}

move_a_disk() {
  local source
  [[ -n ${OTHER_STORAGE-} ]] || { skip "a disk's move, for want of OTHER_STORAGE" && return; }
  source=$(proxmox seeded config '.scsi1 | split(",")[0]')
  edit seeded '.disks[0].storage = env.OTHER_STORAGE'
  vms sync -auto-approve -health true
  is "sync moves a disk, and keeps its source" "$OTHER_STORAGE $source" \
    "$(proxmox seeded config '"\(.scsi1 | split(":")[0]) \(.unused0)"')"
  vms prune -auto-approve
  is "prune frees the source" false "$(has_volume "$NODE" "$source")"
  status_is "status finds no difference" 0
}

change_a_card() {
  local card
  card=$(proxmox seeded config .net0)
  edit seeded ".nics = [{firewall: true, vlan: ${VLAN:-null}}]"
  sync_for "another card setting"
  is "the card has it, and keeps its MAC" "$card,firewall=1${VLAN:+,tag=$VLAN}" "$(proxmox seeded 'config?current=1' .net0)"
}

# This VM's name is part of the instance-id that Proxmox's own drive gives it.
rename_a_vm() {
  local vmid
  vmid=$(reported clone .status.vmid)
  edit clone '.renamed_from = .name | .name = "\(env.STACK)-renamed"'
  sync_for "another name"
  is "the same VM has the new name" "$vmid $STACK-renamed" "$(proxmox renamed status/current '"\(.vmid) \(.name)"')"
  is "an ISO keeps its instance-id" "true false" \
    "$(proxmox renamed 'config?current=1' '"\(.ide2 | contains(":iso/pvepipe_")) \(any(tostring | contains("-cloudinit")))"')"
}

take_off_a_tag_and_a_disk() {
  local volume
  volume=$(proxmox seeded config '.scsi1 | split(",")[0]')
  edit import '.tags = ["live-one"]'
  edit seeded '.disks = []'
  vms sync -auto-approve -health true
  is "sync takes off a tag" live-one "$(proxmox import config '.tags | split(";")[] | select(IN("live-one", "live-two"))')"
  is "it detaches a disk, and keeps it" "null $volume" "$(proxmox seeded 'config?current=1' '"\(.scsi1) \(.unused0)"')"
  vms prune -auto-approve
  is "prune frees it" false "$(has_volume "$NODE" "$volume")"
  status_is "status finds no difference" 0
}

install_and_prune_a_vm() {
  local vmid
  add installer
  vms apply
  vmid=$(reported installer .status.vmid)
  is "a VM with UEFI and a TPM runs" running "$(proxmox installer status/current .status)"
  is "it has their disks" "ovmf true true" "$(proxmox installer config '"\(.bios) \(has("efidisk0")) \(has("tpmstate0"))"')"
  is "it boots its disk, or else its CD" "order=virtio0;ide2 true" \
    "$(proxmox installer config '"\(.boot) \(.ide2 | contains(":iso/\(env.STACK)"))"')"
  status_is "status finds no difference" 0
  # Firmware without a system ignores the power button.
  reported installer tojson | pve-vm stop -q --shutdown-timeout 1 >/dev/null
  drop installer
  status_is "status sees a VM that no record names" 2
  vms prune -auto-approve
  is "prune leaves it, as another file may name it" "$vmid" "$(listed "$vmid" .vmid)"
  vms prune -auto-approve -whole-stack "$STACK"
  is "prune -whole-stack removes it" null "$(listed "$vmid" .)"
  status_is "status finds no difference" 0
}
