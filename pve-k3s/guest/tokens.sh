# shellcheck shell=sh disable=SC2154
# tokens: prints a server's token, and then the one for agents.
printf '%s\n' "$(cat "$data/server/token")" "$(cat "$data/server/agent-token")"
