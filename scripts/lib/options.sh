# shellcheck shell=bash disable=SC2034,SC2154
# The command line, spelled as OpenTofu's is: one dash or two, and -option=value or -option value.

quiet='' verbose='' help='' verb='' save_dir='' dry_run='' auto_approve='' detailed_exitcode='' raw='' wait='' health=''
plan_out='' saved_plan='' json='' images='' snapshot_list='' snapshot_delete='' whole_stacks=()
operands=() guest_command=() assignments=() targets=() given=()
# Flags, ready to hand to the tools: `common` is for all of them.
common=() verbosity=() target_flags=() adopt=() allow=() roll_flags=() verb_flag=()

parse_options() {
  local name value
  while (($#)); do
    case $1 in
      --)
        shift
        if begins_guest_command --; then guest_command=("$@"); else operands+=("$@"); fi
        break
        ;;
      -?*) ;;
      *)
        if begins_guest_command "$1"; then guest_command=("$@") && break; fi
        operands+=("$1") && shift && continue
        ;;
    esac
    name=${1#-} && name=${name#-} && name=${name%%=*}
    find_option "$name" || refuse_option "$name"
    if [[ -n $option_value ]]; then
      if [[ $1 == *=* ]]; then value=${1#*=}; else shift && value=${1-}; fi
      [[ -n $value ]] || die "-$name needs a value"
    else
      case $1 in
        "-$name" | "--$name" | "-$name=true" | "--$name=true") value=1 ;;
        "-$name=false" | "--$name=false") value='' ;;
        *) die "-$name is true or false" ;;
      esac
    fi
    "$option_taker" "$name" "$value"
    given+=("$name")
    shift
  done
  verb=${operands[0]-} operands=("${operands[@]:1}")
  if [[ -n $verbose ]]; then verbosity=(-v) quiet=; elif [[ -n $quiet ]]; then verbosity=(-q); fi
  common+=("${verbosity[@]}")
  [[ ! $verb =~ ^(plan|apply|destroy|replace|restart|status|sync|prune|upgrade|snapshot|rollback)$ ]] ||
    verb_flag=("--verb=$verb")
}

# After `ssh NAME` and any files of records, the rest is for the guest, dashes and all.
begins_guest_command() {
  [[ ${operands[0]-} == ssh && ${#operands[@]} -ge 2 ]] && ! is_a_file_of_records "$1"
}

is_a_file_of_records() {
  [[ -f $1 && $1 =~ \.(json|jsonl|ya?ml)$ ]]
}

refuse_option() {
  case $1 in
    dry-run) die "there is no -dry-run" "use \`plan\`; the verbs that ask show their plan first" ;;
    replace | destroy) die "-$1 is a verb here" "pvepipe $flow $1 -target NAME" ;;
    *) die "there is no option -${1%%[!A-Za-z0-9_-]*}" "pvepipe --help lists them" ;;
  esac
}

# The takers. Each gets an option's name and its value, which for a switch is 1 or empty.

# Sets the variable of the option's own name: $auto_approve for -auto-approve.
set_variable() { eval "${1//-/_}=\$2"; }
set_verbose() { verbose=$2; }
set_quiet() { quiet=$2; }
set_help() { help=$2; }
set_save_dir() { save_dir=$2; }
set_plan_out() { plan_out=$2; }
set_saved_plan() { saved_plan=$2; }
set_snapshot_list() { snapshot_list=$2; }
set_snapshot_delete() { snapshot_delete=$2; }
add_whole_stack() { whole_stacks+=("--whole-stack=$2"); }
set_adopt() { adopt=(${2:+--adopt}); }
set_no_color() { [[ -z $2 ]] || export NO_COLOR=1; }
set_health() { health=$2 && add_roll_option "$@"; }
add_assignment() { assignments+=("$1=$2"); }
add_allowed() { allow+=("--allow=$2"); }
add_roll_option() { roll_flags+=("--$1=$2"); }
add_roll_switch() { roll_flags+=(${2:+"--$1"}); }

set_parallelism() {
  [[ $2 != *[!0-9]* && $2 == *[1-9]* ]] || die "-parallelism needs a whole number, 1 or more"
  common=(--jobs "$2")
}

# Takes a VM's name, or OpenTofu's address for it: proxmox_virtual_environment_vm.node["k3s-dev-2"].
add_target() {
  local name=$2
  if [[ $name == *\[*\] ]]; then
    name=${name##*\[} && name=${name%\]} && name=${name#\"} && name=${name%\"}
  fi
  [[ -n $name ]] || die "-target needs a VM's name"
  targets+=("$name") target_flags+=("--target=$name")
}

# A word that is silently ignored could turn `destroy k3s-dev-2` into the end of all three nodes.
check_usage() {
  local option
  [[ -n $verb ]] || die "which verb?" "try \`pvepipe $flow plan\`, or \`pvepipe $flow --help\`"
  [[ $verb != init && $verb != validate ]] || defined "verb_$verb" ||
    die "there is nothing to init, and \`records\` validates the variables"
  defined "verb_$verb" || die "the flow $flow has no verb \`${verb%%=*}\`" "use one of $shared_verbs; pvepipe $flow --help has the flow's own"
  [[ -z $wait ]] || need_tools pve-wait
  [[ " $shared_verbs " == *" $verb "* ]] || { operands+=("${guest_command[@]}") && return 0; }
  for option in "${given[@]}"; do
    find_option "$option"
    is_for_verb "$option_verbs" || die "$verb does not take -$option" "it is for: $option_verbs"
  done
  # As in OpenTofu, a file after `apply` is a saved plan.
  if [[ $verb == apply && -z $takes_files$saved_plan && ${#operands[@]} == 1 && -e ${operands[0]} ]]; then
    saved_plan=${operands[0]} operands=()
  fi
  if ((${#operands[@]})) && [[ -z $takes_files && ! $verb =~ ^(output|role|snapshot|rollback|ssh)$ ]]; then
    die "$verb does not take \`${operands[0]%%=*}\`" "name a VM with -target, a file with -var-file, and a value with -var"
  fi
}

# OpenTofu adds these to its command line, so a -var-file or a -target in them is easily taken to be in force.
warn_of_tofu_arguments() {
  local name tofu_verb=${verb//[!A-Za-z0-9]/_}
  case $verb in
    replace | restart | sync | prune) tofu_verb=apply ;;
  esac
  for name in TF_CLI_ARGS "TF_CLI_ARGS_$tofu_verb"; do
    # The value may hold a secret, so it is never shown.
    [[ -z ${!name-} ]] || say "warning: $name is set, but pvepipe does not read it: give its options on the command line"
  done
}

# Sets $variables_json and $var_NAME, and exports the connection variables. No value is put in an argument list.
read_variables() {
  local script strict=--strict
  # These touch no cluster, so a slip in the variables only warns there.
  [[ ! $verb =~ ^(records|output|role)$ ]] || strict=
  warn_of_tofu_arguments
  find_flow_folders
  script=$(tfvars "$flow_dir/variables.json" --library "$flows" --shell $strict "${verbosity[@]}" \
    --flows="$flow_dir/.." "${flow_folders[@]/#/--flows=}" \
    --arguments <(printf '%s\0' "${assignments[@]}")) || exit 1
  eval "$script"
}
