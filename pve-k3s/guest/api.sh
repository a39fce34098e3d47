# shellcheck shell=sh
# api: prints the Nodes as one line, and then the name of each secret of k3s's, one a line.
nodes=$(kubectl --request-timeout=30s get --raw /api/v1/nodes)
secrets=$(kubectl --request-timeout=30s get secrets -n kube-system -o name)
printf '%s' "$nodes" | tr -d '\n'
printf '\n%s\n' "$secrets"
