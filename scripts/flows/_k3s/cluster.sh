# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# What k3s_version adds to each verb's pipeline. The flow's back half gives survey_vms and mark_for_k3s.

installs_k3s() {
  [[ -n ${var_k3s_version-} ]]
}

around_plan() {
  installs_k3s || { "$@"; return; }
  find_peers && add_marked_strays
  "$@" | make_cluster
}

around_apply() {
  installs_k3s || { "$@"; return; }
  find_peers && add_marked_strays
  if [[ -n $wait ]]; then
    "$@" | make_cluster
  else
    "$@" | wait_for_boots --new-to-k3s | make_cluster
  fi
}

# The marks name the cluster before any node joins it.
make_cluster() {
  k3s_stage found "${adopt[@]}" |
    mark_for_k3s |
    k3s_stage apply "${adopt[@]}" "--kubeconfig=$(from_home "${var_kubeconfig_path:-$var_stack.kubeconfig}")"
}

around_status() {
  need_tools pve-k3s
  # Without k3s_version this reaches no node, and only says so of a VM whose mark names a cluster.
  installs_k3s || { "$@" | pve-k3s status; return; }
  find_peers
  "$@" | survey_vms | k3s_stage status
}

around_replace() {
  if installs_k3s && [[ -z $dry_run ]]; then
    survey_vms | k3s_stage backup --before-a-replace "${target_flags[@]}" -- "$(backup_folder)" | roll_members "$@"
  else
    roll_members "$@"
  fi
}

around_restart() {
  roll_members "$@"
}

around_sync() {
  roll_members "$@"
}

# The roll asks pve-k3s before and after each turn. Its plan is checked as a whole.
roll_members() {
  installs_k3s || { "$@"; return; }
  need_tools pve-k3s
  roll_flags+=("--service=$(shell_words pve-k3s "--timeout=$var_k3s_timeout" "${verbosity[@]}")")
  [[ $verb == sync ]] || wait=1
  if [[ -n $dry_run ]]; then "$@" | k3s_stage leave "$verb" --as-planned; else "$@"; fi
}

# A cluster that goes as a whole need not be left.
around_destroy() {
  if ((${#targets[@]})); then leave_first "$@"; else "$@"; fi
}

around_prune() {
  leave_first "$@"
}

leave_first() {
  if installs_k3s; then
    find_peers
    survey_vms | k3s_stage leave "$verb" | "$@"
  elif [[ -n $dry_run ]]; then
    # Without k3s_version this reaches no node, and only refuses a VM whose mark names a cluster.
    need_tools pve-k3s
    "$@" | pve-k3s leave "$verb"
  else
    "$@"
  fi
}

verb_upgrade() {
  require_k3s "$@"
  run_roll upgrade
}

roll_upgrade() {
  survey_vms | k3s_stage upgrade "--backups=$(backup_folder)" "${target_flags[@]}" "${roll_flags[@]}"
}

verb_backup() {
  local all
  require_k3s "$@"
  all=$(records) || return
  run summary "$all" take_backup
}

take_backup() {
  survey_vms | k3s_stage backup -- "$(backup_folder)"
}

verb_kubeconfig() {
  local all
  require_k3s "$@"
  all=$(records) || return
  # It is no stage, so that -save cannot keep the key.
  emit "$all" | survey_vms | pve-k3s kubeconfig "${verbosity[@]}"
}

# upgrade takes the options of a restart. The other two take only those that every verb has.
require_k3s() {
  local option like=$verb
  installs_k3s || die "$verb needs k3s_version" "set it to the release that the cluster runs, or is to run"
  (($# == 0)) || die "$verb takes no operand" "set variables with -var, as in -var k3s_version=v1.34.2+k3s1"
  [[ $verb != upgrade ]] || like=restart
  for option in "${given[@]}"; do
    find_option "$option"
    if [[ $option == again ]] || ! verb=$like is_for_verb "$option_verbs"; then
      die "$verb does not take -$option" "it is for: $option_verbs"
    fi
  done
}

# Sets $peers to all the records, where the pipeline has only some. Every node is probed, whatever the targets are.
find_peers() {
  peers=
  [[ ${#targets[@]} != 0 || -n $saved_plan ]] || return 0
  peers=$(save_dir='' verbosity=(-q) && records </dev/null | survey_vms)
  # A VM that cannot be read has its error in its record. With no records at all, the others would count as absent.
  [[ -n $peers ]] || exit 1
}

# After a slip in the nodes' names, all records are new, and only the old VMs' marks say that there is a cluster.
add_marked_strays() {
  local strays
  defined add_strays || return 0
  strays=$(save_dir='' verbosity=(-q) && records </dev/null | add_strays | jq -c 'select(.status.stray == "vm" and .status.k3s_mark)')
  peers=$(emit "$peers" && emit "$strays")
}

# k3s_stage VERB ARGUMENT...
k3s_stage() {
  local command=(stage "k3s-$1" pve-k3s "--timeout=$var_k3s_timeout" "${common[@]}")
  need_tools pve-k3s
  if [[ -z ${peers-} ]]; then
    "${command[@]}" "$@"
  elif [[ -n $save_dir ]]; then
    (umask 077 && emit "$peers" >"$save_dir/peers.json") && "${command[@]}" "--peers=$save_dir/peers.json" "$@"
  else
    "${command[@]}" --peers <(emit "$peers") "$@"
  fi
}

backup_folder() {
  from_home "${var_backup_dir:-$var_stack.backups}"
}

from_home() {
  if [[ $1 == \~/* ]]; then printf '%s\n' "$HOME/${1#*/}"; else printf '%s\n' "$1"; fi
}
