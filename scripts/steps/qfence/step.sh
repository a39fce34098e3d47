# shellcheck shell=bash
# What the qfence steps share. Each reads all its records, works on their guests, and then passes the records on.
set -o pipefail
# A trace would show the keys.
set +x

step=${0##*/}
parts=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source-path=SCRIPTDIR source=../ssh.sh
. "$parts/../ssh.sh"

quiet='' input='' code=step_failed voters=() operands=()
# The NAME.guest.sh files that the guest gets.
guest_parts=("$step")
# Any quieter, and ssh would not say that it found no key exchange.
ssh_options=(-T -oLogLevel=INFO)

# say SUBJECT TEXT. A guest's words must not drive the terminal.
say() {
    printf '%s\n' "$2" | LC_ALL=C tr -d '\000-\010\013-\037' | while IFS= read -r line; do
        printf '%s: %s%s\n' "$step" "${1:+$1: }" "$line"
    done >&2
}

info() {
    [[ $quiet ]] || say "$@"
}

# fail SUBJECT CAUSE REMEDY [STATUS]: every record is marked, so that the next step of a pipeline fails too.
fail() {
    say "$1" "error: $2"
    say "$1" "hint: $3"
    printf '%s' "$input" | jq -c --arg tool "$step" --arg code "$code" --arg message "${1:+$1: }$2" --arg hint "$3" \
        '.status.error = {$tool, $code, $message, $hint}'
    exit "${4:-1}"
}

# As fail, where the cause lies with a guest and not with this machine or the arguments.
fail_in_guest() {
    code=guest_failed
    fail "$@"
}

# parse_arguments FEWEST MOST ARGUMENT...: sets $operands. The step defines $usage.
# shellcheck disable=SC2154
parse_arguments() {
    local fewest=$1 most=$2
    shift 2
    while (($#)); do
        case $1 in
        -h | -help | --help) printf '%s\n' "$usage" && exit ;;
        -q | --quiet) quiet=1 ;;
        -v | --verbose) ;;
        --) operands+=("${@:2}") && break ;;
        -?*) fail '' "there is no option $1" "pvepipe $step --help" 2 ;;
        *) operands+=("$1") ;;
        esac
        shift
    done
    if ((${#operands[@]} < fewest || ${#operands[@]} > most)) || [[ -t 0 ]]; then
        printf '%s\n' "$usage" >&2
        exit 2
    fi
}

# read_voters JQ_CONDITION: sets $voters to the records whose cloud_init.qfence meets it.
read_voters() {
    local record kind
    input=$(jq -c --arg step "$step" 'if type == "array" then .[] else . end
        | if .status.error.tool == $step then del(.status.error) else . end') ||
        { input='' && fail stdin "these are no records" "pvepipe $step --help" 2; }
    kind=$(pass_on | jq -sr 'if any(.status.error) then "failed"
        elif . == [] or any(.status.dry_run) then "idle"
        elif any(.cloud_init.qfence) then "voters"
        else "others" end')
    if [[ $kind == failed ]]; then pass_on && exit 1; fi
    if [[ $kind == idle ]]; then pass_on && exit 0; fi
    [[ $kind == voters ]] ||
        fail stdin "no record has a cloud_init.qfence" "use the flow's verb, as in: pvepipe qfence $step" 2
    while IFS= read -r record; do
        voters+=("$record")
    done < <(printf '%s' "$input" | jq -c "select(.cloud_init.qfence | values | $1)")
}

pass_on() {
    [[ ! $input ]] || printf '%s\n' "$input"
}

# field RECORD JQ_PATH
field() {
    printf '%s' "$1" | jq -r "$2"
}

# Secrets that are recorded today could be read once a classical key exchange falls, so there is no fallback to one.
require_post_quantum() {
    local known
    known=$(ssh -Q kex | grep -xF -e mlkem768x25519-sha256 -e sntrup761x25519-sha512@openssh.com | sort | paste -sd, -)
    [[ $known ]] || fail '' "this machine's ssh has no post-quantum key exchange" "install OpenSSH 8.5 or later"
    ssh_options+=("-oKexAlgorithms=$known")
}

# try_on_guest RECORD FUNCTION [ARGUMENT...]: runs a function of STEP.guest.sh as root, and passes stdin on.
# What the guest and ssh said is left in $answer.
try_on_guest() {
    local record=$1 script command part files=("$parts/guest.sh")
    shift
    for part in "${guest_parts[@]}"; do files+=("$parts/$part.guest.sh"); done
    script=$(cat "${files[@]}") || return
    command=$(printf '%s' "$record" | jq -r --arg script "$script" '(.cloud_init.qfence.id | tostring) as $id
        | ["bash", "-c", $script + "\n\"$@\"", "pvepipe", $id] + $ARGS.positional | @sh' --args "$@") || return
    answer=$(guest_ssh "$record" "${ssh_options[@]}" "\$([ \$(id -u) = 0 ] || echo sudo -n) $command" 2>&1)
}

# As try_on_guest, but a failure ends the step.
on_guest() {
    local status name
    try_on_guest "$@" && return
    status=$? name=$(field "$1" .name)
    case $status:$answer in
    255:*'no matching key exchange'*)
        fail_in_guest "$name" "its SSH server offers no post-quantum key exchange, so nothing was sent" \
            "allow mlkem768x25519-sha256 or sntrup761x25519-sha512@openssh.com in its sshd_config"
        ;;
    255:*) fail_in_guest "$name" "${answer:-ssh failed}" "check that it runs, and your SSH key, login_user and ssh_endpoints" ;;
    *$'\nhint: '*) fail_in_guest "$name" "${answer%$'\nhint: '*}" "${answer##*$'\nhint: '}" ;;
    *) fail_in_guest "$name" "${answer:-the guest ended with status $status}" "mend that, then run this again" ;;
    esac
}

# The guest's last line: ssh and login scripts may have spoken before it.
last_line() {
    printf '%s\n' "${answer##*$'\n'}"
}
