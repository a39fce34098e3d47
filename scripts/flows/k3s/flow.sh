# shellcheck shell=bash disable=SC2034,SC2154

owns_stack=1

front() {
  stage nodes jq -c -L "$flows" -f "$flow_dir/nodes.jq" | stage render ci-render
}

outputs() {
  jq -L "$flows" -f "$flows/_k3s/outputs.jq"
}
