//! What a record asks of libvirt.

use pvepipe_record::{Address, Bus, Code, Delivery, Disk, Failure, Image, Nic, Record, Rendered, Slot};

use ipnet::{IpNet, Ipv4Net};

use crate::host::{Card, Link};
use crate::names;

#[derive(Clone, Debug)]
pub struct Wanted {
    pub stack: String,
    pub name: String,
    pub cores: Option<u32>,
    pub memory_mib: Option<u32>,
    pub on_boot: Option<bool>,
    pub image: Image,
    pub root: Slot,
    pub disks: Vec<(Slot, Disk)>,
    pub cards: Vec<Card>,
    pub network: Option<Nat>,
    pub rendered: Option<Rendered>,
    pub first_boot: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Nat {
    pub name: String,
    /// The host's address, with the network's prefix length.
    pub gateway: Ipv4Net,
}

impl Wanted {
    pub fn new(record: &Record, network: Option<&str>) -> Result<Self, Failure> {
        let (stack, name) = (record.stack(), record.name()?);
        let network = network.unwrap_or(stack);
        let (Some(image), Some(root)) = (&record.image, record.image_disk()) else {
            return Err(invalid("libvirt needs an `image`, and a disk that says `from_image`"));
        };
        if record.cpu.as_deref().is_some_and(|cpu| cpu != "host") {
            return Err(invalid("cpu: on libvirt it can only be `host`"));
        }
        if record.cdrom.is_some() {
            return Err(invalid("cdrom: on libvirt a VM is built from its `image` alone: leave it out"));
        }
        let card = |(index, nic): (usize, &Nic)| Card {
            link: nic.bridge.clone().map_or_else(|| Link::Network(network.into()), Link::Bridge),
            mac: nic.mac.as_ref().map_or_else(|| names::mac(stack, name, index), |mac| mac.to_ascii_lowercase()),
            model: nic.model.clone().unwrap_or_else(|| "virtio".into()),
        };
        Ok(Self {
            stack: stack.into(),
            name: name.into(),
            cores: record.cores,
            memory_mib: record.memory_mib,
            on_boot: record.on_boot,
            image: image.clone(),
            root: slot_of(root),
            disks: disks(record)?,
            cards: record.nics.iter().enumerate().map(card).collect(),
            network: gateway(&record.nics)?.map(|gateway| Nat { name: network.into(), gateway }),
            rendered: rendered(record)?,
            first_boot: record.first_boot_hash(),
        })
    }

    /// Why the two cannot both be had.
    pub fn clash(&self, other: &Self) -> Option<Failure> {
        if self.name == other.name {
            return Some(invalid("an earlier record has the same name, and libvirt has one set of names"));
        }
        let file = names::base_file(&self.image);
        if self.stack == other.stack && file == names::base_file(&other.image) && self.image != other.image {
            let message = format!("{} has another image that would be stored as {file} too", other.name);
            return Some(invalid(message).hint("give both the same `image`, or one of them a `file_name`"));
        }
        let (ours, theirs) = self.network.as_ref().zip(other.network.as_ref())?;
        (ours.name == theirs.name && (ours.gateway != theirs.gateway || self.stack != other.stack))
            .then(|| invalid(format!("{} has the network {} with another gateway or stack", other.name, ours.name)))
    }
}

fn slot_of(disk: &Disk) -> Slot {
    disk.interface.unwrap_or(Slot { bus: Bus::Virtio, index: 0 })
}

fn disks(record: &Record) -> Result<Vec<(Slot, Disk)>, Failure> {
    let mut disks: Vec<(Slot, Disk)> = Vec::new();
    for disk in &record.disks {
        let slot = slot_of(disk);
        if !matches!(slot.bus, Bus::Virtio | Bus::Scsi) || slot == names::SEED_SLOT {
            return Err(invalid(format!("{slot}: on libvirt a disk goes on virtio0-15 or scsi0-29")));
        }
        if disks.iter().any(|(taken, _)| *taken == slot) {
            return Err(invalid(format!("two disks are on {slot}: give each an `interface`")));
        }
        if disk.size_gib.is_none() && !disk.from_image {
            return Err(invalid(format!("{slot}: a blank disk needs `size_gib`")));
        }
        disks.push((slot, disk.clone()));
    }
    Ok(disks)
}

/// The NAT network is whatever the cards without a bridge say that it is.
fn gateway(nics: &[Nic]) -> Result<Option<Ipv4Net>, Failure> {
    if nics.iter().any(|nic| nic.vlan.is_some() || !nic.trunks.is_empty()) {
        return Err(invalid("a card on libvirt cannot have a `vlan` or `trunks`: name a bridge that is on that VLAN"));
    }
    let mut found = None;
    for nic in nics.iter().filter(|nic| nic.bridge.is_none()) {
        let Some((Address::Static(IpNet::V4(address)), Some(std::net::IpAddr::V4(gateway)))) = nic.v4() else {
            return Err(invalid("a card without a `bridge` needs a static IPv4 `address` and a `gateway`"));
        };
        let usable =
            address.contains(&gateway) && ![address.addr(), address.network(), address.broadcast()].contains(&gateway);
        let Some(gateway) = Ipv4Net::new(gateway, address.prefix_len()).ok().filter(|_| usable) else {
            return Err(invalid(format!(
                "the gateway {gateway} must be another host's address in {}",
                address.trunc()
            )));
        };
        if found.replace(gateway).is_some_and(|earlier| earlier != gateway) {
            return Err(invalid("the cards without a `bridge` share one network, so they need the same `gateway`"));
        }
    }
    Ok(found)
}

fn rendered(record: &Record) -> Result<Option<Rendered>, Failure> {
    match record.delivery() {
        None => Ok(None),
        Some(Delivery::Iso) => record.rendered().cloned().map(Some),
        Some(_) => Err(invalid("on libvirt, cloud-init reaches the guest only on an ISO")
            .hint(r#"set "cloud_init": {"delivery": "iso"} before ci-render"#)),
    }
}

fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(Code::InvalidRecord, message)
}
