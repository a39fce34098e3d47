# shellcheck shell=bash disable=SC2154

# shellcheck source=/dev/null
. "$flows/_k3s/flow.sh"

converge() {
  ((${#adopt[@]} + ${#allow[@]} == 0)) || die "-adopt and -allow are for the Proxmox flows"
  virt ensure --network="${var_network_name:-$var_stack}" --folder="$var_storage_folder" --accelerator="$var_accelerator" |
    virt start --first-boot-only
}

teardown() {
  virt destroy
}

# Prints a record for each --name=NAME that is a domain of the stack, so that -target reaches a node beyond node_count.
list_vms() {
  jq -cn --arg stack "$var_stack" '$ARGS.positional[] | {name: ., $stack}' --args "${@#--name=}" |
    save_dir='' virt destroy --dry-run | jq -c 'select(any(.status.changes[]?; .action == "destroy")) | {name, stack}'
}

virt() {
  need_tools virt-vm
  stage "$1" virt-vm "$@" ${var_libvirt_uri:+"--connect=$var_libvirt_uri"} "${common[@]}"
}
