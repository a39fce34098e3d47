# shellcheck shell=bash disable=SC2153,SC2154 # `run` sets the variables.
# What the steps of `make test-live` are written with. The records are in $work/records.

# is WHAT EXPECTED ACTUAL
is() {
  if [[ $2 != "$3" ]]; then
    grep -v ': api: GET' "$work/log" >&2 || true
    echo "FAILED: $1: expected '$2', got '$3'" >&2
    exit 1
  fi
  printf '%4ds ok: %s\n' "$SECONDS" "$1" >&2
}

skip() {
  printf '%4ds skipped: %s\n' "$SECONDS" "$1" >&2
}

# soon WHAT EXPECTED COMMAND...: like `is`, for what Proxmox does in its own time.
soon() {
  local deadline=$((SECONDS + 120))
  while [[ $("${@:3}") != "$2" ]] && ((SECONDS < deadline)); do sleep 0.5; done
  is "$1" "$2" "$("${@:3}")"
}

# flow FLOW VERB [OPTION...]: the records go to $work/out. The messages, with every call, are shown only on a failure.
flow() {
  pvepipe "$@" -v >"$work/out" 2>"$work/log" || { grep -v ': api: GET' "$work/log" >&2 && return 1; }
}

vms() {
  flow vms "$@" "$work/records" || return
  jq '.status.vmid // empty' "$work/out" >>"$work/vmids"
}

# exit_status ARGUMENT...: of `pvepipe vms`. The records stay in $work/out.
exit_status() {
  pvepipe vms "$@" -v >"$work/out" 2>"$work/log" && echo 0 || echo $?
}

# status_is WHAT 0|2
status_is() {
  is "$1" "$2" "$(exit_status status "$work/records")"
}

# How many writes the last flow sent. A login is none.
writes() {
  grep -E ': api: (POST|PUT|DELETE) ' "$work/log" | grep -vc /access/ticket || true
}

# edit KIND JQ_FILTER: changes that VM's record.
edit() {
  jq -c --arg name "$STACK-$1" "if .name == \$name then $2 else . end" "$work/records" >"$work/edited"
  mv "$work/edited" "$work/records"
}

# add GROUP: adds that group of records.jq to the records.
add() {
  records "$1" >>"$work/records"
}

# drop KIND: takes that VM's record out.
drop() {
  edit "$1" empty
}

# reported KIND JQ_FILTER: from the last flow's record of that VM.
reported() {
  jq -r --arg name "$STACK-$1" "select(.name == \$name) | $2" "$work/out"
}

path_of() {
  reported "$1" '"/nodes/\(.status.node)/qemu/\(.status.vmid)"'
}

# proxmox KIND CALL JQ_FILTER: from what Proxmox itself says of that VM.
proxmox() {
  pve-api GET "$(path_of "$1")/$2" | jq -r "$3"
}

# listed VMID JQ_FILTER: from that VM's row in the cluster's list, which is null if there is none.
listed() {
  pve-api GET /cluster/resources | jq -r --argjson vmid "$1" "map(select(.vmid == \$vmid))[0] | $2"
}

# has_volume NODE VOLUME: prints true or false.
has_volume() {
  pve-api GET "/nodes/$1/storage/${2%%:*}/content" | jq --arg volume "$2" 'any(.volid == $volume)'
}

other_vms() {
  pve-vm list --all | jq -cS 'del(.status)'
}

# The API paths of the files that have the stack's name, and of the volumes of the VMIDs in $work/vmids.
own_volumes() {
  local node storage
  for node in "$NODE" ${OTHER_NODE:+"$OTHER_NODE"}; do
    for storage in $(pve-api GET "/nodes/$node/storage" | jq -r '.[] | select(.active == 1).storage'); do
      pve-api GET "/nodes/$node/storage/$storage/content" |
        jq -r --arg path "/nodes/$node/storage/$storage/content" --slurpfile vmids "$work/vmids" '
          .[] | select((.volid | contains(env.STACK)) or (.content == "images" and (.vmid | tonumber | IN($vmids[]))))
          | "\($path)/\(.volid | @uri)"'
    done
  done
}

# A disk of 4 MiB whose whole system waits for the power button, and then switches the VM off.
write_image() {
  {
    printf '\xba\x02\x06\xb8\x00\x01\xef' # Enable the button's event, at ACPI's port 0x602.
    printf '\xfb\xf4'                     # Sleep until the next tick,
    printf '\xba\x00\x06\xed'             # read the events at 0x600,
    printf '\xf6\xc4\x01\x74\xf5'         # and sleep again unless the button was pressed.
    printf '\xba\x04\x06\xb8\x00\x20\xef' # Switch off, at 0x604.
    head -c 485 /dev/zero
    printf '\x55\xaa'
    head -c $(((4 << 20) - 512)) /dev/zero
  } >"$1"
}

# Just enough of an ISO to pass for one. It does not boot.
write_iso() {
  { head -c 32768 /dev/zero && printf '\x01CD001' && head -c 32762 /dev/zero; } >"$1"
}
