# shellcheck shell=bash disable=SC2034,SC2154

takes_files=1

read_records() {
  ((${#operands[@]})) || [[ ! -t 3 ]] ||
    die "the flow vms reads records from files or from stdin" "pvepipe vms $verb FILE"
  pve-report records --fresh "${verb_flag[@]}" ${var_stack:+--stack "$var_stack"} -- "${operands[@]}" <&3
}

front() {
  # These verbs make no seed, so user-data that could not go into one must not stop them.
  local lenient=
  [[ ! $verb =~ ^(destroy|restart|prune|snapshot|rollback|ssh)$ ]] || lenient=1
  need_tools ci-render
  read_records | stage render ci-render ${lenient:+--skip-other-formats} "${verbosity[@]}"
}

outputs() {
  read_records | jq -s -L "$flows" -f "$flow_dir/outputs.jq"
}
