#!/bin/bash
# Stands in for go, node, npm and npx on an install_script's PATH, so that it fetches only the toolchains that it uses.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"
# shellcheck source=toolchains.sh
source "$here/toolchains.sh"

tool=${0##*/}
[[ $tool == go ]] && toolchain=go || toolchain=node
# `make -j` may ask for one toolchain twice at once.
{
    flock 8
    "use_$toolchain"
} 8>"$work/$toolchain.lock" >&2 </dev/null
exec "$work/$toolchain/bin/$tool" "$@"
