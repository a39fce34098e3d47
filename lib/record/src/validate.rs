//! The rules that a record's types do not express. Whatever passes here is safe in a URL and a property string.

use std::collections::HashSet;
use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use crate::names::{self, Verdict};
use crate::options::{why_not_a_disk_option, why_not_a_key};
use crate::{
    Address, Bus, CloudInit, Delivery, Device, Disk, Image, Nic, Record, Template, ssh_keys, url, why_not_an_option,
};

const VMIDS: RangeInclusive<u32> = 100..=999_999_999;

/// Every problem, each as `field: cause`.
pub fn problems(record: &Record) -> Vec<String> {
    let mut check = Check::default();
    check.identity(record);
    check.origin(record);
    check.hardware(record);
    check.devices(record);
    check.disks(record);
    for (index, nic) in record.nics.iter().enumerate() {
        check.nic(&format!("nics[{index}]"), nic);
    }
    if let Some(cloud_init) = &record.cloud_init {
        check.cloud_init(record, cloud_init);
    }
    if let Some(k3s) = &record.k3s {
        check.refuse(record.static_address().is_none(), "k3s", "needs a card with a static address");
        check.problems.extend(crate::k3s::problems(k3s));
    }
    check.problems
}

/// A message goes into the record and into saved files, so it must not quote a secret.
fn shown(value: &str) -> String {
    if ssh_keys::is_private(value) {
        "a private key".into()
    } else if value.contains("://") && url::holds_credential(value) {
        "the URL".into()
    } else {
        format!("{value:?}")
    }
}

/// Whether this would be more than one value in a property string.
fn breaks_out(value: &str) -> bool {
    value.is_empty() || value.contains(|c: char| c == ',' || c.is_control())
}

#[derive(Default)]
struct Check {
    problems: Vec<String>,
}

impl Check {
    fn refuse(&mut self, wrong: bool, field: impl Display, cause: impl Display) {
        if wrong {
            self.problems.push(format!("{field}: {cause}"));
        }
    }

