#!/bin/sh
# install-packages.sh PACKAGE...: installs them, waiting for apt's locks and riding out a mirror's bad moments.
set -eu
export DEBIAN_FRONTEND=noninteractive LC_ALL=C

fail() {
    echo "pvepipe: error: $*" >&2
    exit 1
}

apt_get() {
    apt-get -q -y -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold -o Dpkg::Use-Pty=0 "$@"
}

# `apt-get update` does not wait for its lock, whatever the option says.
update() {
    for _ in $(seq 120); do
        said=$(apt_get update 2>&1) || true
        case $said in
        *"Could not get lock"*) sleep 5 ;;
        *) break ;;
        esac
    done
    echo "$said"
}

command -v apt-get >/dev/null || fail "cannot install $*: this image has no apt, so use Debian or Ubuntu"
for pause in 0 5 15 45; do
    sleep "$pause"
    update
    if apt_get install --no-install-recommends "$@"; then
        exit 0
    fi
done
fail "cannot install $*: check the guest's gateway, DNS and apt sources"
