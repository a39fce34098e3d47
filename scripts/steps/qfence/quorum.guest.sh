# shellcheck shell=bash disable=SC2154 # The settings are the guest's.

# links OWN_ADDRESS OTHER_ADDRESS...: the raft connections between this voter and the others, in either direction.
links() {
    local own=$1 other
    shift
    for other; do
        ss -Htn state established "( dst $other or ( sport = :${own##*:} and dst ${other%:*} ) )"
    done | awk '{print $3, $4}' | sort
}

# check site|witness PEERS EXCUSED_ID
check() {
    local peers peer own others=() address host reached=1 before
    # An adopted VM has no settings to name its service.
    [[ ${service-} ]] || service=qfence-${1/site/orchestrator}
    systemctl is-active --quiet "$service" ||
        refuse "$service is not running" "a site needs the keyring; else read 'journalctl -u $service' on the VM"
    IFS=, read -ra peers <<<"$2"
    for peer in "${peers[@]}"; do
        address=${peer#*=} host=${address%:*}
        if [[ ${peer%%=*} == "$expected" ]]; then own=$address && continue; fi
        others+=("$address")
        [[ ${peer%%=*} != "$3" ]] || continue
        answers "$host" "${address##*:}" ||
            refuse "it cannot reach the voter $peer" "bring that voter back first; to replace it, name it as VOTER"
        reached=$((reached + 1))
    done
    ((reached > ${#peers[@]} / 2)) ||
        refuse "$reached of ${#peers[@]} voters are no quorum" "a cluster needs three voters to spare one"
    # A leader's heartbeats keep their connections, and voters that disagree on TLS drop theirs at once.
    before=$(links "$own" "${others[@]}")
    sleep 3
    [[ $(comm -12 <(echo "$before") <(links "$own" "${others[@]}")) ]] ||
        refuse "it holds no lasting raft connection" "do the voters agree on TLS? See 'journalctl -u $service'"
    echo "takes part in raft, and reaches $reached of ${#peers[@]} voters"
}
