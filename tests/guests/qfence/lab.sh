# shellcheck shell=bash disable=SC2034,SC2154 # The tests use these variables, and rig.sh sets the rig_ ones.
# What both qfence tests start from: the rig, the mirrors, and the flow's variables in $rig_dir.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source-path=SCRIPTDIR source=../rig/rig.sh
. "$here/../rig/rig.sh"

unset "${!PROXMOX_VE_@}" "${!TF_VAR_@}" PVE_SIM_CA_FILE
mirrors=$rig_cache/qfence
hostile_ref=$(cat "$here/hostile-ref")
git_login=reader:the-git-password

# lab_enter MIRROR_HOST "$@"
lab_enter() {
    mirror=http://$1:8000
    shift
    rig_prepare git curl ca-certificates
    [ -n "${RIG_DIR:-}" ] || { mkdir -p "$mirrors" && flock "$mirrors" nice -n 15 "$here/build-mirrors" "$mirrors"; }
    rig_enter "$@"
    cd "$rig_dir" || exit
    rig_network 10.0.0.254/24
    # shellcheck disable=SC2119
    rig_serve
    python3 "$here/serve.py" "$mirrors/www" "$rig_host" 8000 "$git_login" 2>mirror.log &
    rig_until 120 "the mirrors" rig_listens 8000
    jq -n --arg mirror "$mirror" --arg ref "$hostile_ref" --rawfile key "$rig_key.pub" '{
        template_vm_id: 9000, sites: {dc1: "10.0.0.1/24", dc2: "10.0.0.2/24"}, witness_ip: "10.0.0.5/24",
        gateway: "10.0.0.254", placement: {dc1: "pve1", dc2: "pve2", witness: "pve3"}, raft_bootstrap: true,
        cores: 1, memory_mib: 2048, disk_gib: 8, ssh_authorized_keys: [$key],
        qfence_repo_url: "\($mirror)/git/qfence.git", qfence_repo_ref: $ref,
        site_env: {QFENCE_GREETING: " \($ref) \\ "},
        go_mirror: "\($mirror)/go/", go_proxy: "\($mirror)/proxy", node_mirror: "\($mirror)/node",
        npm_registry: "\($mirror)/npm"}' >terraform.tfvars.json
}

commit_of() {
    git --git-dir="$mirrors/www/git/qfence.git" rev-parse "$1^{commit}"
}

# A command that lists what a build could leave behind.
find_leftovers="find / -xdev -regextype egrep \
    -regex '.*/(go|node|npm|[.]npm|node_modules|go-build|go[.]mod|qfence-build|qfence[.]bundle)'"

# fails WHAT MESSAGE COMMAND...
fails() {
    local what=$1 message=$2 said
    shift 2
    if said=$("$@" 2>&1); then rig_fail "$what: it succeeded, saying: $said"; fi
    rig_has "$what" "$message" "$said"
}
