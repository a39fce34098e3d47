#!/bin/sh
# mount-disks.sh [SERIAL LABEL PATH OPTIONS]...: mounts each disk, now and at every boot.
# A disk is formatted only if it holds no signature of any kind.
set -u

fail() {
    echo "pvepipe: error: cannot mount $path: $*" >&2
    exit 1
}

probe() {
    blkid --probe --output value --match-tag "$1" "$2"
}

disks_with_serial() {
    lsblk --nodeps --noheadings --paths --output NAME | while read -r disk; do
        udevadm info --query=property --name="$disk" |
            grep -qFx -e "ID_SERIAL=$serial" -e "ID_SERIAL_SHORT=$serial" -e "ID_SCSI_SERIAL=$serial" && echo "$disk"
    done
}

find_disk() {
    for _ in 1 2 3 4 5; do
        udevadm settle
        found=$(disks_with_serial)
        [ -z "$found" ] || break
        sleep 2
    done
    [ -n "$found" ] || fail "no disk has the serial $serial"
    [ "$(echo "$found" | wc -l)" -eq 1 ] || fail "several disks have the serial $serial"
    echo "$found"
}

format_if_blank() {
    # An unreadable disk shows no signature either.
    dd if="$1" of=/dev/null bs=1M count=1 status=none || fail "$1 cannot be read"
    signatures=$(wipefs --no-act "$1") || fail "$1 cannot be examined"
    [ -n "$signatures" ] || mkfs.ext4 -q -L "$label" "$1" || fail "$1 cannot be formatted"
}

# The disk itself or a partition: the one with our label, or else the only one that holds a file system.
find_file_system() {
    found='' count=0
    for device in $(lsblk --list --noheadings --paths --output NAME,TYPE "$1" | sed -nE 's/ +(disk|part)$//p'); do
        [ "$(probe USAGE "$device")" = filesystem ] || continue
        found=$device count=$((count + 1))
        if [ "$(probe LABEL "$device")" = "$label" ]; then
            count=1
            break
        fi
    done
    [ "$count" -eq 1 ] ||
        fail "$1 (serial $serial) is not blank and holds $count file systems, so it was left as it is:" \
            "label the one to mount $label, or wipe the disk"
    echo "$found"
}

# Prints how fstab is to name the file system.
mount_disk() {
    disk=$(find_disk) || exit
    format_if_blank "$disk" >&2
    device=$(find_file_system "$disk") || exit
    mountpoint -q "$path" || mount -o "$options" "$device" "$path" >&2 || fail "mount refused $device"
    if [ "$(probe LABEL "$device")" = "$label" ]; then
        echo "LABEL=$label"
    else
        echo "UUID=$(probe UUID "$device")"
    fi
}

status=0
while [ $# -ge 4 ]; do
    serial=$1 label=$2 path=$3 options=$4
    shift 4
    mkdir -p "$path"
    if ! source=$(mount_disk); then
        # Nothing meant for this disk may land on the root disk, and later boots must miss it too.
        chattr +i "$path"
        source=LABEL=$label status=1
    fi
    findmnt --fstab --mountpoint "$path" >/dev/null ||
        printf '\n%s %s auto %s 0 2\n' "$source" "$path" "$options" >>/etc/fstab || status=1
done
exit "$status"
