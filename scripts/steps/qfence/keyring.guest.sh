# shellcheck shell=bash
# These names are qfence's own, so they hold on an adopted VM too.
service=qfence-orchestrator
keyring=/etc/qfence-orchestrator/cluster.keys

inspect() {
    [[ ${voter-site} == site ]] || refuse "this VM is the witness" "correct the site's address or ssh_endpoints"
    need_service
    if [[ -e $keyring ]]; then sha256sum <"$keyring"; else echo none; fi
}

# Reads the keyring's digest, then the keyring in base64.
receive() {
    local digest outcome="had this keyring already"
    read -r digest
    new=$(mktemp "$keyring.XXXXXX")
    trap 'rm -f "$new"' EXIT
    base64 --decode --ignore-garbage >"$new"
    [[ $(sha256sum <"$new") == "$digest  -" ]] || refuse "the keyring arrived cut short" "run this again"
    chown qfence: "$new"
    sync "$new"
    # Unlike a rename, a link never overwrites.
    if ln "$new" "$keyring" 2>/dev/null; then outcome="has the keyring"; fi
    cmp -s "$new" "$keyring" || refuse "it was given a different keyring meanwhile" "find out which is the cluster's"
    chown qfence: "$keyring"
    chmod 0600 "$keyring"
    systemctl is-active --quiet "$service" || stay_up start
    echo "$outcome, and $service is running"
}
