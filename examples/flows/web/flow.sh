# shellcheck shell=bash disable=SC2034,SC2154
# pvepipe examples/flows/web plan -var-file examples/flows/web/example.tfvars
# or, with PVEPIPE_FLOW_PATH=examples/flows: pvepipe web plan ...

# These variables name every VM of the stack, so plan and apply warn of any other.
owns_stack=1

# Variables in, records out.
front() {
  stage servers jq -c -f "$flow_dir/servers.jq" | stage render ci-render
}

# Variables in, one object out.
outputs() {
  jq '{addresses: (.servers | map_values(split("/")[0]))}'
}

verb_urls() {
  records | jq -r '"http://\(.nics[0].address | split("/")[0])/"'
}
