# shellcheck shell=bash disable=SC2154
# What the site, witness and qfence flows share: they differ only in their variables and outputs.

front() {
  # Its warnings are about VMs that are yet to be made.
  local advice=(-q)
  case $verb in
    records) advice=("${verbosity[@]}") ;;
    plan | apply | replace) advice=("${verbosity[@]}" --warn-of=others) ;;
  esac
  need_tools qfence-peers ci-render
  stage peers qfence-peers "${advice[@]}" |
    stage vms jq -c -L "$flows" -f "$flows/_qfence/vms.jq" |
    stage render ci-render "${verbosity[@]}"
}

# Only the cluster knows where the voters are: another flow, HA or a migration may have put two on one node.
last_advice() {
  local found=$reported_records
  [[ $verb =~ ^(plan|apply|status|sync|replace)$ && -z $quiet$saved_plan ]] || return 0
  if [[ -z $found || ${#targets[@]} != 0 ]] || has_voters_elsewhere; then
    found=$(list_vms 2>/dev/null) ||
      { say "warning: the stack's VMs could not be listed, so voters may share a node unnoticed" && return; }
  fi
  variables | qfence-peers --warn-of=nodes --found-in <(emit "$found") >/dev/null
}

# Whether the peer list has a voter that these variables do not make.
has_voters_elsewhere() {
  [[ $(variables | qfence-peers -q) == *'"create":false'* ]]
}

# qfence_outputs FILTER: FILTER picks the flow's own from among them.
qfence_outputs() {
  local entries
  entries=$(qfence-peers -q) || return
  { emit "$entries" | jq -s . && emit "$entries" | jq -L "$flows" -f "$flows/_qfence/vms.jq" | jq -s .; } |
    jq -s -L "$flows" -f "$flows/_qfence/outputs.jq" | jq "$1"
}

# Prints a record for every voter, also for those that another run made, with just what it takes to reach it.
all_voters() {
  ((${#targets[@]} == 0)) || die "$verb is for all voters, and does not take -target"
  variables | qfence-peers -q | jq -c -f "$flows/_qfence/voters.jq"
}

# Every voter in the peer list counts as named, whichever run made it.
named_elsewhere() {
  variables | qfence-peers -q | jq -r .name
}

# on_guests RECORDS STEP ARGUMENT...: the user's stdin is the step's descriptor 3.
on_guests() {
  local wanted=$1 step=$2 vms
  shift 2
  # Host keys are filed by instance, which only Proxmox knows.
  vms=$(list_vms) || return
  wanted=$(emit "$wanted" | jq -c -L "$flows" --slurpfile vms <(emit "$vms") -f "$flows/_qfence/instances.jq") || return
  "$steps/$step" "${verbosity[@]}" -- "$@" 3<&0 < <(emit "$wanted") >/dev/null
}

verb_source() {
  local wanted
  (($# == 0)) || die "source takes no operand: it clones qfence_repo_url"
  wanted=$(records "${target_flags[@]}") && on_guests "$wanted" source
}

verb_keyring() {
  local wanted file=${1-}
  (($# == 1)) || die "keyring takes one file" "pvepipe $flow keyring cluster.keys, or - for stdin"
  [[ $file != - && $file != /dev/stdin ]] || file=/dev/fd/3
  wanted=$(records "${target_flags[@]}") && on_guests "$wanted" keyring "$file"
}

verb_tls() {
  local voters
  (($# == 1)) || die "tls takes one folder" "it holds ca.crt, and ID.crt and ID.key for every voter"
  voters=$(all_voters) && on_guests "$voters" tls "$1"
}

verb_quorum() {
  local voters
  (($# <= 1)) || die "quorum leaves out one voter at most"
  voters=$(all_voters | jq -c --arg out "${1-}" 'select(.name != $out and .cloud_init.qfence.id != $out)') || return
  on_guests "$voters" quorum "$@"
}

verb_upgrade() {
  (($# == 0)) || die "upgrade takes no operand" "give the ref as qfence_repo_ref, and name a voter with -target"
  [[ -n $health ]] || set_health health "$(step_as_hook quorum)"
  roll_flags+=("--keep=$(step_as_hook upgrade keep)" "--undo=$(step_as_hook upgrade undo)")
  run_roll upgrade
}

roll_upgrade() {
  need_tools pve-roll
  one_at_a_time upgrade "$(shell_words "$steps/upgrade" "${verbosity[@]}" try)"
}

# step_as_hook STEP ARGUMENT...
step_as_hook() {
  printf '%s >/dev/null' "$(shell_words "$steps/$1" "${verbosity[@]}" "${@:2}")"
}
