# shellcheck shell=bash disable=SC2154

# shellcheck source=/dev/null
. "$flows/_k3s/flow.sh"

converge() {
  refuse_proxmox_options
  virt ensure --network="${var_network_name:-$var_stack}" --folder="$var_storage_folder" --accelerator="$var_accelerator" |
    virt start --first-boot-only
}

compare() {
  local whole=("--whole-stack=$var_stack")
  ((${#targets[@]} == 0)) || whole=()
  virt status --network="${var_network_name:-$var_stack}" "${whole[@]}"
}

roll_restart() {
  one_at_a_time restart
}

roll_replace() {
  one_at_a_time replace
}

# Without -health, a roll's gate is that the guest has finished booting.
one_at_a_time() {
  local ready=()
  refuse_proxmox_options
  if [[ -n $wait || -z $health ]]; then
    need_tools pve-wait
    ready=("--ready=$(shell_words "$steps/wait" "${verbosity[@]}") >/dev/null")
  fi
  virt "$1" --network="${var_network_name:-$var_stack}" "${target_flags[@]}" "${roll_flags[@]}" "${ready[@]}"
}

locate_guests() {
  virt locate
}

survey_vms() {
  virt locate --if-there
}

mark_for_k3s() {
  virt mark-k3s
}

refuse_proxmox_options() {
  # With k3s_version, -adopt is for a cluster that others have installed.
  ! installs_k3s || local adopt=()
  ((${#adopt[@]} + ${#allow[@]} == 0)) || die "-adopt and -allow are for the Proxmox flows"
}

teardown() {
  virt destroy
}

# Prints a record for each --name=NAME that is a domain of the stack, so that -target reaches a node beyond node_count.
list_vms() {
  jq -cn --arg stack "$var_stack" '$ARGS.positional[] | {name: ., $stack}' --args "${@#--name=}" |
    save_dir='' virt destroy --dry-run | jq -c 'select(any(.status.changes[]?; .action == "destroy")) | {name, stack}'
}

virt() {
  need_tools virt-vm
  stage "$1" virt-vm "$@" ${var_libvirt_uri:+"--connect=$var_libvirt_uri"} "${common[@]}"
}
