# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# The life of the k3s cluster in K3S_VAR_FILE. Its stack is the user's choice, so it must be empty to begin with.

# The kubeconfig and the backups go to the test's own folder, whatever the file says.
k3s_options=(-var-file "${K3S_VAR_FILE-}" -var "kubeconfig_path=$work/kubeconfig" -var "backup_dir=$work/backups")

# k3s VERB [OPTION...]
k3s() {
  flow k3s "$1" "${k3s_options[@]}" "${@:2}"
}

# k3s_status [OPTION...]: prints its exit status. The records stay in $work/out.
k3s_status() {
  pvepipe k3s status "${k3s_options[@]}" "$@" -v >"$work/out" 2>"$work/log" && echo 0 || echo $?
}

# of_all JQ_FILTER: from the last flow's records, as one array.
of_all() {
  jq -rs "$1" "$work/out" | xargs
}

# kubectl_on SERVER WORD...
kubectl_on() {
  pvepipe k3s ssh "${k3s_options[@]}" "$1" sudo k3s kubectl "${@:2}" </dev/null
}

first_word_of_the_last_line() {
  awk 'END { print $1 }'
}

refuse() {
  echo "K3S_VAR_FILE: $*" >&2
  exit 1
}

# It writes nothing, and comes before the trap that cleans up. It asks through the flow, as the file may name an endpoint.
check_the_k3s_file() {
  local found
  k3s records
  k3s_stack=$(of_all '.[0].stack') k3s_version=$(of_all '.[0].k3s.version // empty')
  [[ -n $k3s_version ]] || refuse "it must set k3s_version"
  read -ra servers <<<"$(of_all 'map(select(.k3s.role == "server")) | sort_by(.primary | not)[].name')"
  ((${#servers[@]} >= 3)) || refuse "it must have three servers, so that one can be replaced"
  [[ ${K3S_NEXT_VERSION-} != "$k3s_version" ]] || refuse "its k3s_version is K3S_NEXT_VERSION already"
  found=$(k3s_vms)
  [[ -z $found ]] || refuse "the stack $k3s_stack has VMs already, which the test would destroy: $found. Give it a stack of its own"
}

# The stack's VMs, also those that the file does not name. Without k3s_version, status reaches no guest.
k3s_vms() {
  echo 'k3s_version = null' >"$work/no-k3s.tfvars"
  [[ $(k3s_status -var-file "$work/no-k3s.tfvars") != 1 ]] || { grep -v ': api: GET' "$work/log" >&2 && return 1; }
  of_all '.[] | select(.status.vmid).name'
}

# is_whole WHEN VERSION
is_whole() {
  is "$1, status finds no difference" 0 "$(k3s_status -var "k3s_version=$2")"
  is "each server votes" "${#servers[@]}" "$(of_all 'map(select(.status.k3s.membership == "voter")) | length')"
  is "each node runs $2" "$2" "$(of_all 'map(.status.k3s.version) | unique[]')"
}

found_the_cluster() {
  k3s apply
  # Otherwise, the addresses lead to the nodes of another cluster, which the next steps must not touch.
  is "apply founds a cluster on ${servers[0]}" "${servers[0]}" \
    "$(of_all '.[] | select(any(.status.changes[]?; .action == "found")).name')"
  k3s apply
  is "a second apply changes nothing" "0 0" "$(writes) $(of_all '[.[].status.changes[]?] | length')"
  is_whole "after apply" "$k3s_version"
}

write_an_object() {
  is "a ConfigMap is written over ssh" "configmap/$STACK created" "$(kubectl_on "${servers[0]}" create configmap "$STACK")"
  is "the kubeconfig is private" "$work/kubeconfig" "$(find "$work/kubeconfig" -perm 600)"
  type kubectl >/dev/null 2>&1 || { skip "the use of the kubeconfig, for want of kubectl" && return; }
  # kube-vip may still be pulling its image.
  soon "kubectl reads the ConfigMap through it" "$STACK" read_through_the_kubeconfig
}

read_through_the_kubeconfig() {
  KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/kube-cache kubectl --request-timeout=10s get configmap "$STACK" 2>"$work/log" |
    first_word_of_the_last_line
}

# has_the_object WHAT SERVER
has_the_object() {
  is "$1" "$STACK" "$(kubectl_on "$2" get configmap "$STACK" | first_word_of_the_last_line)"
}

take_a_backup() {
  k3s backup
  is "a backup has the snapshot and the tokens" "snapshot tokens.yaml" \
    "$(tar -tzf "$work"/backups/*.tar.gz | grep -xE 'snapshot|tokens.yaml' | sort | xargs)"
}

replace_the_founder() {
  local instance=".[] | select(.name == \"${servers[0]}\").status.instance" old
  k3s status
  old=$(of_all "$instance")
  k3s replace -auto-approve -target "${servers[0]}"
  is_whole "after replace" "$k3s_version"
  is "the founder has a new root disk" true "$(of_all "$instance | . != null and . != \"$old\"")"
  has_the_object "and the ConfigMap" "${servers[0]}"
}

restart_a_server() {
  k3s restart -auto-approve -target "${servers[1]}"
  is "restart takes one server" "${servers[1]}" "$(of_all '.[] | select(any(.status.changes[]?; .action == "restart")).name')"
  is_whole "after restart" "$k3s_version"
}

upgrade_the_cluster() {
  [[ -n ${K3S_NEXT_VERSION-} ]] || { skip "the upgrade of k3s, for want of K3S_NEXT_VERSION" && return; }
  k3s upgrade -auto-approve -var "k3s_version=$K3S_NEXT_VERSION"
  is_whole "after upgrade" "$K3S_NEXT_VERSION"
  has_the_object "the ConfigMap is still there" "${servers[2]}"
}

take_k3s_through_its_life() {
  local left
  [[ -n ${K3S_VAR_FILE-} ]] || { skip "k3s, for want of K3S_VAR_FILE" && return; }
  # The steps before this have taken minutes, in which somebody may have used the stack.
  check_the_k3s_file
  trap 'k3s destroy -auto-approve || true; rm -rf "$work"' EXIT
  found_the_cluster
  write_an_object
  take_a_backup
  replace_the_founder
  restart_a_server
  upgrade_the_cluster
  k3s destroy -auto-approve
  trap 'rm -rf "$work"' EXIT
  left=$(k3s_vms)
  is "destroy leaves no VM in $k3s_stack" "" "$left"
}
