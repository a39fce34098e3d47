# shellcheck shell=bash disable=SC2154
# Installing from a git URL, with the manual's own commands.

git_name=pvepipe-install-test-$$
export PVEPIPE_GIT_URL=file://$scratch/$git_name

# Makes a repository of the files as they are now, committed or not.
publish() {
  local copy=$scratch/$git_name
  git init --quiet "$copy"
  git -C "$repo" ls-files -z --cached --others --exclude-standard |
    tar -C "$repo" --null --files-from - --ignore-failed-read -cf - | tar -C "$copy" -xf -
  git -C "$copy" add .
  git -C "$copy" -c user.name=test -c user.email=test@example.lan -c commit.gpgsign=false commit --quiet -m Test
}

# Another checkout must not build in our target folder: cargo would take its crates for ours. So it gets a copy of the
# compiled dependencies.
prepare_git() {
  export CARGO_TARGET_DIR=$scratch/target CARGO_INCREMENTAL=0
  [[ ! -d $CARGO_TARGET_DIR ]] || return 0
  publish
  mkdir -p "$CARGO_TARGET_DIR/debug/deps"
  cp -a "$target"/debug/{.fingerprint,build} "$CARGO_TARGET_DIR/debug"
  find "$target/debug/deps" -maxdepth 1 \( -name 'lib*' -o -name '*.d' \) ! -name 'libpve*' ! -name '*.o' \
    -exec cp -a -t "$CARGO_TARGET_DIR/debug/deps" {} +
}

git_url() {
  local line home="$scratch/a home"
  prepare_git
  line=$(grep '^git clone' "$repo/docs/install.md")
  mkdir "$home"
  cd "$home" || return
  export CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
  HOME=$home nice sh -ec "$line"
  rm -rf "$home/pvepipe"
  has_every_tool "$home/.local"
  use_without_checkout "$home/.local"
  PREFIX=$home/.local "$repo/packaging/uninstall"
  same "$(ls -A "$home")" ''
}

cargo_install() {
  local name
  prepare_git
  trap 'rm -rf "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$git_name"-*' EXIT
  nice cargo install --locked --git "$PVEPIPE_GIT_URL" --debug --root "$scratch/by cargo" "${by_cargo[@]}"
  for name in "${by_cargo[@]}"; do
    same "$("$scratch/by cargo/bin/$name" --version)" "$("$installed/bin/$name" --version)"
  done
}