    fn name<'a>(
        &mut self,
        field: impl Display,
        values: impl IntoIterator<Item = &'a String>,
        rule: fn(&str) -> Verdict,
    ) {
        for value in values {
            if let Err(broken) = rule(value) {
                self.problems.push(format!("{field}: {} {broken}", shown(value)));
            }
        }
    }

    fn within(&mut self, field: impl Display, value: Option<impl Into<u32>>, range: RangeInclusive<u32>) {
        let outside = value.is_some_and(|value| !range.contains(&value.into()));
        self.refuse(outside, field, format_args!("must be from {} to {}", range.start(), range.end()));
    }

    fn identity(&mut self, record: &Record) {
        self.name("name", &record.name, names::dns_name);
        self.name("stack", &record.stack, names::stack);
        self.name("renamed_from", &record.renamed_from, names::dns_name);
        let is_own_name = record.renamed_from.is_some() && record.renamed_from == record.name;
        self.refuse(is_own_name, "renamed_from", "is the record's own name: give the VM's old one");
        self.name("node", record.nodes(), names::dns_name);
        self.refuse(record.node.is_some() && record.nodes().is_empty(), "node", "is an empty list: name a node");
        self.name("spread", &record.spread, names::stack);
        self.name("pool", &record.pool, names::pool);
        self.name("tags", &record.tags, names::tag);
        self.name("ssh_endpoint", &record.ssh_endpoint, |text| names::ssh_endpoint(text).map(drop));
        self.name("status.node", &record.status.node, names::dns_name);
        self.within("vmid", record.vmid, VMIDS);
        if let Some(range) = record.vmid_range {
            self.within("vmid_range.min", Some(range.min), VMIDS);
            self.within("vmid_range.max", Some(range.max), range.min..=*VMIDS.end());
        }
        if let Some(text) = &record.description {
            let long = text.len() > Record::MAX_DESCRIPTION_BYTES;
            self.refuse(long, "description", format_args!("is longer than {} bytes", Record::MAX_DESCRIPTION_BYTES));
            let marked = text.lines().any(|line| line.trim_start().starts_with("pvepipe:"));
            self.refuse(marked, "description", "a line that starts with `pvepipe:` would pass for the mark");
            self.refuse(text.contains('\0'), "description", "holds a NUL character");
        }
    }

    fn origin(&mut self, record: &Record) {
        match &record.template {
            Some(Template::Vmid(vmid)) => self.within("template", Some(*vmid), VMIDS),
            Some(Template::Name(name)) => self.name("template", [name], names::dns_name),
            None => self.refuse(record.clone.is_some(), "clone", "needs a `template`"),
        }
        self.name("clone.storage", record.clone.iter().flat_map(|clone| &clone.storage), names::identifier);
        let moved_link = record.is_linked_clone() && record.clone_storage().is_some();
        self.refuse(moved_link, "clone.linked", "a linked clone stays on its template's storage: leave out `storage`");
        self.refuse(
            record.template.is_some() && record.image.is_some(),
            "image",
            "give `template` or `image`, not both",
        );
        for image in record.image.iter().chain(record.cdrom.as_deref()) {
            self.image(image);
        }
        self.problems.extend(record.cdrom.iter().filter_map(crate::Cdrom::problem));
    }

    fn image(&mut self, image: &Image) {
        let at = image.field();
        self.refuse(image.url.is_some() == image.path.is_some(), at, "needs either `url` or `path`");
        if let Some(url) = &image.url {
            let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
            self.refuse(
                rest.is_none(),
                format_args!("{at}.url"),
                "must start with https:// or http://; a local file goes in `path`",
            );
            self.name(format_args!("{at}.url"), &image.url, crate::url::check_no_login);
            self.refuse(
                url.contains(char::is_whitespace),
                format_args!("{at}.url"),
                "holds white space: write a space as %20",
            );
        }
        self.name(format_args!("{at}.checksum"), &image.checksum, crate::url::check_no_login);
        let stem = image.stored_stem();
        let unusable = stem.is_empty() || stem.len() > 180 || stem.starts_with(['.', '-']) || stem.contains("..");
        self.refuse(unusable && !image.source().is_empty(), at, "has no usable file name: give `file_name`");
        self.name(format_args!("{at}.storage"), &image.storage, names::identifier);
    }

    fn hardware(&mut self, record: &Record) {
        self.within("cores", record.cores, 1..=8192);
        self.within("memory_mib", record.memory_mib, 16..=u32::MAX);
        self.name("boot_order", &record.boot_order, names::identifier);
        self.refuse(record.nics.len() > 32, "nics", "Proxmox allows 32 at most");
        let one_line = |text: &str| !text.is_empty() && !text.contains(char::is_control);
        self.refuse(!record.cpu.as_deref().is_none_or(one_line), "cpu", "must be one line of text");
        for (key, value) in record.options.iter() {
            let cause = why_not_an_option(key);
            self.refuse(cause.is_some(), format_args!("options.{key}"), cause.unwrap_or_default());
            self.refuse(!one_line(&value.to_string()), format_args!("options.{key}"), "must be one line of text");
        }
    }

    fn devices(&mut self, record: &Record) {
        for (field, devices, most) in [("pci", &record.pci, 16), ("usb", &record.usb, 14)] {
            self.refuse(devices.len() > most, field, format_args!("Proxmox allows {most} at most"));
            self.name(field, devices.iter().map(Device::mapping), names::identifier);
            for (key, value) in devices.iter().flat_map(Device::options) {
                let field = format!("{field}.options.{key}");
                let cause = why_not_a_key(key);
                self.refuse(cause.is_some(), &field, cause.unwrap_or_default());
                self.refuse(["host", "mapping"].contains(&key.as_str()), &field, "is what `mapping` says");
                self.refuse(breaks_out(&value.to_string()), &field, "must be one value, without a comma");
            }
        }
        for (key, _) in record.hardware_settings() {
            let is_given_twice = record.options.contains_key(&key);
            self.refuse(
                is_given_twice,
                format_args!("options.{key}"),
                "is set by `firmware`, `pci` or `usb` too: keep one",
            );
        }
        for item in record.absent.iter().filter(|item| record.asks_for(item)) {
            self.refuse(true, "absent", format_args!("names {item}, which the record also asks for: keep one"));
        }
    }

    fn disks(&mut self, record: &Record) {
        let mut seen = HashSet::new();
        for (index, disk) in record.disks.iter().enumerate() {
            let at = format!("disks[{index}]");
            self.disk(&at, disk);
            self.refuse(disk.from_image && record.image.is_none(), &at, "says `from_image`, but there is no `image`");
            let uniques = [
                Some(disk.interface.map_or("the place of the boot disk".into(), |slot| format!("interface {slot}"))),
                disk.from_image.then(|| "`from_image`".into()),
                disk.guest_serial().map(|serial| format!("the serial {serial}")),
                disk.label().map(|label| format!("the label {label}")),
                disk.mount.as_ref().map(|mount| format!("the path {}", mount.path.trim_end_matches('/'))),
            ];
            for unique in uniques.into_iter().flatten() {
                self.refuse(!seen.insert(unique.clone()), &at, format_args!("an earlier disk already has {unique}"));
            }
        }
    }

    fn disk(&mut self, at: &str, disk: &Disk) {
        self.name(format_args!("{at}.storage"), &disk.storage, names::identifier);
        self.name(format_args!("{at}.serial"), &disk.serial, names::serial);
        self.within(format_args!("{at}.size_gib"), disk.size_gib, 1..=1 << 20);
        let bus = disk.interface.map(|slot| slot.bus);
        self.refuse(disk.ssd == Some(true) && bus == Some(Bus::Virtio), at, "a virtio disk cannot be an `ssd`");
        let threadless = matches!(bus, Some(Bus::Ide | Bus::Sata));
        self.refuse(disk.iothread == Some(true) && threadless, at, "only virtio and SCSI disks have an `iothread`");
        for (key, value) in &disk.options {
            let field = format!("{at}.options.{key}");
            let cause = why_not_a_disk_option(key);
            self.refuse(cause.is_some(), &field, cause.unwrap_or_default());
            self.refuse(breaks_out(&value.to_string()), &field, "must be one value, without a comma");
        }
        let is_root = disk.from_image || disk.interface.is_none();
        self.refuse(is_root && disk.wipe_on_replace, at, "`wipe_on_replace` is for data disks: the root always goes");
        if let Some(mount) = &disk.mount {
            self.refuse(is_root, at, "`mount` is for data disks, which need an `interface`");
            self.name(format_args!("{at}.mount.label"), &mount.label, names::label);
            let breaks_fstab = |text: &str| text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\');
            let bad_path = !mount.path.starts_with('/') || mount.path.trim_matches('/').is_empty();
            let field = format!("{at}.mount.path");
            self.refuse(
                bad_path || breaks_fstab(&mount.path),
                field,
                "must be an absolute path below /, without spaces",
            );
            let bad_options = mount.options.as_deref().is_some_and(|text| text.is_empty() || breaks_fstab(text));
            self.refuse(bad_options, format_args!("{at}.mount.options"), "must be a list with commas and no spaces");
        }
    }

    fn nic(&mut self, at: &str, nic: &Nic) {
        self.name(format_args!("{at}.bridge"), &nic.bridge, names::identifier);
        self.name(format_args!("{at}.model"), &nic.model, names::identifier);
        self.name(format_args!("{at}.mac"), &nic.mac, names::mac);
        self.within(format_args!("{at}.vlan"), nic.vlan, 1..=4094);
        self.within(format_args!("{at}.mtu"), nic.guest_mtu(), 576..=65520);
        self.within(format_args!("{at}.queues"), nic.queues, 0..=64);
        self.problems.extend(nic.routing_problems(at));
        self.refuse(nic.address == Some(Address::Auto), at, "`auto` is for `address6`");
        let v4_as_v6 = matches!(nic.address6, Some(Address::Static(net)) if net.addr().is_ipv4());
        self.refuse(v4_as_v6, at, "`address6` holds an IPv4 address");
        let twice = nic.address.is_some_and(|address| address.is_static_v6()) && nic.address6.is_some();
        self.refuse(twice, at, "`address` and `address6` are both IPv6");
        self.gateway(&format!("{at}.gateway"), nic.address, nic.gateway);
        self.gateway(&format!("{at}.gateway6"), nic.address6, nic.gateway6);
    }

    fn gateway(&mut self, field: &str, address: Option<Address>, gateway: Option<IpAddr>) {
        match (address, gateway) {
            (_, None) => {}
            (Some(Address::Static(net)), Some(gateway)) => {
                self.refuse(net.addr().is_ipv4() != gateway.is_ipv4(), field, "is not of its address's family");
                self.refuse(net.addr() == gateway, field, "is the card's own address");
            }
            _ => self.refuse(true, field, "needs a static address beside it"),
        }
    }

    fn cloud_init(&mut self, record: &Record, cloud_init: &CloudInit) {
        self.name("cloud_init.user", &cloud_init.user, names::user);
        self.name("cloud_init.domain", &cloud_init.domain, names::dns_name);
        self.name("cloud_init.seed.storage", &cloud_init.seed.storage, names::identifier);
        for (index, cause) in cloud_init.ssh_keys.iter().map(|entry| ssh_keys::check(entry).err()).enumerate() {
            self.refuse(cause.is_some(), format_args!("cloud_init.ssh_keys[{index}]"), cause.unwrap_or_default());
        }
        let is_hash = |hash: &String| {
            hash.starts_with('$') && hash.matches('$').count() >= 3 && hash.chars().all(|c| c.is_ascii_graphic())
        };
        let plain = !cloud_init.password_hash.iter().all(is_hash);
        self.refuse(plain, "cloud_init.password_hash", "is no crypt hash: make one with `openssl passwd -6`");
        let long = cloud_init.user_data.as_ref().is_some_and(|text| text.len() > CloudInit::MAX_USER_DATA_BYTES);
        self.refuse(long, "cloud_init.user_data", "is larger than 256 KiB: let the guest download large files");
        if let (Some(Delivery::Native), Some(field)) = (cloud_init.delivery, record.beyond_native()) {
            self.refuse(true, "cloud_init.delivery", format_args!("`native` cannot deliver {field}: leave it out"));
        }
        if let Some(slot) = cloud_init.seed.interface {
            self.refuse(slot.bus == Bus::Virtio, "cloud_init.seed.interface", "virtio has no CD drives");
            let taken = record.disks.iter().any(|disk| disk.interface == Some(slot));
            self.refuse(taken, "cloud_init.seed.interface", format_args!("{slot} is one of the disks"));
        }
        if let Some(snippet) = &cloud_init.snippet {
            let unused = cloud_init.delivery != Some(Delivery::Snippet);
            self.refuse(unused, "cloud_init.snippet", r#"is only used with "delivery": "snippet""#);
            self.name("cloud_init.snippet.storage", &snippet.storage, names::identifier);
            let option_like = snippet.ssh.as_ref().is_some_and(|to| to.is_empty() || to.starts_with('-'));
            self.refuse(option_like, "cloud_init.snippet.ssh", "must be a destination, such as root@pve1");
        }
        self.problems.extend(verbatim_problems(record, cloud_init));
        self.problems.extend(cloud_init.qfence.iter().flat_map(|qfence| qfence.problems()));
    }
}

