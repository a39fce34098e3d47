# shellcheck shell=bash
# How to reach a record's guest. Source this file; RECORD is one record, as JSON.
#
# A host key is learnt on first use and checked ever after. It is filed under the VM's root disk (`status.instance`)
# rather than its address, so a replaced VM starts afresh, while another key on the same disk is refused.

guest_ssh_options=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)/ssh-options

# guest_ssh RECORD [SSH_OPTION...] COMMAND: runs COMMAND, one string for the guest's shell, and passes stdin on.
# As with ssh, status 255 means that the guest was not reached.
guest_ssh() {
    local record=$1 lines word words=()
    shift
    lines=$(guest_ssh_arguments "$record") || return 255
    while IFS= read -r word; do words+=("$word"); done <<<"$lines"
    # shellcheck disable=SC2029 # The command is meant for the guest's shell.
    ssh "${@:1:$#-1}" "${words[@]}" "${!#}"
}

# guest_login RECORD [WORD...]: the same for a person, whom ssh may ask for a passphrase. Without a WORD, a shell.
guest_login() {
    local lines word words=()
    lines=$(guest_ssh_arguments "$1") || return 255
    shift
    while IFS= read -r word; do words+=("$word"); done <<<"$lines"
    # shellcheck disable=SC2029 # The command is meant for the guest's shell.
    ssh -oBatchMode=no "${words[@]}" "$@"
}

# guest_ssh_arguments RECORD: ssh's options and destination, one a line.
guest_ssh_arguments() {
    cat "$guest_ssh_options" || return
    jq -r '
        def endpoint:
            capture("^\\[(?<host>.*)\\](:(?<port>[0-9]+))?$") // capture("^(?<host>[^:]*):(?<port>[0-9]+)$") // {host: .};
        (.ssh_endpoint // first(.nics[]? | .address, .address6 | strings | select(contains("/")) | split("/")[0])
            // .status.address // ("\(.name): has no static address: give it one, or an ssh_endpoint\n" | halt_error(1))
            | endpoint) as $to
        | (select(.status.instance) | "-oHostKeyAlias=\(.status.first_name // .name | ascii_downcase).\(.status.instance).pvepipe"),
            (.cloud_init.user // .status.user // empty | "-l\(.)"),
            "-p\($to.port // 22)",
            "--", $to.host' <<<"$1"
}
