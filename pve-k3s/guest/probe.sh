# shellcheck shell=sh disable=SC2154
# probe: prints what this node has of k3s, as `pvepipe-KEY: VALUE` lines. It changes nothing, and prints no secret.

# tell KEY VALUE
tell() {
    [ -z "$2" ] || printf 'pvepipe-%s: %s\n' "$1" "$2"
}

# tell_if_there KEY PATH
tell_if_there() {
    [ ! -e "$2" ] || tell "$1" yes
}

tell hostname "$(uname -n)"
tell machine "$(uname -m)"
[ -e /run/cloud-init/result.json ] || tell_if_there booting /run/cloud-init/status.json
! mountpoint -q "$data/server/db" || tell etcd-disk yes

for file in "$data/server/tls/server-ca.crt" "$data/agent/server-ca.crt"; do
    [ ! -s "$file" ] || { tell ca "$(digest_of "$file")" && break; }
done
tell_if_there etcd "$data/server/db/etcd/member/wal"
tell_if_there sqlite "$data/server/db/state.db"
tell_if_there password /etc/rancher/node/password
tell_if_there config /etc/rancher/k3s/config.yaml
tell_if_there tokens "$tokens"
tell_if_there restart-due "$restart_due"
[ ! -e "$data/server/db/etcd/name" ] || tell member "$(cat "$data/server/db/etcd/name")"
[ ! -e "$settings" ] || tell node-name "$(sed -n 's/^node-name: "\(.*\)"$/\1/p' "$settings")"
[ ! -e "$entry" ] || tell entry "$(cat "$entry")"

if [ -e "$k3s" ]; then
    tell program "$("$k3s" --version | head -n 1)"
elif command -v k3s >/dev/null; then
    tell program elsewhere
fi

for unit in k3s k3s-agent; do
    [ -e "/etc/systemd/system/$unit.service" ] || continue
    tell unit "$unit"
    tell state "$(unit_state "$unit")"
    ! systemctl --quiet is-enabled "$unit" || tell enabled yes
    ! grep -q pvepipe "/etc/systemd/system/$unit.service" || tell our-unit yes
    break
done

set --
for file in "$settings" /etc/rancher/k3s/registries.yaml /etc/systemd/system/k3s*.service \
    "$data"/server/manifests/pvepipe*.yaml "$data"/server/manifests/pvepipe*.yml "$data"/server/manifests/pvepipe*.json; do
    [ ! -e "$file" ] || set -- "$@" "$file"
done
[ $# = 0 ] || sha256sum "$@" | sed 's/^/pvepipe-file: /'
for file in "$data"/agent/images/*; do
    [ ! -e "$file" ] || tell image "$file"
done

# Each server speaks for itself: the API goes on calling a dead node Ready for a minute.
if [ -e /etc/rancher/k3s/k3s.yaml ] && [ -e "$k3s" ] && kubectl --request-timeout=10s get --raw /readyz >/dev/null 2>&1; then
    tell members "$(kubectl --request-timeout=10s get --raw /db/info 2>/dev/null | tr -d '\n')"
fi
tell probed yes
