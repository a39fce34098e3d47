# shellcheck shell=bash disable=SC2016,SC2154 # `run` sets the variables. What is in single quotes is for another shell.
# The checks of k3s itself. It is the stand-in of tests/k3s, but ssh, sudo, dash and systemd are real.
# Each call to the guest is slow under emulation, so the checks that CI runs ask for several things at once.

version=v1.34.2+k3s1 next_version=v1.34.3+k3s1
tokens=/etc/rancher/k3s/config.yaml.d/51-pvepipe-tokens.yaml
with_k3s=(-var "k3s_version=$version" -var "k3s_source=$rig_dir/releases" -var k3s_timeout=300)

# make_release VERSION: with the image's own Python, so that the guest need not compile the stand-in at every call.
make_release() {
    local libraries=$rig_root/usr/lib/x86_64-linux-gnu
    "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$rig_root/usr/bin/python3" -ISB \
        "$rig_top/tests/k3s/make-release" releases "$1"
}
make_release $version

# What the last run did to k3s, and what it found.
outcome() {
    jq -r '.status | [(.changes[]? | select(.setting == "k3s").action), .k3s.membership, .k3s.version] | join(" ")' records
}

# A cluster that was founded again would have another CA, or another name in etcd.
cluster_identity() {
    guest "sudo sh -c 'sha256sum $etcd/../tls/server-ca.crt $tokens && cat $etcd/etcd/name'"
}

k3s_is_active() {
    guest 'systemctl --quiet is-active k3s'
}

# k3s_verb VERB [OPTION...]: a fresh simulator has no VM, so `apply` must make it and mark it first.
k3s_verb() {
    local options=${with_k3s[*]@Q}
    pve-sim -- bash -c "pvepipe k3s apply $options >/dev/null && pvepipe k3s $1 $options \"\$@\"" "$@" \
        >verb.records 2>verb.log || rig_fail "$1: $(cat verb.log)"
}

check_installation() {
    rig_is "apply founded a cluster" "found voter $version" "$(outcome)"
    rig_is "the unit, the database's disk, and the tokens' file" "active enabled k3s-etcd 600 root" \
        "$(guest "sudo sh -c 'systemctl show -P ActiveState -P UnitFileState k3s
            findmnt -no LABEL -T $etcd/etcd/member/wal; stat -c %a\ %U $tokens'" | xargs)"
    rig_is "the kubeconfig is private, and names the server" "600 https://192.168.1.50:6443" \
        "$(stat -c %a k3s-dev.kubeconfig) $(grep -o 'https://[0-9.:]*' k3s-dev.kubeconfig)"
    founded=$(cluster_identity)
}

# The simulator is a fresh one, whose mark has no hash. To `apply`, that is a run that was cut short.
check_after_the_reboot() {
    local before kubeconfig
    # Its first try may fail, since this image reaches network-online.target before it has its address.
    rig_until 300 "k3s to come back by itself" k3s_is_active
    rig_say "ok: k3s came back by itself"
    before=$(guest 'systemctl show -P InvocationID k3s')
    kubeconfig=$(grep certificate-authority-data k3s-dev.kubeconfig)
    rig_apply k3s "${with_k3s[@]}"
    rig_is "apply finds a member, and leaves it alone" "voter $version" "$(outcome)"
    rig_is "k3s was not restarted" "$before" "$(guest 'systemctl show -P InvocationID k3s')"
    rig_is "it is the same cluster" "$founded $kubeconfig" \
        "$(cluster_identity) $(grep certificate-authority-data k3s-dev.kubeconfig)"
}

# The search is made here, since a token in the guest's command line would itself be logged.
check_journal() {
    guest "sudo sh -c 'cat $tokens >&2; journalctl --output export'" >journal 2>tokens.yaml
    grep -oE '[0-9a-f]{64}"' tokens.yaml | tr -d '"' >passwords || true
    rig_is "there are two tokens to search for" 2 "$(sort -u passwords | wc -l)"
    grep -qa '^MESSAGE=.*debian : .*cluster-init: true' journal || rig_fail "the journal lacks sudo's line for the install"
    # sudo breaks a long line, which leaves at least one half of a token whole.
    rig_is "no token is in the journal, which has sudo's command lines" 0 "$(grep -caFf <(fold -w 32 passwords) journal)"
}

check_backup() {
    k3s_verb backup
    rig_is "a backup is private" 600 "$(stat -c %a k3s-dev.backups/*.tar.gz)"
    rig_has "it has a snapshot" '"datastore": "etcd"' "$(tar -xzOf k3s-dev.backups/*.tar.gz snapshot)"
    rig_is "and both tokens" 2 "$(tar -xzOf k3s-dev.backups/*.tar.gz tokens.yaml | grep -cFf passwords)"
}

check_upgrade() {
    make_release $next_version
    k3s_verb upgrade -auto-approve -var k3s_version=$next_version
    rig_has "upgrade warns about a lone server" "the API will be away" "$(cat verb.log)"
    rig_is "the node runs the next version" "voter $next_version" \
        "$(jq -r '.status.k3s | "\(.membership) \(.version)"' verb.records)"
    rig_has "which is the installed one" $next_version "$(guest 'k3s --version')"
    rig_is "in the same cluster" "$founded" "$(cluster_identity)"
}

check_unit() {
    # k3s writes this file early in each start.
    local last_start='sudo stat -c %y /var/lib/rancher/k3s/server/token' before
    rig_is "systemd finds no fault in the unit" 0 "$(guest 'sudo systemd-analyze verify k3s.service 2>&1; echo $?')"
    before=$(guest "$last_start")
    guest "sudo systemctl stop k3s && sudo umount $etcd"
    rig_has "without the etcd disk, the unit fails" "control process exited" "$(guest 'sudo timeout 120 systemctl start k3s 2>&1')"
    rig_has "and says why" "$etcd is not a mountpoint" "$(guest 'sudo journalctl --boot --unit k3s')"
    rig_is "before k3s has run" "$before" "$(guest "$last_start")"
    guest "sudo mount $etcd"
    rig_until 300 "k3s to start once its disk is back" k3s_is_active
    [ "$before" != "$(guest "$last_start")" ] || rig_fail "a start of k3s leaves no trace in its token's file"
    rig_is "with the disk, it starts by itself, as the same cluster" "$founded" "$(cluster_identity)"
}
