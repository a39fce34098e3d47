# shellcheck shell=bash
# The voter's settings, and what every part of its first boot needs.
set -Eeuo pipefail
umask 022

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=/dev/null # ci-render writes it
source "$here/settings"

# Sources, toolchains and caches all live below this folder, so that removing it leaves none.
# shellcheck disable=SC2034
work=/var/cache/qfence-build

say() { printf 'qfence: %(%T)T %s\n' -1 "$*" >&2; }

die() {
    say "error: $*"
    exit 1
}

# retry WHAT COMMAND...: `set -e` does not reach into COMMAND, so a function must chain its own steps.
retry() {
    local what=$1 pause
    shift
    for pause in 2 5 10 20 40; do
        "$@" && return
        say "could not $what: trying again in $pause s"
        sleep "$pause"
    done
    "$@" || die "could not $what in 6 tries"
}