/// With `verbatim` there is no cloud-config of ours, so a field that needs one is refused. Each is `field: cause`.
fn verbatim_problems(record: &Record, cloud_init: &CloudInit) -> Vec<String> {
    if !cloud_init.verbatim {
        return Vec::new();
    }
    if cloud_init.user_data.as_deref().is_none_or(str::is_empty) {
        return vec!["cloud_init.verbatim: needs `user_data` or `user_data_file` beside it".into()];
    }
    let fields = [
        ("cloud_init.user", cloud_init.user.is_some()),
        ("cloud_init.ssh_keys", !cloud_init.ssh_keys.is_empty()),
        ("cloud_init.password_hash", cloud_init.password_hash.is_some()),
        ("cloud_init.upgrade", cloud_init.upgrade.is_some()),
        ("cloud_init.k3s_baseline", cloud_init.k3s_baseline),
        ("cloud_init.qfence", cloud_init.qfence.is_some()),
    ];
    let given = fields.into_iter().filter(|(_, is_given)| *is_given).map(|(field, _)| field.to_owned());
    let mounted = record.disks.iter().enumerate().filter(|(_, disk)| disk.mount.is_some());
    let mounts = mounted.map(|(index, _)| format!("disks[{index}].mount"));
    let cause = "would not reach the guest with `verbatim`: leave it out, and say it in the user_data";
    given.chain(mounts).map(|field| format!("{field}: {cause}")).collect()
}
