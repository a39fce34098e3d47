# shellcheck shell=bash
# Where pvepipe is installed, and the list of what was put there.

# die CAUSE REMEDY
die() {
  printf '%s: error: %s\n%s: hint: %s\n' "${0##*/}" "$1" "${0##*/}" "$2" >&2
  exit 1
}

(($# == 0)) || die "this takes no arguments" "set PREFIX and DESTDIR in the environment"
prefix=${PREFIX:-/usr/local}
# Some shells leave the tilde of `make install PREFIX=~/.local` as it is.
[[ $prefix != \~ && $prefix != \~/* ]] || prefix=$HOME${prefix#\~}
[[ $prefix == /* ]] || die "PREFIX is \`$prefix\`, which is not an absolute path" "try PREFIX=\"\$HOME/.local\""
root=${DESTDIR-}${prefix%/}
[[ -z $root || $root == /* ]] || root=$PWD/$root

# One path a line, from the prefix: each file, and each folder that was made for them, with a slash at its end.
manifest=$root/share/pvepipe/installed-files

# Removes the files of the manifest, then those of its folders that are empty. The manifest goes late, so that a
# removal that was cut short can be run again.
remove_installed() {
  local paths path
  paths=$(LC_ALL=C sort -r "$manifest")
  while IFS= read -r path; do
    [[ -z $path || $path == */ ]] || rm -f "$root/$path" || die "cannot remove $root/$path" "try sudo"
  done <<<"$paths"
  rm -f "$manifest"
  while IFS= read -r path; do
    [[ $path != */ ]] || rmdir "$root/${path%./}" 2>/dev/null || true
  done <<<"$paths"
}
