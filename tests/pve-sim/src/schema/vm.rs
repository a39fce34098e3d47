//! A VM's options.

use super::Rule::{self, *};
use super::Table;
use super::formats::*;

pub(crate) const NIC_MODELS: &str = "e1000|e1000-82540em|e1000-82544gc|e1000-82545em|e1000e|i82551|i82557b|i82559er|ne2k_isa|ne2k_pci|pcnet|rtl8139|virtio|vmxnet3";
pub(crate) const DISK_SLOT: Rule = Pattern(r"ide[0-3]|sata[0-5]|scsi([12]?\d|30)|virtio(\d|1[0-5])|efidisk0|tpmstate0");
pub(crate) const DISK_OR_UNUSED_SLOT: Rule =
    Pattern(r"ide[0-3]|sata[0-5]|scsi([12]?\d|30)|virtio(\d|1[0-5])|efidisk0|tpmstate0|unused\d{1,3}");

const AMOUNT: Rule = Number(0.0, f64::MAX);
const RANGES: Rule = Pattern(r"\d+(-\d+)?(;\d+(-\d+)?)*");

#[rustfmt::skip]
const VOLUME_LINE: Table = &[
    ("file*!", Format("volume ID", |text| is_volume(text) || text.starts_with('/') || super::matches(r"none|cdrom|\d+(\.\d+)?", text))),
    ("import-from", Format("volume ID", |text| is_volume(text) || text.starts_with('/'))),
    ("size", Pattern(r"\d+(\.\d+)?[KMGT]?")),
];

const FORMAT: Table = &[("format", OneOf("raw|qcow|qed|qcow2|vmdk|cloop"))];

#[rustfmt::skip]
const DRIVE: Table = &[
    ("backup detect_zeroes replicate shared snapshot", Flag),
    ("aio", OneOf("native|threads|io_uring")),
    ("cache", OneOf("none|writethrough|writeback|unsafe|directsync")),
    ("discard", OneOf("ignore|on")),
    ("media", OneOf("cdrom|disk")),
    ("rerror", OneOf("ignore|report|stop")),
    ("werror", OneOf("enospc|ignore|report|stop")),
    ("serial", Pattern(r"[\w%.!~*'()-]{0,60}")),
    ("bps bps_rd bps_wr iops iops_rd iops_wr iops_max iops_rd_max iops_wr_max cyls@8 heads@8 secs@8", COUNT),
    ("bps_max_length bps_rd_max_length bps_wr_max_length iops_max_length iops_rd_max_length iops_wr_max_length", POSITIVE),
    ("bps_rd_length bps_wr_length iops_rd_length iops_wr_length", POSITIVE),
    ("mbps mbps_rd mbps_wr mbps_max mbps_rd_max mbps_wr_max", AMOUNT),
    ("trans@8", OneOf("none|lba|auto")),
];

const NOT_VIRTIO: Table = &[("ssd", Flag), ("wwn", Pattern("0x[0-9a-fA-F]{16}"))];

#[rustfmt::skip]
const SCSI: Table = &[
    ("iothread ro scsiblock", Flag),
    ("queues", Int(2, i64::MAX)),
    ("product", Pattern(r"[\w\s-]{0,16}")),
    ("vendor", Pattern(r"[\w\s-]{0,8}")),
];

#[rustfmt::skip]
const NIC: Table = &[
    ("model*!", OneOf(NIC_MODELS)),
    ("macaddr", MAC),
    ("bridge", Pattern(r"[\w.-]+")),
    ("firewall link_down", Flag),
    ("mtu", Int(1, 65520)),
    ("queues", Int(0, 64)),
    ("rate", AMOUNT),
    ("tag", Int(1, 4094)),
    ("trunks", RANGES),
];

#[rustfmt::skip]
const CPU: Table = &[
    ("cputype*", Any),
    ("flags", Pattern(r"[+-][\w.-]+(;[+-][\w.-]+)*")),
    ("hidden", Flag),
    ("hv-vendor-id", Pattern("[a-zA-Z0-9]{1,12}")),
    ("phys-bits", Pattern(r"host|\d\d?")),
    ("guest-phys-bits@9 level@9", COUNT),
];

