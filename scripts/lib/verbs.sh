# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# The verbs that every flow has. The front half is captured and checked whole before the back half sees any of it.

exit_status=0
# The records as the verb's pipeline has left them, for a flow's last_advice.
reported_records=
# pve-report's status for "there are changes"; its 2 means bad usage, as in every tool.
has_changes=3

variables() {
  emit "$variables_json"
}

# Prints the flow's records, checked and sorted by name, or nothing at all. The user's stdin is front's descriptor 3.
records() {
  local made
  made=$(front 3<&0 < <(variables)) || return 1
  emit "$made" | pve-report records "${verb_flag[@]}" "$@"
}

# Passes on the targets' records. Where records come from files, `-var stack` says in which stack a bare name is meant.
only_targets() {
  pve-report records "${verb_flag[@]}" "${target_flags[@]}" ${takes_files:+${var_stack:+"--stack=$var_stack"}}
}

# Runs a part of the back half so that it only reads. The mark on the records holds even if a stage misses the flag.
dry() (
  dry_run=1 common+=(--dry-run)
  pve-report records --dry-run | "$@"
)

# around PIPELINE...: runs a verb's pipeline. A flow that defines around_VERB can put stages before and after it.
around() {
  if defined "around_$verb"; then "around_$verb" "$@"; else "$@"; fi
}

# run REPORT RECORDS PIPELINE...: sends RECORDS through PIPELINE, and what comes out to `pve-report REPORT`.
run() {
  local report=$1 input=$2 output failed=
  shift 2
  # A pipeline has a stage for HA only where a record speaks of it.
  local uses_ha=
  [[ $input != *'"ha":'* ]] || uses_ha=1
  output=$(emit "$input" | "$@") || failed=--failed
  [[ $report != *--failed ]] || failed=
  reported_records=$output
  # shellcheck disable=SC2086
  emit "$output" | pve-report $report $failed --errors-shown ${json:+--json} "${verbosity[@]}"
}

# pve-check needs all records, and picks the targets itself. Another back half gets only the targets.
records_to_converge() {
  local all
  [[ -z $saved_plan ]] || { emit "$planned_records"; return; }
  defined preflight || { records "${target_flags[@]}"; return; }
  all=$(records) || return
  # Without any record, pve-check would not notice a target that matches nothing.
  if [[ -n $all ]]; then emit "$all"; else only_targets </dev/null; fi
}

# A flow that has work for its booted guests always waits for them.
converge_and_wait() {
  if [[ -n ${after_wait[0]-} ]]; then
    converge | wait_for_boots | stage after-wait "${after_wait[@]}"
  elif [[ -n $wait ]]; then
    converge | wait_for_boots
  else
    converge
  fi
}

# wait_for_boots [FLAG...]. Only the Proxmox back half has seeds to eject.
# shellcheck disable=SC2120
wait_for_boots() {
  if defined eject_seeds; then
    stage wait "$steps/wait" "${common[@]}" "$@" | eject_seeds
  else
    stage wait "$steps/wait" "${common[@]}" "$@"
  fi
}

verb_records() {
  records "${target_flags[@]}"
}

verb_plan() {
  local wanted plan status
  if [[ -n $plan_out ]]; then
    defined preflight || die "the flow $flow has no saved plans"
    plan_flags=(--for-saving)
  fi
  wanted=$(records_to_converge) || return
  plan=$(run "plan --detailed-exitcode" "$wanted" with_progress dry around converge)
  status=$? reported_records=$plan
  # A reader that hangs up early is no failure.
  [[ -t 1 && -z $json ]] || (emit "$plan") 2>/dev/null
  case $status in
    0) ;;
    "$has_changes") [[ -z $detailed_exitcode ]] || exit_status=2 ;;
    *) return 1 ;;
  esac
  [[ -z $plan_out ]] || emit "$plan" | save_plan
}

verb_apply() {
  local wanted
  wanted=$(records_to_converge) || return
  run summary "$wanted" with_progress around converge_and_wait
}

