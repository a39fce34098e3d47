# shellcheck shell=bash disable=SC2154 # rig.sh sets the rig_ variables.
# What the libvirt tests share.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source-path=SCRIPTDIR source=../rig/rig.sh
. "$here/../rig/rig.sh"

# enter "$@": installs libvirt, and runs the calling script again beside a libvirtd of its own, in an empty folder.
enter() {
    rig_dir=/run/pvepipe-libvirt-test
    if [ "${RIG_DIR:-}" != $rig_dir ]; then
        [ "$(id -u)" = 0 ] || rig_fail "the libvirt tests need root, for their namespaces"
        "$rig_here/install" qemu-system-x86 qemu-utils libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients \
            dnsmasq-base iptables iproute2 openssh-client jq
        RIG_DIR=$rig_dir exec "$here/with-libvirtd" "$BASH" "$0" "$@"
    fi
    mkdir "$rig_dir"
    cd "$rig_dir" || exit
    rig_ssh_setup "$rig_dir"
    TF_VAR_ssh_authorized_key=$(cat "$rig_key.pub")
    export TF_VAR_ssh_authorized_key REAL_VIRSH
    REAL_VIRSH=$(command -v virsh)
    ln -s "$here/watched-virsh" bin/virsh
    hash -r
}

# flow VERB [OPTION...]: its records go to ./records, what it says to ./said, and its writes to ./writes.
flow() {
    : >writes
    WRITES=$PWD/writes pvepipe k3s-libvirt "$@" >records 2>said
}

# must VERB [OPTION...]
must() {
    flow "$@" || rig_fail "$*: $(cat said)"
}

# refuses WHAT CODE VERB [OPTION...]
refuses() {
    ! flow "${@:3}" || rig_fail "$1: it went through"
    rig_has "$1" "[$2]" "$(cat said)"
}

# Everything that libvirt has, on one line.
inventory() {
    {
        virsh -q list --all | awk '{print $2 ":" $3}' | sort
        virsh -q net-list --all | awk '{print "net:" $1 ":" $2 ":" $3}' | sort
        virsh -q pool-list --all | awk '{print "pool:" $1 ":" $2 ":" $3}' | sort
        find /var/lib/libvirt/images -mindepth 1 -printf '%f\n' | LC_ALL=C sort
        ip -brief link show type bridge | awk '{print "bridge"}'
    } | paste -s -d ' '
}
