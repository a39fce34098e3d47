# shellcheck shell=bash disable=SC2154
# The back half that all Proxmox flows share. Each function reads records and writes them.

preflight() {
  stage check pve-check "${common[@]}" "${allow[@]}" "${target_flags[@]}" "$@"
}

converge() {
  # VMs are made while their image arrives. Saved stages run one after another, and a dry run downloads nothing.
  local overlap=1 as_template=
  [[ -z $save_dir$dry_run ]] || overlap=
  [[ $last_stage != template ]] || as_template=--template
  need_tools pve-check pve-image pve-clone pve-vm pve-disk pve-seed
  preflight "${adopt[@]}" ${owns_stack:+--orphans} $as_template |
    stage image pve-image ${overlap:+--no-wait} "${common[@]}" |
    stage clone pve-clone "${common[@]}" "${adopt[@]}" |
    stage ensure pve-vm ensure "${common[@]}" "${adopt[@]}" |
    if [[ -n $overlap ]]; then stage image pve-image --finish "${common[@]}"; else cat; fi |
    stage disk pve-disk "${common[@]}" |
    stage seed pve-seed "${common[@]}" |
    if [[ $last_stage == template ]]; then
      stage template pve-vm template "${common[@]}"
    else
      stage start pve-vm start --first-boot-only "${common[@]}"
    fi
}

# A seed on unshared storage ties its VM to the node, so it goes once this run has seen the first boot finish.
eject_seeds() {
  stage eject pve-seed eject --after-first-boot "${common[@]}"
}

teardown() {
  need_tools pve-vm
  stage destroy pve-vm destroy "${common[@]}"
}

roll_replace() {
  local checked v=" ${verbosity[*]}"
  need_tools pve-check pve-image pve-roll pve-vm pve-disk pve-seed
  # Captured, because a roll that saw only some of the VMs would not look after the health of the others.
  checked=$(preflight --replace | stage image pve-image --always "${common[@]}") || { emit "$checked"; return 1; }
  emit "$checked" |
    one_at_a_time replace "pve-vm stop$v | pve-vm ensure$v | pve-disk$v | pve-seed$v | pve-vm start$v" |
    if waits_for_boots; then stage wait "$steps/wait" --first-boots "${common[@]}" | eject_seeds; else cat; fi
}

roll_restart() {
  local v=" ${verbosity[*]}"
  need_tools pve-roll pve-vm
  one_at_a_time restart "pve-vm stop$v | pve-vm start$v"
}

# Without -health, a roll's gate is that the guest has finished booting.
waits_for_boots() {
  [[ -n $wait || -z $health ]]
}

# one_at_a_time VERB PIPELINE
one_at_a_time() {
  local ready=()
  if waits_for_boots; then
    need_tools pve-wait
    ready=("--ready=$(shell_words "$steps/wait" "${verbosity[@]}") >/dev/null")
  fi
  stage "$1" pve-roll "$1" "${common[@]}" "${target_flags[@]}" "${roll_flags[@]}" "${ready[@]}" \
    -- "$BASH" -o pipefail -c "$2"
}

# list_vms --name=NAME...: reads nothing, and prints those VMs of the flow's stack.
list_vms() {
  need_tools pve-vm
  pve-vm list --stack "${var_stack:-default}" "${verbosity[@]}" "$@" </dev/null
}

print_role() {
  need_tools pve-check
  pve-check --print-role "$@"
}
