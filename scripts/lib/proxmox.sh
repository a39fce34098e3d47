# shellcheck shell=bash disable=SC2154
# The back half that all Proxmox flows share: the stages of pipeline.sh that take more than a line.

# shellcheck source=/dev/null
. "$scripts/lib/pipeline.sh"

preflight() {
  stage check pve-check "${common[@]}" "${allow[@]}" "${target_flags[@]}" "$@"
}

# pve-check's status for "no stage has anything to do".
# shellcheck disable=SC2034
preflight_found_no_work=3

preflight_for_apply() {
  local as_template=
  [[ $last_stage != template ]] || as_template=--template
  preflight "${adopt[@]}" "${plan_flags[@]}" ${owns_stack:+--orphans} $as_template "$@"
}

# Within one run, the stages pass on unread a record for which preflight has found nothing to do. With -save, each stage
# reads for itself, so that its file shows its own findings.
draw_run() {
  export PVEPIPE_RUN=
  [[ -n $save_dir ]] || PVEPIPE_RUN=$$.$RANDOM.$RANDOM
}

# VMs are made while their image arrives, and disks while the seed does. Saved stages run one after another, and a dry run
# transfers nothing.
overlaps_transfers() {
  [[ -z $save_dir$dry_run ]]
}

begin_images() {
  if overlaps_transfers; then stage image pve-image --no-wait "${common[@]}"; else stage image pve-image "${common[@]}"; fi
}

finish_images() {
  if overlaps_transfers; then stage image pve-image --finish "${common[@]}"; else cat; fi
}

disks_beside_seed() {
  if overlaps_transfers; then stage disk pve-disk --upload-seed "${common[@]}"; else stage disk pve-disk "${common[@]}"; fi
}

start_or_convert() {
  local last=(stage start pve-vm start --first-boot-only "${common[@]}")
  [[ $last_stage != template ]] || last=(stage template pve-vm template "${common[@]}")
  if [[ -n ${before_start[0]-} ]]; then
    # Preflight cannot know what the flow's own stage does to a VM.
    PVEPIPE_RUN=
    stage before-start "${before_start[@]}" | "${last[@]}"
  else
    "${last[@]}"
  fi
}

enrol_in_ha() {
  if [[ -n ${uses_ha-} ]]; then stage ha pve-vm ha "${common[@]}"; else cat; fi
}

# Sets $whole to a flag for each stack that the variables surely describe in full.
find_whole_stacks() {
  whole=("${whole_stacks[@]}")
  if [[ -n $owns_stack ]] || defined named_elsewhere; then whole+=("--whole-stack=${var_stack:-default}"); fi
}

# Sets $stray_flags, which say where to look for strays, and what is none.
find_stray_flags() {
  local whole=() name names=''
  find_whole_stacks
  stray_flags=("${whole[@]}")
  if defined named_elsewhere; then names=$(named_elsewhere </dev/null) || return; fi
  for name in $names; do stray_flags+=("--named=$name"); done
  for name in "${targets[@]}"; do [[ $name != */* ]] || stray_flags+=("--stack=${name%/*}"); done
  [[ $last_stage != template ]] || stray_flags+=(--no-vms)
  stray_flags+=(${var_stack:+"--stack=$var_stack"} ${images:+--images})
}

add_strays() {
  local stray_flags
  need_tools pve-vm
  find_stray_flags && stage strays pve-vm strays "${common[@]}" "${stray_flags[@]}"
}

locate_guests() {
  need_tools pve-vm
  pve-vm locate "${verbosity[@]}"
}

# Says of each VM whether it exists and runs.
survey_vms() {
  need_tools pve-vm
  stage locate pve-vm locate --if-there "${verbosity[@]}"
}

mark_for_k3s() {
  stage mark-k3s pve-vm mark-k3s "${common[@]}"
}

# A seed on unshared storage ties its VM to the node, so it goes once this run has seen the first boot finish.
eject_seeds() {
  stage eject pve-seed eject --after-first-boot "${common[@]}"
}

eject_seeds_of_the_replaced() {
  if waits_for_boots; then stage wait "$steps/wait" --first-boots "${common[@]}" | eject_seeds; else cat; fi
}

# Without -health, a roll's gate is that the guest has finished booting. In a sync, no guest boots.
waits_for_boots() {
  [[ $verb != sync ]] || { [[ -n $wait ]]; return; }
  [[ -n $wait || -z $health || -n ${after_wait[0]-} ]]
}

# one_at_a_time VERB PIPELINE
one_at_a_time() {
  local ready=''
  if waits_for_boots; then
    need_tools pve-wait
    ready=$(shell_words "$steps/wait" "${verbosity[@]}")
  fi
  # pve-roll runs this with sh, which would overlook a failure of the pipe's first half.
  [[ -z ${after_wait[0]-} || $1 == sync ]] || ready=$(shell_words "$BASH" -o pipefail -c "$ready | $(shell_words "${after_wait[@]}")")
  stage "$1" pve-roll "$1" "${common[@]}" "${target_flags[@]}" "${roll_flags[@]}" ${ready:+"--ready=$ready >/dev/null"} \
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
