# shellcheck shell=bash disable=SC2154
# The Proxmox pipelines. Each stage reads records and writes them. proxmox.sh has the stages that take more than a line.

# plan and apply.
converge() {
  need_tools pve-check pve-image pve-clone pve-vm pve-disk pve-seed
  local -x PVEPIPE_RUN
  draw_run
  preflight_for_apply |
    begin_images |
    stage clone pve-clone "${common[@]}" "${adopt[@]}" |
    stage ensure pve-vm ensure "${common[@]}" "${adopt[@]}" |
    finish_images |
    stage disk pve-disk "${common[@]}" |
    stage seed pve-seed "${common[@]}" |
    start_or_convert
}

# destroy.
teardown() {
  need_tools pve-vm
  stage destroy pve-vm destroy "${common[@]}"
}

roll_replace() {
  local checked v=" ${verbosity[*]}" own=${before_start[0]+" $(shell_words "${before_start[@]}") |"}
  need_tools pve-check pve-image pve-roll pve-vm pve-disk pve-seed
  # Captured, because a roll that saw only some of the VMs would not look after the health of the others.
  checked=$(preflight --replace | stage image pve-image --always "${common[@]}" "${target_flags[@]}") ||
    { emit "$checked"; return 1; }
  emit "$checked" |
    one_at_a_time replace "pve-vm stop$v | pve-vm ensure$v | pve-disk$v | pve-seed$v |$own pve-vm start$v" |
    eject_seeds_of_the_replaced
}

roll_restart() {
  local v=" ${verbosity[*]}"
  need_tools pve-roll pve-vm
  one_at_a_time restart "pve-vm stop$v | pve-vm start$v"
}
