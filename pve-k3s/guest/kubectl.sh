# shellcheck shell=sh
# kubectl ARGUMENT...: runs the server's own kubectl.
kubectl "$@"
