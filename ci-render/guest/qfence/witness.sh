#!/bin/bash
# The first boot of the qfence witness. It is safe to run again.
# shellcheck source-path=SCRIPTDIR source=voter.sh
source "$(dirname "$(readlink -f "$0")")/voter.sh"

build() { build_program; }

launch() { start_service; }

first_boot
