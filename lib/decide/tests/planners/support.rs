//! Records and VMs in few words, and planners' answers as text.

use pvepipe_decide::model::{Config, Mark, Snapshot, Storage, Storages, Vm, volume_hash};
use pvepipe_decide::plan::difference::Remedy;
use pvepipe_decide::plan::{Planner, Write, predict_all};
use pvepipe_record::{Code, Failure, Power, Record};
use serde_json::{Value, json};

pub const NEW: &str = "phase=new";
pub const BOOTED: &str = "phase=done";

/// `web` on pve1, with these fields too.
pub fn record(fields: Value) -> Record {
    let mut all = json!({"name": "web", "node": "pve1"}).as_object().unwrap().clone();
    all.extend(fields.as_object().unwrap().clone());
    Record::from_json(&all).unwrap()
}

/// VM 100 on pve1, without a mark. Each setting is written as `key: value`, or as `pending key: value`.
pub fn unmarked(settings: &[&str]) -> Vm {
    let mut config = Config::default();
    config.current.insert("name".into(), "web".into());
    for (key, value) in settings.iter().map(|line| line.split_once(": ").unwrap()) {
        match key.strip_prefix("pending ") {
            Some(key) => drop(config.pending.insert(key.into(), Some(value.into()))),
            None => drop(config.current.insert(key.into(), value.into())),
        }
    }
    Vm { node: "pve1".into(), vmid: 100, config, power: Some(Power::Stopped) }
}

/// The same with a mark that has these fields. It runs if it has booted.
pub fn vm(mark: &str, settings: &[&str]) -> Vm {
    let mut vm = unmarked(settings);
    vm.config.current.insert("description".into(), format!("pvepipe:1 stack=default name=web vmid=100 {mark}"));
    if mark.contains(BOOTED) {
        vm.power = Some(Power::Running);
    }
    vm
}

/// Spells out `#N` as the hash of `lvm:vm-100-disk-N`.
fn hashed(fields: &str) -> String {
    (0..4).fold(fields.into(), |text, n| text.replace(&format!("#{n}"), &volume_hash(&format!("lvm:vm-100-disk-{n}"))))
}

/// One that has booted from disk 0 in `scsi0`. The mark's fields are [`hashed`].
pub fn booted(fields: &str, settings: &[&str]) -> Vm {
    vm(&hashed(&format!("{BOOTED} disk=scsi0 {fields}")), &[&["scsi0: lvm:vm-100-disk-0"], settings].concat())
}

pub fn snapshot(name: &str, of: &Vm) -> Snapshot {
    Snapshot { name: name.into(), description: of.description().into(), time: 0, config: of.config.clone() }
}

/// `lvm` is thin, and only `nfs` is shared.
pub fn storages() -> Storages {
    let kinds =
        [("local", "dir"), ("lvm", "lvmthin"), ("nfs", "nfs"), ("san", "iscsi"), ("thick", "lvm"), ("zfs", "zfspool")];
    let all =
        kinds.map(|(id, kind)| Storage { id: id.into(), kind: kind.into(), shared: id == "nfs", ..Storage::default() });
    Storages { node: "pve1".into(), all: all.into() }
}

pub fn mark(vm: &Vm) -> Mark {
    vm.mark().unwrap().unwrap()
}

/// What running a planner to its end comes to.
pub struct Plan {
    /// Every setting written but the description, as `key: value` or `delete key`, and each `resize slot GiB`.
    pub writes: Vec<String>,
    pub differences: Vec<(String, Remedy)>,
    pub vm: Vm,
}

pub fn try_plan(record: &Record, vm: &Vm, planner: Planner) -> Result<Plan, Failure> {
    let (mut record, mut vm) = (record.clone(), vm.clone());
    let writes = predict_all(&mut record, &mut vm, planner)?.into_iter().flat_map(in_words).collect();
    let differences = planner(&record, &vm)?.differences.into_iter().map(|it| (it.setting, it.remedy)).collect();
    Ok(Plan { writes, differences, vm })
}

#[track_caller]
pub fn plan(record: &Record, vm: &Vm, planner: Planner) -> Plan {
    try_plan(record, vm, planner).unwrap()
}

fn in_words(write: Write) -> Vec<String> {
    let setting = |(key, value)| match value {
        Some(value) => format!("{key}: {value}"),
        None => format!("delete {key}"),
    };
    match write {
        Write::Config(all) => all.into_iter().filter(|(key, _)| key != "description").map(setting).collect(),
        Write::Resize { slot, gib } => vec![format!("resize {slot} {gib}")],
    }
}

pub fn refusal<T>(result: Result<T, Failure>) -> Option<Code> {
    result.err().map(|failure| failure.code)
}
