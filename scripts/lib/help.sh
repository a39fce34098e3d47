# shellcheck shell=bash disable=SC2154
# Help, the version, and the manual page and completions that installers ask for.

usage() {
  local name
  cat "$scripts/lib/usage.txt"
  printf '\nFlows:\n'
  for name in $(flow_names); do
    find_flow "$name" && printf '  %-12s %s\n' "$name" "$(jq -r '.description // ""' "$flow_dir/variables.json")"
  done
  return 0
}

flow_help() {
  printf 'Usage: pvepipe %s VERB [options]\n\n' "$flow"
  tfvars "$flow_dir/variables.json" --library "$flows" --describe || return 1
  printf '\nVerbs: %s. pvepipe --help explains them and the options.\n' "${shared_verbs// /, }"
}

version() {
  local line
  line=$(tfvars --version) || exit 1
  printf 'pvepipe %s\n' "${line##* }"
}

# generate man|bash|zsh|fish, from the usage text and the flows' own files.
generate() {
  [[ $1 =~ ^(man|bash|zsh|fish)$ ]] || die "--generate takes man, bash, zsh or fish"
  jq -nr --arg kind "$1" --rawfile usage "$scripts/lib/usage.txt" -f "$scripts/lib/generate.jq" \
    "$flows"/*/*.json || exit 1
}
