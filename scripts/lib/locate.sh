# shellcheck shell=bash disable=SC2154
# Finds the tools and the flows.

tool_names='tfvars ci-render qfence-peers virt-vm
  pve-check pve-clone pve-disk pve-guard pve-image pve-inventory pve-k3s pve-report pve-roll pve-seed pve-vm pve-wait'

# Sets $tools to the folder of the tools that were installed with this script, or of a checkout's latest build.
find_tools() {
  local target dir name newest=
  tools=
  if [[ ! -f $scripts/../Cargo.toml ]]; then
    for dir in "$scripts/../../bin" "${self%/*}"; do
      [[ -x $dir/tfvars ]] && tools=$dir
    done
    return
  fi
  target=${CARGO_TARGET_DIR:-${CARGO_BUILD_TARGET_DIR:-target}}
  [[ $target == /* ]] || target=$scripts/../$target
  for dir in "$target/debug" "$target/release"; do
    [[ -x $dir/tfvars && -x $dir/pve-report ]] || continue
    for name in $tool_names; do
      [[ $dir/$name -nt $newest ]] && newest=$dir/$name tools=$dir
    done
  done
}

# Puts $tools on PATH, but in front only when it must: in front, /usr/bin would hide the programs that hooks call.
use_own_tools() {
  local dir name rest=$PATH:
  find_tools
  [[ -n $tools ]] || die "the tools are not built or installed" "run \`cargo build\` in the checkout, or \`make install\`"
  tools=$(cd -P "$tools" && pwd) || exit 1
  while [[ -n $rest ]]; do
    dir=${rest%%:*} rest=${rest#*:}
    [[ $dir -ef $tools ]] && return
    for name in $tool_names; do
      [[ -e ${dir:-.}/$name ]] && PATH=$tools:$PATH && return
    done
  done
  PATH=$PATH:$tools
}

# Dies unless each of these tools is our own build.
need_tools() {
  local name
  for name; do
    [[ -x $tools/$name ]] || die "$tools/$name is missing" "run \`cargo build\` in the checkout, or \`make install\`"
  done
}

# Sets $flow_folders: the user's, then ours.
find_flow_folders() {
  local rest=${PVEPIPE_FLOW_PATH-}:
  flow_folders=()
  while [[ -n $rest ]]; do
    [[ -z ${rest%%:*} ]] || flow_folders+=("${rest%%:*}")
    rest=${rest#*:}
  done
  flow_folders+=("$flows")
}

# Sets $flow_dir. A name with a slash, or a dot alone, is a folder.
find_flow() {
  local folder
  case $1 in
    */* | . | ..) flow_dir=${1%/} ;;
    _*) return 1 ;;
    *)
      find_flow_folders
      for folder in "${flow_folders[@]}"; do
        flow_dir=$folder/$1
        [[ -f $flow_dir/flow.sh ]] && break
      done
      ;;
  esac
  [[ $flow_dir == /* ]] || flow_dir=$PWD/$flow_dir
  [[ -f $flow_dir/flow.sh && -f $flow_dir/variables.json ]]
}

# Prints the flows' names on one line.
flow_names() {
  local folder file names=' '
  find_flow_folders
  for folder in "${flow_folders[@]}"; do
    for file in "$folder"/[!_]*/flow.sh; do
      [[ -f $file ]] || continue
      file=${file%/flow.sh}
      [[ $names == *" ${file##*/} "* ]] || names+="${file##*/} "
    done
  done
  names=${names# }
  printf '%s\n' "${names% }"
}

# A flow without a back half of its own gets the Proxmox one.
load_flow() {
  # What a flow may set; docs/flows.md explains each.
  # shellcheck disable=SC2034
  owns_stack='' takes_files='' last_stage='' before_start=() after_wait=()
  unset -f front outputs converge teardown
  type jq >/dev/null 2>&1 || die "jq is not installed" "install jq 1.6 or later"
  # shellcheck source=/dev/null
  . "$flow_dir/flow.sh" || die "$flow_dir/flow.sh failed"
  defined front || die "$flow_dir/flow.sh defines no front()"
  each_fleet_verb offer_fleet_verb
  # shellcheck source=/dev/null
  defined converge || . "$scripts/lib/proxmox.sh"
}

# offer_fleet_verb NAME: makes fleet_NAME the flow's verb, unless it has one of that name.
offer_fleet_verb() {
  if defined "verb_$1"; then
    shared_verbs=${shared_verbs/ $1/}
  else
    eval "verb_$1() { fleet_$1 \"\$@\"; }"
  fi
}
