# shellcheck shell=sh disable=SC2154
# repoint ENTRY: changes how the node would enter the cluster. k3s reads that at its next start.
take_lock
printf '%s\n' "$1" | write_file "$entry"
