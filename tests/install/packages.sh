# shellcheck shell=bash disable=SC2154
# The tarball and the .deb.

tarball() {
  export PREFIX="$scratch/from the tarball"
  "$unpacked/install"
  has_every_tool "$PREFIX"
  grep -A 200 '^==== rustls ' "$PREFIX/share/doc/pvepipe/THIRD-PARTY-LICENSES" | grep -c 'Copyright'
  use_without_checkout "$PREFIX"
  "$unpacked/uninstall"
  [[ ! -e $PREFIX ]]
}

deb_depends() {
  local depends needed
  depends=$(dpkg-deb --field "$scratch"/dist/*.deb Depends)
  needed=$(objdump -T "${tools[@]/#/$installed/bin/}" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
  [[ $depends == *'jq (>= 1.6)'* && $depends == *libgcc-s1* ]]
  [[ $depends =~ libc6\ \(\>=\ ([0-9.]+) ]]
  dpkg --compare-versions "${BASH_REMATCH[1]}" ge "${needed#GLIBC_}"
}

deb() {
  unshare --mount "$here/dpkg-in-private" "$scratch"/dist/*.deb
}
