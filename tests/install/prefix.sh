# shellcheck shell=bash disable=SC2154,SC2016
# Installing under a prefix, and undoing it.

has_every_tool() {
  local name version
  same "$(ls "$1/bin")" "$(printf '%s\n' pvepipe "${tools[@]}" | sort)"
  version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$repo/Cargo.toml")
  for name in pvepipe "${tools[@]}"; do same "$("$1/bin/$name" --version)" "$name $version"; done
  [[ $1/bin/pve-vm -ef $1/bin/pve-check ]]
  ln -sf "$1/bin/pve-vm" "$scratch/my-own-name"
  same "$("$scratch/my-own-name" --version)" "pve-vm $version"
  cmp "$repo/LICENSE" "$1/share/doc/pvepipe/LICENSE"
  [[ -f $1/share/doc/pvepipe/docs/flows.md && ! $(find "$1" -type l) ]]
}

use_without_checkout() {
  unshare --mount sh -ec 'cd / && mount -t tmpfs none "$repo" && exec "$scratch/use" "$1"' sh "$1"
}

staged_install() {
  export DESTDIR="$scratch/stage area" PREFIX=/opt/pvepipe-install-test
  mkdir -p "$DESTDIR/opt"
  (umask 077 && "$unpacked/install")
  has_every_tool "$DESTDIR$PREFIX"
  [[ ! -e $PREFIX ]]
  same "$(find "$DESTDIR$PREFIX" ! -perm 755 ! -perm 644)" ''
  "$repo/packaging/uninstall"
  same "$(find "$DESTDIR" -mindepth 2)" ''
}

# A checkout that another user owns and has built, and a cargo that must not run.
sudo_install() {
  local theirs="$scratch/their checkout" name
  mkdir -p "$theirs/target/debug" "$scratch/trap"
  cp -R "$repo"/{Cargo.toml,LICENSE,docs,examples,packaging,scripts} "$theirs"
  for name in "${tools[@]}"; do
    mkdir -p "$theirs/$name/src"
    touch -d 2020-01-01 "$theirs/$name/src/main.rs"
    ln "$installed/bin/$name" "$theirs/target/debug"
    echo "${theirs// /\\ }/target/debug/$name: ${theirs// /\\ }/$name/src/main.rs" >"$theirs/target/debug/$name.d"
  done
  ln "$installed/bin/pve-vm" "$theirs/target/debug/pvepipe-joined-tools"
  chown nobody "$theirs/Cargo.toml"
  ln -s /bin/false "$scratch/trap/cargo"
  set -- env -u CARGO_TARGET_DIR -u CARGO_BUILD_TARGET_DIR PATH="$scratch/trap:$PATH" PREFIX="$scratch/by sudo" \
    "$theirs/packaging/install"
  "$@"
  has_every_tool "$scratch/by sudo"
  touch "$theirs/tfvars/src/main.rs"
  refused "older than its sources" "$@"
}

shared_prefix() {
  local before old=$scratch/old
  export PREFIX=$scratch/shared
  mkdir -p "$PREFIX"/{bin,share/man/man1}
  touch "$PREFIX/bin/pve-theirs"
  before=$(find "$PREFIX" | sort)
  cp -al "$unpacked" "$old"
  touch "$old/bin/pve-retired"
  "$old/install"
  [[ -f $PREFIX/bin/pve-retired ]]
  "$unpacked/install"
  [[ ! -e $PREFIX/bin/pve-retired ]]
  "$repo/packaging/uninstall"
  same "$(find "$PREFIX" | sort)" "$before"

  "$unpacked/install"
  touch "$PREFIX/share/pvepipe/flows/k3s/mine.jq"
  "$repo/packaging/uninstall"
  same "$(find "$PREFIX" -type f -printf '%f\n' | sort)" $'mine.jq\npve-theirs'
}

name_is_taken() {
  export PREFIX=$scratch/taken
  mkdir -p "$PREFIX/bin"
  echo theirs >"$PREFIX/bin/tfvars"
  refused "bin/tfvars exists" "$unpacked/install"
  "$repo/packaging/uninstall"
  same "$(find "$PREFIX" -type f -exec cat {} +)" theirs
}
