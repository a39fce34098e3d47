# shellcheck shell=bash disable=SC2154
# What a pipeline is written with: stages, -save, progress and messages.

say() {
  [[ -n $quiet ]] || printf 'pvepipe: %s\n' "$1" >&2
}

# die CAUSE [REMEDY]
die() {
  printf 'pvepipe: error: %s\n' "$1" >&2
  [[ -z ${2-} ]] || printf 'pvepipe: hint: %s\n' "$2" >&2
  exit 1
}

defined() {
  declare -F "$1" >/dev/null
}

# Prints its arguments as one command line that any sh reads back unchanged.
shell_words() {
  local word line='' quote="'" escaped="'\"'\"'"
  for word; do
    [[ -n $word && $word != *[!A-Za-z0-9_/.:=@+,-]* ]] || word="'${word//$quote/$escaped}'"
    line+=" $word"
  done
  printf '%s\n' "${line# }"
}

# Prints text that was captured, as a line. A here-string would put it in a temporary file.
emit() {
  [[ -z $1 ]] || printf '%s\n' "$1"
}

# stage NAME COMMAND...: runs one stage of a pipeline.
stage() {
  local name=$1 status
  shift
  if [[ -n $save_dir ]]; then saved_stage "$name" "$@"; else "$@"; fi
  status=$?
  # A program that was killed could not say so itself. 130 is Ctrl-C, and 141 the echo of a later stage's end.
  case $status in
    130 | 141) ;;
    129 | 1[3-5]?) printf 'pvepipe: error: the stage %s was killed by signal %d\n' "$name" $((status - 128)) >&2 ;;
  esac
  return $status
}

start_saving() {
  [[ -n $save_dir ]] || return 0
  [[ $save_dir != -* ]] || save_dir=./$save_dir
  # Only files that an earlier run wrote are removed or overwritten.
  if [[ -f $save_dir/commands.txt ]]; then
    local line
    while IFS= read -r line; do
      [[ $line == '# '[0-9][0-9]-* && $line != */* ]] && rm -f "$save_dir/${line#\# }"{,.input}.json
    done <"$save_dir/commands.txt"
  fi
  (umask 077 && mkdir -p "$save_dir" && : >>"$save_dir/commands.txt") || die "cannot write to $save_dir"
  printf '# 00-variables\n' >"$save_dir/commands.txt"
  (umask 077 && emit "$variables_json" >"$save_dir/00-variables.json") || die "cannot write to $save_dir"
}

# Each stage waits here for the end of its input, so the stages run, and are numbered, in the pipeline's order.
saved_stage() {
  local name=$1 input line count=0 previous from file rerun status
  shift
  input=$(cat)
  while IFS= read -r line; do
    [[ $line == '# '[0-9][0-9]-* ]] && count=$((count + 1)) previous=${line#\# }
  done <"$save_dir/commands.txt"
  printf -v file '%02d-%s' $count "$name"
  from=$save_dir/$previous.json
  if ! emit "$input" | cmp -s - "$from"; then
    from=$save_dir/$file.input.json
    (umask 077 && emit "$input" >"$from") || return
  fi
  rerun="$(shell_words "$(type -P "$1" || printf %s "$1")" "${@:2}") < $(shell_words "$from")"
  printf '# %s\n%s\n' "$file" "$rerun" >>"$save_dir/commands.txt"
  (umask 077 && : >"$save_dir/$file.json") || return
  "$@" <"$from" >"$save_dir/$file.json"
  status=$?
  say "saved $save_dir/$file.json; to run it again: $rerun"
  cat <"$save_dir/$file.json" || return
  return $status
}

# Runs a pipeline. On a terminal, what its stages say becomes one live line for each VM.
with_progress() {
  if [[ -t 2 && -z $quiet$verbose$save_dir && ${TERM:-dumb} != dumb ]]; then
    # The display outlives a signal, to show what the stages say as they end.
    { "$@" 2>&1 >&4 4>&- | (trap '' INT TERM && exec pve-report progress 4>&-); } 4>&1
  else
    "$@"
  fi
}
