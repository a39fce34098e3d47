# shellcheck shell=bash
# What the checkout holds, and how it is laid out under a prefix.

checkout=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# die CAUSE REMEDY
die() {
  printf '%s: error: %s\n%s: hint: %s\n' "${0##*/}" "$1" "${0##*/}" "$2" >&2
  exit 1
}

# Every program at the top of the checkout is a tool. Those under tests/ are not.
tools=()
for main in "$checkout"/*/src/main.rs; do
  main=${main%/src/main.rs} && tools+=("${main##*/}")
done
joined=pvepipe-joined-tools

profile=${PROFILE:-release}
built=${CARGO_TARGET_DIR:-${CARGO_BUILD_TARGET_DIR:-target}}
[[ $built == /* ]] || built=$checkout/$built
case $profile in
  release) built=$built/release ;;
  dev) built=$built/debug ;;
  *) die "there is no PROFILE \`$profile\`" "use release or dev" ;;
esac

build() {
  # A dev build is the one that the tests use, so it takes the same crates and features.
  local without=()
  [[ $profile == dev ]] || without=(--exclude pve-sim --exclude pvepipe-e2e)
  type cargo >/dev/null 2>&1 || die "cargo is not installed" "install Rust, from rustup.rs"
  (cd "$checkout" && cargo build --locked --profile "$profile" --workspace "${without[@]}")
}

# Under sudo, cargo would be missing, or would leave root's files in the user's target folder.
may_run_cargo() {
  [[ -O $checkout/Cargo.toml ]] && type cargo >/dev/null 2>&1
}

build_unless_sudo() {
  local tool
  if may_run_cargo; then
    build
  else
    for tool in "${tools[@]}" "$joined"; do
      is_fresh "$built/$tool" ||
        die "$built/$tool is missing, or older than its sources" "run \`make\` first, without sudo; it needs cargo"
    done
  fi
}

# Cargo lists a program's sources beside it, in make's syntax.
is_fresh() {
  local words source
  [[ -x $1 ]] || return 1
  [[ -f $1.d ]] || return 0
  # shellcheck disable=SC2162 # A backslash there escapes a space.
  read -a words <"$1.d"
  for source in "${words[@]:1}"; do
    [[ ! $source -nt $1 ]] || return 1
  done
}

# lay_out_tools DIR: those that are joined in one program become hard links to it.
lay_out_tools() {
  local name names
  names=$("$built/$joined" --list-tools)
  cp "$built/$joined" "$1"
  for name in "${tools[@]}"; do
    if [[ " $names " == *" $name "* ]]; then ln "$1/$joined" "$1/$name"; else cp "$built/$name" "$1"; fi
  done
  rm "$1/$joined"
}

# lay_out DIR: fills DIR with bin/ and share/.
lay_out() {
  local bin=$1/bin share=$1/share name
  type jq >/dev/null 2>&1 || die "jq is not installed" "install jq 1.6 or later: the flows need it"
  mkdir -p "$bin" "$share"/{pvepipe,doc/pvepipe,man/man1} \
    "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
  lay_out_tools "$bin"
  cp "$checkout/scripts/pvepipe" "$bin"
  cp -R "$checkout"/scripts/{lib,flows,steps} "$share/pvepipe"
  documents | while IFS= read -r -d '' name; do
    [[ -f $checkout/$name ]] || continue
    mkdir -p "$(dirname "$share/doc/pvepipe/$name")"
    cp "$checkout/$name" "$share/doc/pvepipe/$name"
  done
  for name in pvepipe "${tools[@]}"; do
    "$bin/$name" --generate man >"$share/man/man1/$name.1"
    "$bin/$name" --generate bash >"$share/bash-completion/completions/$name"
    "$bin/$name" --generate zsh >"$share/zsh/site-functions/_$name"
    "$bin/$name" --generate fish >"$share/fish/vendor_completions.d/$name.fish"
  done
  chmod -R u=rwX,go=rX "$1"
}

# Only what git tracks, because people try the examples in place and leave their secrets there.
documents() (
  cd "$checkout" || exit
  if [[ -e .git ]]; then
    git -c safe.directory="$(pwd -P)" ls-files -z README.md LICENSE docs examples
  else
    printf '%s\0' README.md LICENSE && find docs examples -type f -print0
  fi
)

# bundle DIR: the layout, with the scripts that put it under a prefix and take it away. The tarball is this folder.
bundle() {
  mkdir -p "$1"
  cp "$checkout/packaging/place" "$1/install"
  cp "$checkout"/packaging/{uninstall,prefix.sh} "$1"
  lay_out "$1"
}
