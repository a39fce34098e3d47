# shellcheck shell=bash disable=SC2154 # rig.sh sets the rig_ variables.
# A VM is the folder $rig_dir/NAME: config.json as Proxmox has it, SLOT.qcow2 and SLOT.iso, and console.log.
# A test may change any of them while the VM is off.

# rig_define NAME [DUMP]: the VM as `pve-sim --dump` left it, with its very seed. Its boot disk holds the rig's image.
rig_define() {
    local vm=$rig_dir/$1 dump=${2:-$rig_dir/dump} slot kind source
    mkdir -p "$vm"
    jq -e --arg name "$1" '.vms[] | select(.config.name == $name) | .config' "$dump/snapshot.json" >"$vm/config.json"
    jq -r -L "$rig_here" --arg name "$1" 'include "vm"; media($name)' "$dump/snapshot.json" >"$vm/media"
    while read -r slot kind source; do
        case $kind in
        iso) cp "$dump/$source" "$vm/$slot.iso" ;;
        cloudinit) rig_cloud_init_drive "$vm" "$slot" ;;
        root) qemu-img create -q -f qcow2 -F qcow2 -b "$rig_image" "$vm/$slot.qcow2" "$source" ;;
        blank) qemu-img create -q -f qcow2 "$vm/$slot.qcow2" "$source" ;;
        esac
    done <"$vm/media"
}

# rig_cloud_init_drive FOLDER SLOT: fills Proxmox's own drive. The node's resolver is $rig_host, and its snippets are in
# $rig_dir/snippets. FOLDER/meta-data, if a test has put it there, is used as it is.
rig_cloud_init_drive() {
    local files=$1/drive file snippet
    from_config() { jq -r -L "$rig_here" --arg resolver "$rig_host" "include \"drive\"; $1" "$files/../config.json"; }
    mkdir -p "$files"
    from_config user_data >"$files/user-data"
    # shellcheck disable=SC2016 # The variable is jq's.
    from_config 'network_config($resolver)' >"$files/network-config"
    : >"$files/vendor-data"
    cat "$1/meta-data" >"$files/meta-data" 2>/dev/null || true
    while read -r file snippet; do cp "$rig_dir/snippets/$snippet" "$files/$file"; done < <(from_config snippets)
    [ -s "$files/meta-data" ] ||
        echo "instance-id: $(cat "$files"/{user-data,network-config} | sha1sum | cut -c1-40)" >"$files/meta-data"
    genisoimage -quiet -J -R -V cidata -o "$1/$2.iso" "$files"
}

# rig_edit NAME JQ_FILTER: changes the VM's config.
rig_edit() {
    jq "$2" "$rig_dir/$1/config.json" >"$rig_dir/$1/config.new"
    mv "$rig_dir/$1/config.new" "$rig_dir/$1/config.json"
}

# rig_boot NAME [QEMU_ARGUMENT...]: starts the VM, under emulation, and returns.
rig_boot() {
    local vm=$rig_dir/$1 hardware
    shift
    jq -r -L "$rig_here" 'include "vm"; qemu_arguments' "$vm/config.json" >"$vm/arguments"
    mapfile -t hardware <"$vm/arguments"
    printf '#!/bin/sh\nexec ip link set "%s" master rig0 up\n' "\$1" >"$vm/ifup"
    chmod +x "$vm/ifup"
    : >"$vm/console.log"
    (cd "$vm" && exec nice -n 15 qemu-system-x86_64 -accel tcg -cpu Westmere -nodefaults -display none \
        -serial file:console.log -device virtio-rng-pci "${hardware[@]}" "$@" </dev/null) &
    echo $! >"$vm/pid"
}

rig_is_off() {
    ! kill -0 "$(cat "$rig_dir/$1/pid")" 2>/dev/null
}

# rig_stop NAME: pulls the plug.
rig_stop() {
    rig_is_off "$1" || kill "$(cat "$rig_dir/$1/pid")"
    rig_until 120 "$1 to stop" rig_is_off "$1"
}

# rig_console_shows NAME TEXT
rig_console_shows() {
    grep -qaF -- "$2" "$rig_dir/$1/console.log"
}

# rig_shut_down NAME DESTINATION: cleanly, over SSH.
rig_shut_down() {
    ssh "$2" sudo poweroff || true
    rig_until 900 "$1 to shut down" rig_is_off "$1"
}
