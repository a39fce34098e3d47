# Turns a VM's Proxmox config into files and QEMU's arguments.

def properties: [split(",")[] | capture("^(?<key>[^=]+)=(?<value>.*)$")] | from_entries;

def drives:
    to_entries[]
    | (.key | capture("^(?<bus>ide|scsi|virtio)(?<index>[0-9]+)$")) + (.value | tostring | properties)
        + {slot: .key, volid: (.value | tostring | split(",")[0])}
    | .index |= tonumber
    | select(.volid != "none");

def boot_slot: (.boot // "" | capture("order=(?<slot>[a-z0-9]+)").slot) // .bootdisk;

# From pve-sim's snapshot, one line a drive: SLOT iso PATH, SLOT cloudinit, or SLOT root|blank BYTES.
def media($name):
    (.vms[] | select(.config.name == $name)) as $vm
    | ($vm.config | drives) as $drive
    | first(.files[], .volumes[] | select(.volid == $drive.volid and (.node // $vm.node) == $vm.node))
    | if .content == "cloud_init" then "\($drive.slot) cloudinit"
      elif $drive.media == "cdrom" then "\($drive.slot) iso \(.node // "shared")/\(.storage)/\(.volid | split(":")[1])"
      elif $drive.slot == ($vm.config | boot_slot) then "\($drive.slot) root \(.size)"
      else "\($drive.slot) blank \(.size)" end;

def device:
    (if .media == "cdrom" then "cd" else "hd" end) as $kind
    | if .bus == "virtio" then "virtio-blk-pci"
      elif .bus == "scsi" then "scsi-\($kind),bus=scsi.0,scsi-id=0,lun=\(.index),device_id=drive-\(.slot)"
      else "ide-\($kind),bus=ide.\(.index / 2 | floor),unit=\(.index % 2)" end;

# One processor: emulated ones spin while they wait for each other.
def qemu_arguments:
    boot_slot as $boot
    | "-smp", 1, "-m", ([(.memory // 1024 | tonumber), 4096] | min),
        "-device", "virtio-scsi-pci,id=scsi",
        (drives
            | "-drive", "if=none,id=\(.slot)," + if .media == "cdrom" then "file=\(.slot).iso,format=raw,media=cdrom"
                else "file=\(.slot).qcow2,format=qcow2,cache=unsafe,discard=unmap,detect-zeroes=unmap" end,
                "-device", "\(device),drive=\(.slot)" + (if .serial then ",serial=\(.serial)" else "" end)
                    + (if .slot == $boot then ",bootindex=1" else "" end)),
        (to_entries[] | select(.key | test("^net[0-9]+$"))
            | "-netdev", "tap,id=\(.key),script=./ifup,downscript=no",
                "-device", "virtio-net-pci,romfile=,netdev=\(.key),mac=\(.value | properties.virtio)");
