# shellcheck shell=sh disable=SC2154
# backup: reads the lines of config with the tokens, and prints an archive with all that a restore needs.
folder=$(mktemp -d "$data/server/pvepipe-backup.XXXXXX")
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/saved" "$folder/archive"
cat >"$folder/archive/tokens.yaml"

# The flags are spelt as the config's keys are, since k3s refuses two spellings of one. Some releases cannot restore a
# compressed snapshot.
snapshots() {
    "$k3s" etcd-snapshot "$1" --etcd-snapshot-dir "$folder/saved" --etcd-snapshot-compress=false --etcd-s3=false "$2" >&2
}

snapshots save --name=pvepipe
# A save that has failed can exit 0.
set -- "$folder/saved"/pvepipe-*
[ -s "$1" ] || fail "k3s has saved no snapshot"
ln "$1" "$folder/archive/snapshot"
# This also takes it off k3s's list of snapshots.
snapshots delete "${1##*/}" || true

"$k3s" --version | head -n 1 | cut -d ' ' -f 3 >"$folder/archive/version"
digest_of "$data/server/tls/server-ca.crt" >"$folder/archive/ca-hash"
tar -czf - -C "$folder/archive" snapshot tokens.yaml version ca-hash
