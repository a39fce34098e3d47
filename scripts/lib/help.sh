# shellcheck shell=bash disable=SC2154
# Help, the version, and the manual page and completions that installers ask for.

# help_row TERM HELP
help_row() {
  printf '  %-22s %s\n' "$1" "$2"
}

row_for_verb() {
  help_row "$1${2:+ $2}" "$3"
}

option_row() {
  [[ -z $5 ]] || help_row "-$1${2:+ $2}" "${3:+${3// /, }: }$5"
}

# Prints usage.txt, with the verbs and the options under their headings.
usage_text() {
  local line
  while IFS= read -r line; do
    printf '%s\n' "$line"
    case $line in
      Verbs*) each_verb row_for_verb ;;
      Options*) each_option option_row ;;
    esac
  done <"$scripts/lib/usage.txt"
}

usage() {
  local name
  usage_text
  printf '\nFlows:\n'
  for name in $(flow_names); do
    find_flow "$name" && printf '  %-12s %s\n' "$name" "$(jq -r '.description // ""' "$flow_dir/variables.json")"
  done
  return 0
}

show_help() {
  if [[ " $shared_verbs " == *" $verb "* ]]; then load_flow && each_verb help_for_verb; else flow_help; fi
}

# help_for_verb NAME OPERAND HELP EXAMPLE: prints nothing for a verb other than the one that was given.
help_for_verb() {
  local input='-var-file my.tfvars'
  [[ $1 == "$verb" ]] || return 0
  [[ -z $takes_files ]] || input=vms.json
  printf 'pvepipe %s %s: %s\n\n' "$flow" "$verb" "$3"
  printf 'Usage: pvepipe %s %s [options]%s\n\n' "$flow" "$verb${2:+ $2}" "${takes_files:+ [FILE...]}"
  printf 'Options, with one dash or two:\n'
  each_option own_option_row
  printf '\nExample:\n  pvepipe %s %s %s %s\n' "$flow" "$verb" "$input" "$4"
  printf '\npvepipe %s --help lists the variables.\n' "$flow"
}

own_option_row() {
  if is_for_verb "$3"; then option_row "$1" "$2" '' "$4" "$5"; fi
}

flow_help() {
  printf 'Usage: pvepipe %s VERB [options]\n\n' "$flow"
  tfvars "$flow_dir/variables.json" --library "$flows" --describe || return 1
  printf '\nVerbs: %s. After a verb, --help explains that one.\n' "${shared_verbs// /, }"
}

version() {
  local line
  line=$(tfvars --version) || exit 1
  printf 'pvepipe %s\n' "${line##* }"
}

# generate man|bash|zsh|fish, from the usage text and the flows' own files.
generate() {
  [[ $1 =~ ^(man|bash|zsh|fish)$ ]] || die "--generate takes man, bash, zsh or fish"
  jq -nr --arg kind "$1" --arg usage "$(usage_text)" -f "$scripts/lib/generate.jq" \
    "$flows"/*/*.json || exit 1
}
