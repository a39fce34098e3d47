# shellcheck shell=bash disable=SC2034,SC2154
# plan -out and apply -plan. Preflight binds each record to the cluster as it finds it, and refuses it once that has changed.

plan_flags=() planned_records=''

# Saves the plan whose records are on stdin.
save_plan() {
  pve-report save --flow "${flow_dir##*/}" --variables <(emit "$public_variables_json") "${adopt[@]}" "${allow[@]}" -- "$plan_out" &&
    say "saved the plan; to carry it out: pvepipe $flow apply -plan $(shell_words "$plan_out")"
}

# Sets $planned_records, and the variables and options that the plan was made with.
open_saved_plan() {
  local saved header code
  defined preflight || die "the flow $flow has no saved plans"
  ((${#targets[@]} + ${#adopt[@]} + ${#allow[@]} + ${#operands[@]} == 0)) ||
    die "a saved plan has its own records, -target, -adopt and -allow" "give those to plan -out"
  ((${#assignments[@]} == 0)) || say "warning: a saved plan has its own variables, so of -var and -var-file only secrets and the connection count"
  saved=$(pve-report load --flow "${flow_dir##*/}" -- "$saved_plan") || exit 1
  header=$(emit "$saved" | sed -n 1p) planned_records=$(emit "$saved" | sed 1d)
  [[ $(emit "$header" | jq .adopt) == false ]] || adopt=(--adopt)
  for code in $(emit "$header" | jq -r '.allow[] | select(test("^[a-z_]+$"))'); do allow+=("--allow=$code"); done
  # The plan may be of some of the stack's VMs only.
  owns_stack=
  assignments+=(var-file=/dev/fd/5)
  read_variables 5< <(emit "$header" | jq .variables)
}
