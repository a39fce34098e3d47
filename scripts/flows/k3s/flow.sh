# shellcheck shell=bash disable=SC2034,SC2154

owns_stack=1

front() {
  need_tools ci-render
  stage nodes jq -c -L "$flows" -f "$flow_dir/nodes.jq" | stage render ci-render "${verbosity[@]}"
}

outputs() {
  jq -L "$flows" -f "$flows/_k3s/outputs.jq"
}