#[rustfmt::skip]
pub(crate) const OPTIONS: Table = &[
    ("name", DNS_NAME),
    ("description", Text(8192)),
    ("tags", List(&TAG)),
    ("acpi allow-ksm@9 autostart ciupgrade freeze keephugepages kvm localtime numa onboot protection reboot tablet tdf template", Flag),
    ("cores smp sockets vcpus", POSITIVE),
    ("balloon migrate_speed", COUNT),
    ("args cipassword ciuser searchdomain amd-sev intel-tdx@9", Any),
    ("ide#4 cdrom", Properties(&[VOLUME_LINE, FORMAT, DRIVE, NOT_VIRTIO, &[("model", URL_ENCODED)]])),
    ("sata#6", Properties(&[VOLUME_LINE, FORMAT, DRIVE, NOT_VIRTIO])),
    ("scsi#31", Properties(&[VOLUME_LINE, FORMAT, DRIVE, NOT_VIRTIO, SCSI])),
    ("virtio#16", Properties(&[VOLUME_LINE, FORMAT, DRIVE, &[("iothread ro", Flag)]])),
    ("efidisk0", Properties(&[VOLUME_LINE, FORMAT, &[
        ("efitype", OneOf("2m|4m")), ("pre-enrolled-keys", Flag), ("ms-cert", OneOf("2011|2023|2023w|2023k"))]])),
    ("tpmstate0", Properties(&[VOLUME_LINE, &[("version", OneOf("v1.2|v2.0")), ("format@9", OneOf("raw|qcow2|vmdk"))]])),
    ("unused#256", Properties(&[&[("file*!", VOLUME)]])),
    ("net#32", Properties(&[NIC])),
    ("ipconfig#32", Properties(&[&[("ip", IPV4_CONFIG), ("gw", IPV4), ("ip6", IPV6_CONFIG), ("gw6", IPV6)]])),
    ("cicustom", Properties(&[&[("meta network user vendor", VOLUME)]])),
    ("citype", OneOf("configdrive2|nocloud|opennebula")),
    ("nameserver", List(&ADDRESS)),
    ("sshkeys", URL_ENCODED),
    ("cpu", Properties(&[CPU])),
    ("cpulimit", Number(0.0, 128.0)),
    ("cpuunits", Int(1, 262_144)),
    ("memory", Properties(&[&[("current*!", Int(16, i64::MAX))]])),
    ("shares", Int(0, 50_000)),
    ("affinity", Pattern(r"\d+(-\d+)?(,\d+(-\d+)?)*")),
    ("agent", Properties(&[&[
        ("enabled*! freeze-fs-on-backup freeze-fs@9 guest-fsfreeze@9 fstrim_cloned_disks", Flag), ("type", OneOf("virtio|isa"))]])),
    ("arch", OneOf("x86_64|aarch64")),
    ("audio0", Properties(&[&[("device!", OneOf("ich9-intel-hda|intel-hda|AC97")), ("driver", OneOf("spice|none"))]])),
    ("bios", OneOf("seabios|ovmf")),
    ("boot", Properties(&[&[
        ("legacy*", Pattern("[acdn]{1,4}")), ("order", List(&Pattern(r"(ide|sata|scsi|virtio|net|usb|hostpci)\d+")))]])),
    ("bootdisk", DISK_SLOT),
    ("hookscript", VOLUME),
    ("hostpci#16", Properties(&[&[
        ("host*", Pattern(r"[0-9a-fA-F:.;]+")), ("mapping", CONFIG_ID), ("pcie rombar x-vga legacy-igd", Flag),
        ("mdev romfile vendor-id device-id sub-vendor-id sub-device-id driver@9", Any)]])),
    ("hotplug", List(&OneOf("0|1|network|disk|cpu|memory|usb|cloudinit"))),
    ("hugepages", OneOf("any|2|1024")),
    ("ivshmem", Properties(&[&[("size!", POSITIVE), ("name", Pattern("[a-zA-Z0-9-]+"))]])),
    ("keyboard", OneOf("de|de-ch|da|en-gb|en-us|es|fi|fr|fr-be|fr-ca|fr-ch|hu|is|it|ja|lt|mk|nl|no|pl|pt|pt-br|sv|sl|tr")),
    ("lock", OneOf("backup|clone|create|migrate|rollback|snapshot|snapshot-delete|suspending|suspended")),
    ("machine", Properties(&[&[
        ("type*", Pattern(r"pc|q35|virt|(pc(-i440fx|-q35)?|virt)-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?")),
        ("viommu", OneOf("intel|virtio")), ("enable-s3 enable-s4", Flag), ("aw-bits@9", Number(32.0, 64.0))]])),
    ("migrate_downtime", AMOUNT),
    ("numa#8", Properties(&[&[("cpus! hostnodes", RANGES), ("memory", AMOUNT), ("policy", OneOf("preferred|bind|interleave"))]])),
    ("ostype", OneOf("other|wxp|w2k|w2k3|w2k8|wvista|win7|win8|win10|win11|l24|l26|solaris")),
    ("parallel#3", Pattern(r"/dev/(parport|usb/lp)\d+")),
    ("rng0", Properties(&[&[("source*!", OneOf("/dev/urandom|/dev/random|/dev/hwrng")), ("max_bytes period", COUNT)]])),
    ("scsihw", OneOf("lsi|lsi53c810|virtio-scsi-pci|virtio-scsi-single|megasas|pvscsi")),
    ("serial#4", Pattern("/dev/.+|socket")),
    ("smbios1", Properties(&[&[
        ("uuid", Pattern("[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}")), ("base64", Flag),
        ("family manufacturer product serial sku version", Pattern("[A-Za-z0-9+/]+={0,2}"))]])),
    ("spice_enhancements", Properties(&[&[("foldersharing", Flag), ("videostreaming", OneOf("off|all|filter"))]])),
    ("startdate", Pattern(r"now|\d{4}-\d\d?-\d\d?(T\d\d?:\d\d?:\d\d?)?")),
    ("startup", Properties(&[&[("order* up down", COUNT)]])),
    ("usb#14", Properties(&[&[("host*", Any), ("mapping", CONFIG_ID), ("usb3", Flag)]])),
    ("vga", Properties(&[&[
        ("type*", OneOf("cirrus|qxl|qxl2|qxl3|qxl4|none|serial0|serial1|serial2|serial3|std|virtio|virtio-gl|vmware")),
        ("memory", Int(4, 512)), ("clipboard", OneOf("vnc"))]])),
    ("virtiofs#10", Properties(&[&[
        ("dirid*!", CONFIG_ID), ("cache", OneOf("auto|always|metadata|never")), ("direct-io expose-acl expose-xattr", Flag)]])),
    ("vmgenid", Pattern("[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}|[01]")),
    ("vmstatestorage", STORAGE),
    ("watchdog", Properties(&[&[
        ("model*", OneOf("i6300esb|ib700")), ("action", OneOf("reset|shutdown|poweroff|pause|debug|none"))]])),
];
