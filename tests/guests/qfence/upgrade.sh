# shellcheck shell=bash disable=SC2154,SC2016 # `run` sets the variables, and the guests expand their own commands.
# The part of `run` that upgrades the three voters. They are on mutual TLS by then.

releases() {
    local id
    for id in dc1 dc2 witness; do status "$id" | jq -j '.release + " "'; done
}

# What an upgrade must leave alone. A raft store that was made anew would have another inode or birth.
belongings() {
    local id
    for id in dc1 dc2 witness; do
        on "$id" 'stat -c "%n %i %w" /var/lib/qfence-*/raft.db; find /etc/qfence-* -type f | sort | xargs sha256sum
            cat /proc/sys/kernel/random/boot_id'
    done
}

# Prints the voters that are down, a line five times a second, for an hour at most. A busy guest's kernel still answers.
watch_voters() {
    exec python3 -u - "${ip[@]}" <<'END'
import socket, sys, time
def is_down(address):
    with socket.socket() as probe:
        probe.settimeout(20)
        return probe.connect_ex((address, 8080)) != 0
end = time.monotonic() + 3600
while time.monotonic() < end:
    print(*filter(is_down, sys.argv[1:]))
    time.sleep(0.2)
END
}

# exits STATUS WHAT VERB...
exits() {
    local expected=$1 what=$2 status=0
    shift 2
    verb "$@" >said || status=$?
    [ "$status" = "$expected" ] || rig_fail "$what: status $status: $(grep -v '^{' said)"
    rig_say "ok: $what"
}

to_a_new_ref() {
    local before watcher entries
    before=$(belongings) entries=$(status witness | jq .log)
    exits 2 "status sees the new ref" qfence status -var qfence_repo_ref=v2
    (watch_voters >down) &
    watcher=$!
    verb qfence upgrade -var qfence_repo_ref=v2 -auto-approve | grep -v '^{' >&2
    kill "$watcher"
    elects "the upgraded voters have a leader" true dc1 dc2 witness
    rig_is "all three run the new release" "v2 v2 v2 " "$(releases)"
    rig_is "each was down in its turn, and never two" "${ip[dc1]} ${ip[dc2]} ${ip[witness]}" \
        "$(grep . down | uniq | paste -sd ' ')"
    rig_is "raft's store, the keyring and the certificates stayed, and no guest rebooted" "$before" "$(belongings)"
    rig_is "raft's log goes on" true "$(status witness | jq ".log > $entries")"
    rig_is "nothing of the build or the old program is left" qfence.commit "$(on dc1 "$find_leftovers; ls /var/lib/pvepipe")"
    exits 0 "status finds nothing" qfence status -var qfence_repo_ref=v2
    rig_has "no voter is due for replace" "Nothing to replace" "$(verb qfence replace -var qfence_repo_ref=v2)"
}

# goes_back REF MESSAGE: on the witness, which builds fastest.
goes_back() {
    exits 1 "a ref that $1 fails" qfence upgrade -var "qfence_repo_ref=$1" -target qfence-witness -auto-approve \
        -health-timeout 30
    rig_has "it says why" "$2" "$(cat said)"
    rig_has "and that it went back" "went back to $(commit_of v2)" "$(cat said)"
    elects "the witness is back" true dc1 dc2 witness
    rig_is "with the release that it had" "v2 v2 v2 " "$(releases)"
    exits 0 "which its mark knows" qfence status -var qfence_repo_ref=v2
}

upgrade() {
    to_a_new_ref
    goes_back crashes "qfence-witness does not stay up"
    goes_back hangs "is not healthy"
}
