# shellcheck shell=bash disable=SC2154,SC2016
# The manual pages and the completions, where man and the shells look for them.

pages_render() {
  local name page
  for name in pvepipe "${tools[@]}"; do
    page=$(env -u MANPATH PATH="$installed/bin:/usr/bin:/bin" man --where "$name")
    same "$page" "$installed/share/man/man1/$name.1"
    same "$(LC_ALL=C.UTF-8 MANWIDTH=80 man --warnings=w --local-file "$page" 2>&1 >"$scratch/page")" ''
    grep -qE "^ *$name +- +[A-Z]" "$scratch/page"
    grep -q '^EXAMPLES' "$scratch/page"
  done
}

# completes COMMAND...: the command prints what its last argument, a command line, is completed to.
completes() {
  local name line wanted offered cases=('pvepipe temp|template' 'pvepipe k3s dest|destroy' 'pvepipe qfence quo|quorum'
    'pvepipe k3s apply -auto|-auto-approve' 'pve-vm ens|ensure' 'pve-vm ensure --ado|--adopt'
    'virt-vm start --first|--first-boot-only')
  for name in "${tools[@]}"; do cases+=("$name --vers|--version"); done
  mkdir -p "$scratch/no files"
  cd "$scratch/no files" || return
  for line in "${cases[@]}"; do
    wanted=${line#*|} line=${line%|*}
    offered=$(HOME=$scratch XDG_DATA_DIRS=$installed/share PATH=$installed/bin:$PATH "$@" "$line" 2>&1)
    same "$line: $offered" "$line: $wanted"
  done
}

bash_completes() {
  # bash-completion finds each file through XDG_DATA_DIRS.
  completes bash -c '
    . /usr/share/bash-completion/bash_completion
    read -ra COMP_WORDS <<<"$0"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    __load_completion "$COMP_WORDS"
    [[ $(complete -p "$COMP_WORDS") =~ -F\ ([^ ]+) ]]
    "${BASH_REMATCH[1]}" "$COMP_WORDS" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"'
}

zsh_completes() {
  completes timeout 120 zsh -f "$here/complete.zsh" "$installed/share/zsh/site-functions"
}

fish_completes() {
  # With this folder in place, fish does not set out to parse the machine's manual pages.
  mkdir -p "$scratch/.local/share/fish/generated_completions"
  completes fish -c 'complete --do-complete $argv[1] | string replace --regex "\t.*" ""; or true'
}
