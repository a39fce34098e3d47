# shellcheck shell=bash disable=SC2154
# What the k3s flows share: each has a nodes.jq of its own.

# shellcheck source=/dev/null
. "$flows/_k3s/cluster.sh"

front() {
  need_tools ci-render
  stage nodes jq -c -L "$flows" -f "$flow_dir/nodes.jq" | stage render ci-render "${verbosity[@]}" | check_k3s_files
}

# A missing file is found before any VM is made, and keeps no other verb from its work.
check_k3s_files() {
  if installs_k3s && [[ $verb =~ ^(records|plan|apply|replace|upgrade)$ ]]; then
    need_tools pve-k3s
    stage k3s-check pve-k3s check "${verbosity[@]}"
  else
    cat
  fi
}

outputs() {
  jq -L "$flows" -f "$flows/_k3s/outputs.jq"
}