verb_destroy() {
  local doomed
  defined teardown || die "the flow $flow cannot destroy"
  doomed=$(records) || return
  if ((${#targets[@]})); then
    doomed=$(with_strays "$doomed") && doomed=$(emit "$doomed" | only_targets) || return
  fi
  confirm destroy "$doomed" teardown || return
  run summary "$confirmed" with_progress around teardown
}

# Prints the records, and those of the targets that are VMs of the stack but that the variables no longer name.
with_strays() {
  local strays stray
  emit "$1"
  defined list_vms || return 0
  strays=$(emit "$1" | jq -rs --arg stack "${var_stack-}" -f "$scripts/lib/strays.jq" --args -- "${targets[@]}") || return
  for stray in $strays; do
    var_stack=${stray%/*} list_vms "--name=${stray#*/}" || return
  done
}

verb_replace() {
  roll replace
}

verb_restart() {
  roll restart
}

# The hooks may ask and print, so a roll leaves the terminal to them.
roll() {
  defined "roll_$1" || die "the flow $flow cannot $1" "destroy and apply make a VM anew"
  run_roll "$1"
}

run_roll() {
  local all
  all=$(records) || return
  ((${#targets[@]} == 0)) || emit "$all" | only_targets >/dev/null || return
  confirm "$1" "$all" "roll_$1" || return
  run summary "$confirmed" around "roll_$1"
}

# confirm VERB RECORDS PIPELINE: shows what PIPELINE would do, and asks. With nothing due, the flow ends here.
# Sets $confirmed to the records, bound to that plan: the cluster may change while the question waits.
confirm() {
  local answer plan asking=("${verbosity[@]}")
  # Nobody should be asked about a list that -q has hidden.
  [[ -n $auto_approve ]] || verbosity=()
  plan=$(run "plan --detailed-exitcode --due $1" "$2" with_progress dry around "$3")
  case $? in
    0) [[ -t 1 ]] || emit "$2" | pve-report records; exit ;;
    "$has_changes") verbosity=("${asking[@]}") ;;
    *) return 1 ;;
  esac
  confirmed=$(emit "$2" | pve-report records --accept <(emit "$plan")) || return
  [[ -z $auto_approve ]] || { [[ -n $quiet ]] || echo >&2; return 0; }
  local question=$'\n'"Type yes to $1: "
  if [[ -t 0 ]]; then
    read -r -p "$question" answer
  elif [[ -n $takes_files && -t 2 ]] && (: </dev/tty) 2>/dev/null; then
    read -r -p "$question" answer </dev/tty
  else
    die "$1 needs a confirmation, and there is no terminal to ask on" "add -auto-approve"
  fi
  [[ $answer == yes ]] || die "cancelled: nothing was changed"
}

# output [NAME]. A flow that takes files takes them after NAME.
verb_output() {
  local name='' all=null
  if (($#)) && ! [[ -n $takes_files && ($1 == - || $1 == */* || $1 == *.*) ]]; then
    name=$1 operands=("${@:2}")
  fi
  [[ -n $takes_files || ${#operands[@]} == 0 ]] || die "output takes one name at most"
  [[ -n $name || -z $raw ]] || die "-raw needs an output's name"
  # Outputs describe the records, so variables that give no records give no outputs. Files can be read only once.
  [[ -n $takes_files ]] || records >/dev/null || return
  if defined outputs; then all=$(outputs 3<&0 < <(variables)) || return; fi
  emit "$all" | jq -j -L "$flows" --arg name "$name" --arg raw "$raw" -f "$scripts/lib/output.jq" ||
    (($? == 141))
}

# role [VERB...]
verb_role() {
  local wanted flags=()
  defined print_role || die "the flow $flow needs no Proxmox role"
  while ((${#operands[@]})); do
    case ${operands[0]} in
      sync | prune | snapshot | rollback) flags+=("--role-for=${operands[0]}") ;;
      plan | apply | status | replace | restart | upgrade | destroy) ;;
      *) break ;;
    esac
    operands=("${operands[@]:1}")
  done
  [[ -n $takes_files || ${#operands[@]} == 0 ]] || die "role takes only verbs, such as \`replace\` or \`sync\`"
  wanted=$(records) || return
  emit "$wanted" | print_role "${flags[@]}"
}
