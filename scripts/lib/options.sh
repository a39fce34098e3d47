# shellcheck shell=bash disable=SC2034,SC2154
# The command line, spelled as OpenTofu's is: one dash or two, and -option=value or -option value.

quiet='' verbose='' help='' verb='' save_dir='' dry_run='' auto_approve='' detailed_exitcode='' raw='' wait='' health=''
operands=() assignments=() targets=() given=()
# Flags, ready to hand to the tools: `common` is for all of them.
common=() verbosity=() target_flags=() adopt=() allow=() roll_flags=() verb_flag=()

parse_options() {
  local name value
  while (($#)); do
    case $1 in
      --) shift && operands+=("$@") && break ;;
      -?*) ;;
      *) operands+=("$1") && shift && continue ;;
    esac
    name=${1#-} && name=${name#-} && name=${name%%=*}
    case $name in
      var | var-file | target | parallelism | save | allow | before | after | health | health-timeout)
        if [[ $1 == *=* ]]; then value=${1#*=}; else shift && value=${1-}; fi
        [[ -n $value ]] || die "-$name needs a value"
        set_option "$name" "$value"
        ;;
      *)
        if [[ $1 == *=* ]]; then value=${1#*=}; else value=true; fi
        set_switch "$name" "$value"
        ;;
    esac
    given+=("$name")
    shift
  done
  verb=${operands[0]-} operands=("${operands[@]:1}")
  if [[ -n $verbose ]]; then verbosity=(-v) quiet=; elif [[ -n $quiet ]]; then verbosity=(-q); fi
  common+=("${verbosity[@]}")
  [[ ! $verb =~ ^(plan|apply|destroy|replace|restart)$ ]] || verb_flag=("--verb=$verb")
}

set_option() {
  case $1 in
    var | var-file) assignments+=("$1=$2") ;;
    target) add_target "$2" ;;
    parallelism)
      [[ $2 != *[!0-9]* && $2 == *[1-9]* ]] || die "-parallelism needs a whole number, 1 or more"
      common=(--jobs "$2")
      ;;
    save) save_dir=$2 ;;
    allow) allow+=("--allow=$2") ;;
    health) health=$2 roll_flags+=("--health=$2") ;;
    *) roll_flags+=("--$1=$2") ;;
  esac
}

set_switch() {
  local on=
  [[ $2 == true ]] && on=1
  case $1 in
    auto-approve) auto_approve=$on ;;
    detailed-exitcode) detailed_exitcode=$on ;;
    adopt) adopt=(${on:+--adopt}) ;;
    again) roll_flags+=(${on:+--again}) ;;
    wait) wait=$on ;;
    raw) raw=$on ;;
    v | verbose) verbose=$on ;;
    q | quiet) quiet=$on ;;
    h | help) help=$on ;;
    no-color) [[ -z $on ]] || export NO_COLOR=1 ;;
    # Typed out of habit, and true already: outputs are JSON, and no variable is ever asked for.
    json | input) ;;
    dry-run) die "there is no -dry-run" "use \`plan\`; destroy, replace and restart show their plan before they ask" ;;
    replace | destroy) die "-$1 is a verb here" "pvepipe $flow $1 -target NAME" ;;
    *) die "there is no option -${1%%[!A-Za-z0-9_-]*}" "pvepipe --help lists them" ;;
  esac
  [[ $2 == true || $2 == false ]] || die "-$1 is true or false"
}

# Takes a VM's name, or OpenTofu's address for it: proxmox_virtual_environment_vm.node["k3s-dev-2"].
add_target() {
  local name=$1
  if [[ $name == *\[*\] ]]; then
    name=${name##*\[} && name=${name%\]} && name=${name#\"} && name=${name%\"}
  fi
  [[ -n $name ]] || die "-target needs a VM's name"
  targets+=("$name") target_flags+=("--target=$name")
}

# Sets $verbs to those that an option has a meaning for.
verbs_of() {
  case $1 in
    target) verbs='records plan apply destroy replace restart' ;;
    adopt) verbs='plan apply' ;;
    allow) verbs='plan apply replace' ;;
    wait) verbs='plan apply replace restart' ;;
    before | after | health | health-timeout | again) verbs='replace restart' ;;
    detailed-exitcode) verbs=plan ;;
    raw | json) verbs=output ;;
    *) verbs=$verb ;;
  esac
}

# A word that is silently ignored could turn `destroy k3s-dev-2` into the end of all three nodes.
check_usage() {
  local option verbs
  [[ -n $verb ]] || die "which verb?" "try \`pvepipe $flow plan\`, or \`pvepipe $flow --help\`"
  [[ $verb != init && $verb != validate ]] || defined "verb_$verb" ||
    die "there is nothing to init, and \`records\` validates the variables"
  defined "verb_$verb" || die "the flow $flow has no verb \`${verb%%=*}\`" "use one of $shared_verbs; pvepipe $flow --help has the flow's own"
  [[ -z $wait ]] || need_tools pve-wait
  [[ " $shared_verbs " == *" $verb "* ]] || return 0
  for option in "${given[@]}"; do
    verbs_of "$option"
    [[ " $verbs " == *" $verb "* ]] || die "$verb does not take -$option" "it is for: $verbs"
  done
  if ((${#operands[@]})) && [[ -z $takes_files && $verb != output && $verb != role ]]; then
    die "$verb does not take \`${operands[0]%%=*}\`" "name a VM with -target, a file with -var-file, and a value with -var"
  fi
}

# OpenTofu adds these to its command line, so a -var-file or a -target in them is easily taken to be in force.
warn_of_tofu_arguments() {
  local name tofu_verb=${verb//[!A-Za-z0-9]/_}
  case $verb in
    replace | restart) tofu_verb=apply ;;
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
