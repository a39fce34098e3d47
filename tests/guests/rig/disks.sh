# shellcheck shell=bash disable=SC2154 # rig.sh sets the rig_ variables.
# Gives a VM's data disks a past.

# rig_fill NAME SLOT COMMAND...: runs COMMAND with a raw file as its last argument, and makes that the disk's contents.
rig_fill() {
    local disk=$rig_dir/$1/$2
    shift 2
    truncate -s "$(qemu-img info --output=json "$disk.qcow2" | jq '."virtual-size"')" "$disk.raw"
    "$@" "$disk.raw"
    qemu-img convert -O qcow2 "$disk.raw" "$disk.qcow2"
    rm "$disk.raw"
}

# rig_ext4 LABEL OFFSET_MIB FILE: a small file system that holds the file `kept`.
rig_ext4() {
    mkdir -p "$rig_dir/files"
    echo precious >"$rig_dir/files/kept"
    mke2fs -q -F -t ext4 -L "$1" -E "offset=$(($2 << 20))" -d "$rig_dir/files" "$3" 64M
}

# rig_partitions COUNT LABEL FILE: a GPT, with such a file system in each partition.
rig_partitions() {
    local index
    (echo 'label: gpt' && seq -f 'start=%gMiB, size=64MiB' 1 64 $(($1 * 64))) | sfdisk --quiet "$3"
    for index in $(seq 1 64 $(($1 * 64))); do rig_ext4 "$2" "$index" "$3"; done
}

# rig_digest NAME SLOT: changes when anything is written to the disk.
rig_digest() {
    sha256sum <"$rig_dir/$1/$2.qcow2"
}
