# shellcheck shell=sh
# log UNIT: prints the end of k3s's log. k3s may quote a token that it has refused.
journalctl -u "$1" -n 15 --no-pager -o cat | sed -E 's/K10[0-9a-f]+::[^ "]*|[0-9a-f]{64}/(withheld)/g' | cut -c 1-400
