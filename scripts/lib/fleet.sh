# shellcheck shell=bash disable=SC2034,SC2154
# The verbs for VMs that exist. Each asks the flow's back half for a pipeline, as those in verbs.sh do.

# require_part FUNCTION
require_part() {
  defined "$1" || die "the flow $flow has no $verb"
}

# Prints the records, and one for each thing of ours that none of them names. With -target, only those.
records_and_strays() {
  local all status=0
  all=$(records) || return
  if defined add_strays; then all=$(emit "$all" | add_strays) || status=1; fi
  if ((${#targets[@]})); then emit "$all" | only_targets || return; else emit "$all"; fi
  # What was found is worth a report, even if more may be out of sight.
  return $((status * 2))
}

# One process can find the strays and compare, unless something is to see them in between: -target, -save, or a stage of
# a user's flow.
compares_in_one_go() {
  defined compare_with_strays && [[ ${#targets[@]} == 0 && -z $save_dir && $flow_dir == "$flows"/* ]]
}

fleet_status() {
  local all incomplete='' pipeline=compare
  require_part compare
  if compares_in_one_go; then
    pipeline=compare_with_strays
    all=$(records) || return 1
  else
    all=$(records_and_strays)
  fi
  case $? in
    0) ;;
    2) incomplete=--failed ;;
    *) return 1 ;;
  esac
  run "status $incomplete" "$all" around "$pipeline"
  case $? in
    0) ;;
    "$has_changes") exit_status=2 ;;
    *) return 1 ;;
  esac
}

fleet_sync() {
  require_part roll_sync
  run_roll sync
}

fleet_prune() {
  local all
  require_part remove_unnamed
  all=$(records_and_strays) || return 1
  confirm prune "$all" remove_unnamed || return
  run summary "$confirmed" with_progress around remove_unnamed
}

# snapshot NAME, -list or -delete NAME. A flow that takes files takes them after NAME.
fleet_snapshot() {
  local wanted report=summary arguments=()
  require_part on_snapshots
  case ${snapshot_list:+list}${snapshot_delete:+delete} in
    list) report=snapshots ;;
    delete) arguments=(--delete -- "$snapshot_delete") ;;
    '') take_name "a snapshot's name, -list or -delete NAME" && arguments=(-- "$named") ;;
    *) die "give -list or -delete, not both" ;;
  esac
  refuse_further_operands
  wanted=$(records) && wanted=$(emit "$wanted" | only_targets) || return
  run "$report" "$wanted" with_progress around on_snapshots "${arguments[@]}"
}

fleet_rollback() {
  local wanted
  require_part go_back
  take_name "a snapshot's name"
  refuse_further_operands
  wanted=$(records) && wanted=$(emit "$wanted" | only_targets) || return
  confirm rollback "$wanted" go_back || return
  run summary "$confirmed" with_progress around go_back
}

# Its status is the guest command's. A flow that takes files needs none here: the cluster knows its VMs.
fleet_ssh() {
  local record
  require_part locate_guests
  take_name "a VM's name"
  refuse_further_operands
  if [[ -n $takes_files && ${#operands[@]} == 0 ]]; then
    [[ $named != */* ]] || var_stack=${named%/*}
    record=$(list_vms "--name=${named#*/}") || return
    [[ -n $record ]] || die "the stack ${var_stack:-default} has no VM ${named#*/}" "give STACK/NAME, or the file of its record"
  else
    record=$(verb_flag=(--verb=restart) && records "--target=$named" </dev/null) || return
  fi
  record=$(emit "$record" | locate_guests) || return
  # shellcheck source=/dev/null
  . "$steps/ssh.sh"
  guest_login "$record" "${guest_command[@]}"
  exit_status=$?
}

# take_name WHAT: moves the first operand to $named.
take_name() {
  ((${#operands[@]})) || die "$verb needs $1"
  [[ -z $takes_files ]] || ! is_a_file_of_records "${operands[0]}" || die "$verb needs $1, before the files"
  named=${operands[0]} operands=("${operands[@]:1}")
}

refuse_further_operands() {
  [[ -n $takes_files || ${#operands[@]} == 0 ]] || die "$verb does not take \`${operands[0]%%=*}\`" "name a VM with -target"
}
