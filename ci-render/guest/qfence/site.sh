#!/bin/bash
# The first boot of a qfence site. It is safe to run again.
# shellcheck disable=SC2154 source-path=SCRIPTDIR source=voter.sh
source "$(dirname "$(readlink -f "$0")")/voter.sh"

# The console comes first, since the orchestrator serves it.
build() {
    build_console
    build_program
}

launch() {
    if [[ -f $keyring ]]; then
        start_service
    else
        say "$service waits for $keyring: 'pvepipe FLOW keyring' brings it"
    fi
}

first_boot
