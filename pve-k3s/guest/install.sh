# shellcheck shell=sh disable=SC2154
# install UNIT ENTRY DIGEST:PATH...: puts the staged files in place, and starts k3s unless it is starting already.
#
# ENTRY is the line of config that says how the node enters the cluster, or empty for a server that has its database.
# stdin has the lines of config with the cluster's tokens, or nothing where the node makes them or has them.
unit=$1 entry_line=$2
shift 2

random_token() {
    od -An -N32 -tx1 /dev/urandom | tr -d ' \n'
}

given_tokens=$(cat)
take_lock
state=$(unit_state "$unit")

# A run that races with this one has got further. What it has set up must stay as it is.
if [ "$state" = active ] || { [ "$entry_line" = 'cluster-init: true' ] && [ -s "$data/server/tls/server-ca.crt" ]; }; then
    for file; do rm -f "${file#*:}.pvepipe-${file%%:*}"; done
    exit 0
fi

# The tokens come first, since they also say that what follows is ours.
if [ -n "$given_tokens" ]; then
    printf '%s\n' "$given_tokens" | write_file "$tokens"
elif [ ! -s "$tokens" ]; then
    printf 'token: "%s"\nagent-token: "%s"\n' "$(random_token)" "$(random_token)" | write_file "$tokens"
fi
[ -z "$entry_line" ] || printf '%s\n' "$entry_line" | write_file "$entry"
if [ "$state" = activating ] && would_change "$@"; then
    : >"$restart_due"
fi
put_in_place "$@"
systemctl --quiet enable "$unit"
systemctl start --no-block "$unit"
