# shellcheck shell=sh disable=SC2034
# Comes before each of the other scripts here. They run in the guest, as root.
set -eu
umask 077
# A step that has begun is finished, even if its client has gone.
trap '' HUP PIPE

k3s=/usr/local/bin/k3s
data=/var/lib/rancher/k3s
drop_ins=/etc/rancher/k3s/config.yaml.d
settings=$drop_ins/50-pvepipe.yaml
tokens=$drop_ins/51-pvepipe-tokens.yaml
entry=$drop_ins/52-pvepipe-entry.yaml
# It says that k3s's files have changed since it started. Our unit removes it, and so does a reboot.
restart_due=/run/pvepipe-k3s.restart-due

fail() {
    echo "$*" >&2
    exit 1
}

# One run at a time changes a node.
take_lock() {
    exec 9>/run/pvepipe-k3s.lock
    flock -w 300 9 || fail "another run has held this node for five minutes"
}

digest_of() {
    sha256sum <"$1" | cut -d ' ' -f 1
}

# write_file PATH: from stdin, whole or not at all.
write_file() {
    mkdir -p "${1%/*}"
    cat >"$1.pvepipe-part"
    sync "$1.pvepipe-part"
    mv -f "$1.pvepipe-part" "$1"
}

# would_change DIGEST:PATH...: whether any file that stage.sh has left differs from the one in its place.
would_change() {
    for file; do
        path=${file#*:} staged=${file#*:}.pvepipe-${file%%:*}
        [ ! -e "$staged" ] || cmp -s "$staged" "$path" || return 0
    done
    return 1
}

# put_in_place DIGEST:PATH...: renames what stage.sh has left. An empty DIGEST removes the file.
put_in_place() {
    for file; do
        digest=${file%%:*} path=${file#*:}
        if [ -z "$digest" ]; then
            rm -f "$path"
        elif [ -e "$path.pvepipe-$digest" ]; then
            mv -f "$path.pvepipe-$digest" "$path"
        else
            # A run that races with this one may have done it.
            [ "$(digest_of "$path")" = "$digest" ] || fail "$path was not sent"
        fi
    done
    systemctl daemon-reload
}

unit_state() {
    systemctl is-active "$1" 2>/dev/null || true
}

kubectl() {
    "$k3s" kubectl --kubeconfig /etc/rancher/k3s/k3s.yaml "$@"
}
