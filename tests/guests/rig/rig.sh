# shellcheck shell=bash
# Boots real guests under QEMU, in a network namespace with no route off the machine. Needs root on Debian.
#
#     . tests/guests/rig/rig.sh
#     rig_prepare git                        # the image, and the packages that the guests will install
#     rig_enter "$@"                         # runs the calling script again, inside the namespace
#     rig_network 10.0.0.254/24              # the guests' gateways and name servers
#     rig_serve                              # apt and DNS
#     rig_apply k3s -var "ssh_authorized_key=$(cat "$rig_key.pub")"
#     rig_define k3s-dev-1 && rig_boot k3s-dev-1
#     pvepipe wait <"$rig_dir/records" && ssh debian@10.0.0.1 true

rig_here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
rig_top=$(cd "$rig_here/../../.." && pwd)
rig_cache=$rig_top/target/guests
# Served as http://$rig_host/. The address is from a range kept for documentation.
rig_www=$rig_cache/www
rig_host=198.51.100.1
PATH=$rig_top/scripts:${CARGO_TARGET_DIR:-$rig_top/target}/debug:$PATH:/usr/sbin:/sbin

# rig_use SUITE: chooses the image, $rig_image, whose files are in $rig_root.
rig_use() {
    rig_suite=$1
    rig_built=$rig_cache/$1-$(sha256sum <"$rig_here/build-image" | cut -c1-8)
    rig_image=$rig_built/image.qcow2
    # shellcheck disable=SC2034 # For the tests.
    rig_root=$rig_built/root
}
rig_use trixie

# shellcheck source-path=SCRIPTDIR source=vm.sh
. "$rig_here/vm.sh"
# shellcheck source-path=SCRIPTDIR source=disks.sh
. "$rig_here/disks.sh"

rig_say() {
    printf '%4ds %s\n' "$SECONDS" "$*" >&2
}

rig_fail() {
    rig_say "FAILED: $*"
    exit 1
}

# rig_is WHAT EXPECTED ACTUAL
rig_is() {
    [ "$2" = "$3" ] || rig_fail "$1: expected '$2', got '$3'"
    rig_say "ok: $1"
}

# rig_has WHAT PIECE TEXT
rig_has() {
    [[ $3 == *"$2"* ]] || rig_fail "$1: expected '$2' in: $3"
    rig_say "ok: $1"
}

# rig_until SECONDS WHAT COMMAND...
rig_until() {
    local deadline=$((SECONDS + $1)) what=$2
    shift 2
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ] || rig_fail "gave up waiting for $what"
        sleep 2
    done
}

# rig_prepare [PACKAGE...]: does all that needs the network, once. Inside the namespace it does nothing.
rig_prepare() {
    [ -z "${RIG_DIR:-}" ] || return 0
    [ "$(id -u)" = 0 ] || rig_fail "the guest rig needs root, for its namespaces and its image"
    "$rig_here/install" qemu-system-x86 qemu-utils mmdebstrap dnsmasq-base fdisk e2fsprogs apt-utils iproute2 \
        openssh-client python3 jq genisoimage
    mkdir -p "$rig_www/debian/$rig_suite"
    {
        flock 9
        if [ ! -e "$rig_image" ]; then
            rig_say "building a $rig_suite image"
            nice -n 15 "$rig_here/build-image" "$rig_suite" "$rig_built"
        fi
        "$rig_here/fetch-packages" "$rig_built" "$rig_www/debian/$rig_suite" "$@"
    } 9>"$rig_cache/$rig_suite.lock"
}

# rig_enter "$@": whatever the script starts from here on ends with it. Its folder, $rig_dir, is kept if it fails.
rig_enter() {
    if [ -z "${RIG_DIR:-}" ]; then
        local dir status=0
        dir=$(mktemp -d "$rig_cache/run.XXXXXX")
        RIG_DIR=$dir unshare --net --pid --fork --kill-child --mount-proc "$BASH" "$0" "$@" || status=$?
        if [ "$status" = 0 ]; then
            rm -rf "$dir"
        else
            tail -n 30 "$dir"/*/console.log >&2 2>/dev/null || true
            rig_say "the disks and the consoles' logs are in $dir"
        fi
        exit "$status"
    fi
    rig_dir=$RIG_DIR
    ip link set lo up
    rig_ssh_setup "$rig_dir"
}

# rig_ssh_setup DIR: makes the key $rig_key, and an `ssh` that uses it and leaves the user's own files alone.
rig_ssh_setup() {
    rig_key=$1/key
    ssh-keygen -q -t ed25519 -N '' -C rig -f "$rig_key"
    printf '%s\n' "IdentityFile \"$rig_key\"" 'IdentitiesOnly yes' "UserKnownHostsFile \"$1/known_hosts\"" \
        'GlobalKnownHostsFile /dev/null' 'StrictHostKeyChecking accept-new' 'BatchMode yes' 'LogLevel ERROR' \
        >"$1/ssh_config"
    mkdir -p "$1/bin"
    printf '#!/usr/bin/env bash\nexec %q -F %q "$@"\n' "$(command -v ssh)" "$1/ssh_config" >"$1/bin/ssh"
    chmod +x "$1/bin/ssh"
    PATH=$1/bin:$PATH
}

# rig_network ADDRESS/PREFIX...: the bridge that every guest is on, with these addresses.
rig_network() {
    local address
    ip link add rig0 address 02:00:00:00:00:01 type bridge
    for address; do ip address add "$address" dev rig0; done
    ip link set rig0 up
}

# rig_serve [DNSMASQ_OPTION...]: $rig_www over HTTP, and DNS on every address: *.rig.test is $rig_host.
rig_serve() {
    ip address add "$rig_host/32" dev lo
    python3 -m http.server --bind "$rig_host" --directory "$rig_www" 80 >"$rig_dir/http.log" 2>&1 &
    dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --user=root --pid-file= --address="/rig.test/$rig_host" \
        --local=/#/ --dhcp-leasefile="$rig_dir/leases" --log-facility="$rig_dir/dnsmasq.log" "$@"
    rig_until 120 "the web server" rig_listens 80
}

rig_listens() {
    [ -n "$(ss -Hltn "sport = $1")" ]
}

# rig_apply FLOW [OPTION...]: applies a flow to a fresh pve-sim. Its records go to $rig_dir/records.
rig_apply() {
    local flow=$1
    shift
    rm -rf "$rig_dir/dump"
    (cd "$rig_dir" && pve-sim --dump dump -- pvepipe "$flow" apply "$@" >records 2>apply.log) ||
        rig_fail "$flow apply: $(cat "$rig_dir/apply.log")"
}
