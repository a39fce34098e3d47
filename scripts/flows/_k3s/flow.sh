# shellcheck shell=bash disable=SC2154
# What the k3s flows share: each has a nodes.jq of its own.

front() {
  need_tools ci-render
  stage nodes jq -c -L "$flows" -f "$flow_dir/nodes.jq" | stage render ci-render "${verbosity[@]}"
}

outputs() {
  jq -L "$flows" -f "$flows/_k3s/outputs.jq"
}
