//! Whether the VM with a record's stack and name is really the one that the record describes.
//!
//! Two projects that leave `stack` at its default can use one name. A VM that was migrated differs from its record in its
//! node, and an outdated one in what it was built with. Another project's VM tends to differ in both.

use std::net::IpAddr;

use pvepipe_record::{Code, Failure, Nic, Record};

use super::{native, origin};
use crate::model::{Mark, Vm};

/// How the VM differs from the record, in words.
struct Differences {
    vmid: Option<String>,
    node: Option<String>,
    origin: Option<String>,
    address: Option<String>,
    shares_an_address: bool,
}

impl Differences {
    fn of(record: &Record, vm: &Vm, mark: &Mark) -> Self {
        let wanted = addresses(record.nics.iter().cloned());
        let has = addresses(native::addressed_cards(vm).map(|(_, nic)| nic));
        let shares_an_address = wanted.iter().any(|address| has.contains(address));
        let firsts = has.first().zip(wanted.first()).filter(|_| !shares_an_address);
        let other_node = (!record.allows_node(&vm.node)).then(|| record.nodes().join(" or "));
        Self {
            vmid: record.vmid.filter(|vmid| *vmid != vm.vmid).map(|vmid| format!("is not VM {vmid}")),
            node: other_node.map(|node| format!("is on {}, not {node}", vm.node)),
            origin: origin::root_differs(record, mark).then(|| format!("was not built from {}", origin::name(record))),
            address: firsts.map(|(has, wanted)| format!("has the address {has}, not {wanted}")),
            shares_an_address,
        }
    }

    fn suggest_another_vm(&self) -> bool {
        self.vmid.is_some() || (self.node.is_some() && self.address.is_some())
    }

    fn refusal(self, record: &Record, vm: &Vm, way_on: String) -> Failure {
        let all: Vec<_> = [self.vmid, self.node, self.origin, self.address].into_iter().flatten().collect();
        let (name, stack, all) = (record.label(), record.stack(), all.join(", and "));
        let message = format!("VM {} is {name} of stack {stack}, but may be another project's: it {all}", vm.vmid);
        Failure::new(Code::NotOurs, message).hint(format!("give each project a `stack` of its own; {way_on}"))
    }
}

fn addresses(nics: impl Iterator<Item = Nic>) -> Vec<IpAddr> {
    nics.flat_map(|nic| nic.static_addresses().map(|net| net.addr()).collect::<Vec<_>>()).collect()
}

/// A roll is how a VM gets a new image, so that difference counts for nothing here.
pub fn check_to_stop(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    let differences = Differences::of(record, vm, mark);
    if !differences.suggest_another_vm() {
        return Ok(());
    }
    let way_on = format!("if this is the VM that you mean, give it the node {} and the VMID {}", vm.node, vm.vmid);
    Err(differences.refusal(record, vm, way_on))
}

pub fn check_to_destroy(record: &Record, vm: &Vm, mark: &Mark) -> Result<(), Failure> {
    let differences = Differences::of(record, vm, mark);
    let has_nothing_in_common =
        differences.node.is_some() && differences.origin.is_some() && !differences.shares_an_address;
    if !differences.suggest_another_vm() && !has_nothing_in_common {
        return Ok(());
    }
    let listed = format!("pve-vm list --stack {} --name {}", record.stack(), record.label());
    Err(differences.refusal(record, vm, format!("if this is the VM that you mean: {listed} | pvepipe vms destroy")))
}
