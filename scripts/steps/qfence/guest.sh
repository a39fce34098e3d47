# shellcheck shell=bash disable=SC2154 # The settings are the guest's.
# Runs on a guest, as root, ahead of a STEP.guest.sh. $1 is the id of the voter that the guest should be.
set -euo pipefail
umask 077
expected=$1
shift
first_boot=/usr/local/lib/pvepipe/qfence

refuse() {
    printf '%s\nhint: %s\n' "$1" "$2"
    exit 1
}

# A VM that was adopted has no settings.
if [[ -f $first_boot/settings ]]; then
    # shellcheck source=/dev/null
    . "$first_boot/settings"
    [[ $id == "$expected" ]] || refuse "the VM that answers is the voter $id" "correct its address or ssh_endpoints"
fi

need_settings() {
    [[ ${id-} ]] || refuse "pvepipe did not set qfence up on this VM" "wait for its first boot, or replace it"
}

need_service() {
    systemctl cat "$service.service" >/dev/null 2>&1 || refuse "$service is not installed yet" \
        "wait for its first boot (apply -wait), or run the source verb; see /var/log/qfence-first-boot.log"
}

# answers HOST PORT
answers() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    timeout 10 bash -c ': <>"/dev/tcp/$1/$2"' _ "${1//[][]/}" "$2" 2>/dev/null
}

# stay_up start|restart
stay_up() {
    systemctl reset-failed "$service" 2>/dev/null || true
    if ! { systemctl "$1" "$service" && sleep 3 && systemctl is-active --quiet "$service"; }; then
        refuse "$service does not stay up" "read 'journalctl -u $service' on the VM"
    fi
}
