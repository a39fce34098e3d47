#!/bin/sh
# Runs in the guest, as the login user. Prints `pvepipe-KEY: VALUE` lines.

as_root() {
    if sudo -n true 2>/dev/null; then sudo -n "$@"; else "$@"; fi
}

# Cheaper than asking cloud-init, whose older releases also say "error" while they are still at work.
busy() {
    [ -e /run/cloud-init/status.json ] && [ ! -e /run/cloud-init/result.json ] &&
        ! systemctl --quiet is-failed cloud-final.service 2>/dev/null
}

state() {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        busy || break
        sleep 2
    done
    if busy; then
        echo running
    elif command -v cloud-init >/dev/null; then
        # Some releases answer only root.
        as_root cloud-init status 2>/dev/null | sed -n 's/^status: //p' | grep . ||
            if grep -qsF '"errors": []' /run/cloud-init/result.json; then echo "done"; else echo error; fi
    else
        echo disabled
    fi
}

report() {
    echo "pvepipe-state: $(state)"
    [ ! -e /var/lib/pvepipe/first-boot-unfinished ] || echo "pvepipe-unfinished: yes"
    # Unless ds-identify keeps it off, cloud-init would take a boot without the seed for a new machine's.
    as_root grep -qs 'policy loaded:.* notfound=disabled' /run/cloud-init/ds-identify.log || echo "pvepipe-needs-seed: yes"
    ip -4 -o address show dynamic 2>/dev/null | sed -n 's|.* inet \([0-9.]*\)/.*|pvepipe-lease: \1|p'
    sed -n "s/^ *\"('\([a-z0-9_-]*\)'.*/pvepipe-module: \1/p" /run/cloud-init/result.json 2>/dev/null
    log=$(as_root tail -n 5000 /var/log/cloud-init-output.log 2>&1 | cut -c 1-400)
    printf '%s\n' "$log" | sed -n 's/^pvepipe: error: /pvepipe-cause: /p' | tail -n 5
    # The network's tables and ssh-keygen's chatter, which can come last, would crowd out what matters.
    chatter='^(ci-info:|[|+].*[|+]$|Generating public/private|Your (identification|public key) has|The key|SHA256:)'
    printf '%s\n' "$log" | grep -Ev "$chatter" | tail -n 30 | sed 's/^/pvepipe-log: /'
}

# This script is the shell's stdin, which no command may eat.
report </dev/null
