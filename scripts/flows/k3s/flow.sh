# shellcheck shell=bash disable=SC2034,SC2154

owns_stack=1

# shellcheck source=/dev/null
. "$flows/_k3s/flow.sh"
