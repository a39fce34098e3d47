//! What one stage tells the next about a VM, in the record's `status`.

use std::collections::BTreeMap;

use pvepipe_decide::model::{Config, Vm};
use pvepipe_proxmox::Result;
use pvepipe_record::{Code, Note, Phase, Record};

use crate::Cluster;

impl Cluster {
    /// The VM that `status` points at, if that is still the record's, or what a dry run has made of it.
    pub fn hinted(&self, record: &Record, to_configure: bool) -> Result<Option<Vm>> {
        let status = &record.status;
        let (Some(node), Some(vmid), Some(_)) = (&status.node, status.vmid, status.phase) else { return Ok(None) };
        if let Some(current) = status.preview.clone().filter(|_| status.dry_run) {
            return Ok(Some(from_preview(node, vmid, current, record)));
        }
        // A new VM is about to be written to, and that depends on whether it runs.
        let is_new = to_configure && status.phase == Some(Phase::New);
        let vm = match if is_new { self.read_with_power(node, vmid) } else { self.read_on(node, vmid) } {
            Err(error) if matches!(error.failure.code, Code::NodeOffline | Code::Refused) => None,
            other => other?,
        };
        Ok(vm.filter(|vm| !vm.is_in_flux() && vm.mark_for(record).is_some_and(|mark| !mark.spare)))
    }
}

/// Whether a roll has the VM, and this is not its command. Then the VM is reported and left alone.
pub fn is_left_to_a_roll(record: &mut Record, vm: &Vm) -> bool {
    let mark = vm.mark_for(record).filter(|mark| mark.is_rolling() && !record.status.rolling);
    let Some(roll) = mark.and_then(|mark| mark.roll) else { return false };
    let note = Note::new("vm", format!("is left alone, as its {} has not finished", roll.kind));
    record
        .status
        .add_note(note.hint(format!("run {} again", roll.kind)).code(Note::UNFINISHED_ROLL).verb(roll.kind.verb()));
    true
}

/// Tells later stages where the VM is.
pub fn update(record: &mut Record, vm: &Vm) {
    let mark = vm.mark_for(record);
    let status = &mut record.status;
    status.vmid = Some(vm.vmid);
    status.node = Some(vm.node.clone());
    status.power = vm.power.or(status.power);
    status.phase = mark.as_ref().map(|mark| mark.phase);
    status.first_name = mark.as_ref().and_then(|mark| mark.first_name.clone().or(Some(mark.name.clone())));
    status.first_name.take_if(|first| Some(&*first) == record.name.as_ref());
    status.k3s_mark = mark.as_ref().and_then(|mark| mark.k3s.clone());
    status.missing = false;
    // A VM that is only planned has no identity yet.
    status.instance = mark.filter(|_| vm.config.uuid().is_some()).map(|mark| vm.instance(&mark));
}

/// Pending values travel in a preview under keys that no setting has.
const PENDING: &str = "pending:";

/// In a dry run, makes later stages work on this config, and not on the one that Proxmox has.
pub fn set_preview(record: &mut Record, vm: &Vm) {
    let pending =
        vm.config.pending.iter().map(|(key, value)| (format!("{PENDING}{key}"), value.clone().unwrap_or_default()));
    record.status.preview = Some(vm.config.current.clone().into_iter().chain(pending).collect());
}

fn from_preview(node: &str, vmid: u32, preview: BTreeMap<String, String>, record: &Record) -> Vm {
    let mut config = Config::default();
    for (key, value) in preview {
        match key.strip_prefix(PENDING) {
            Some(key) => drop(config.pending.insert(key.into(), Some(value).filter(|value| !value.is_empty()))),
            None => drop(config.current.insert(key, value)),
        }
    }
    Vm { node: node.into(), vmid, config, power: record.status.power }
}
