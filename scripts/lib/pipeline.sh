# shellcheck shell=bash disable=SC2154
# The Proxmox pipelines. Each stage reads records and writes them. proxmox.sh has the stages that take more than a line.

# plan and apply.
converge() {
  need_tools pve-check pve-image pve-clone pve-vm pve-disk pve-seed
  local -x PVEPIPE_RUN
  local checked verdict may_end_early=--exit-if-settled
  draw_run
  [[ -z $save_dir${before_start[0]-} ]] || may_end_early=
  checked=$(preflight_for_apply $may_end_early)
  verdict=$?
  if ((verdict == preflight_found_no_work)); then
    emit "$checked" | enrol_in_ha
  else
    # If preflight has failed, the stages only pass failed records on, and -save keeps a file for each.
    emit "$checked" | stages_after_preflight | enrol_in_ha && ((verdict == 0))
  fi
}

stages_after_preflight() {
  begin_images |
    stage clone pve-clone "${common[@]}" "${adopt[@]}" |
    stage ensure pve-vm ensure "${common[@]}" "${adopt[@]}" |
    finish_images |
    disks_beside_seed |
    stage seed pve-seed "${common[@]}" |
    start_or_convert
}

# status.
# shellcheck disable=SC2120
compare() {
  local as_template=
  need_tools pve-vm
  [[ $last_stage != template ]] || as_template=--template
  stage status pve-vm status "${common[@]}" $as_template "$@"
}

# status, with add_strays in the same process.
compare_with_strays() {
  local stray_flags
  find_stray_flags && compare --with-strays "${stray_flags[@]}"
}

# What no guest notices is done to all VMs at once, and the rest one VM at a time.
roll_sync() {
  local checked
  need_tools pve-check pve-roll pve-vm
  checked=$(preflight --sync) || { emit "$checked"; return 1; }
  emit "$checked" |
    stage sync-live pve-vm sync --without-interrupting "${common[@]}" "${target_flags[@]}" |
    one_at_a_time sync "pve-vm sync ${verbosity[*]}" |
    stage keys pve-vm keys "${common[@]}" "${target_flags[@]}"
}

# prune.
remove_unnamed() {
  local whole=()
  need_tools pve-vm
  find_whole_stacks
  stage prune pve-vm prune "${common[@]}" "${whole[@]}" "${target_flags[@]}"
}

# on_snapshots ARGUMENT...
on_snapshots() {
  need_tools pve-vm
  stage snapshot pve-vm snapshot "${common[@]}" "$@"
}

# rollback.
go_back() {
  need_tools pve-vm
  stage rollback pve-vm rollback "${common[@]}" -- "$named"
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
