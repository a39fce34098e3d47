# shellcheck shell=bash disable=SC2034,SC2154

last_stage=template

front() {
  [[ -z $wait ]] || die "a template never starts, so there is nothing to -wait for"
  stage record jq -c -L "$flows" -f "$flow_dir/template.jq"
}

outputs() {
  jq '{template_vm_id, template_name}'
}

roll() {
  die "a template never runs, so it has no $1" "for a new image, apply with another template_vm_id and template_name"
}
