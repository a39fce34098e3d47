# shellcheck shell=sh disable=SC2154
# stage PATH DIGEST MODE: keeps stdin beside PATH, under a name that k3s ignores, once it has seen it arrive whole.
path=$1 digest=$2 mode=$3

(umask 022 && mkdir -p "${path%/*}")
part=$(mktemp "$path.pvepipe-part.XXXXXX")
trap 'rm -f "$part"' EXIT
cat >"$part"
[ "$(digest_of "$part")" = "$digest" ] || fail "$path did not arrive whole"
chmod "$mode" "$part"
sync "$part"
mv -f "$part" "$path.pvepipe-$digest"
