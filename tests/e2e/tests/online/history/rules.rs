//! What must hold after every command, judged from the simulator's own state.

use std::collections::{BTreeMap, BTreeSet};

use pve_sim::{Content, Event, GIB, Power, Request, Snapshot, Vm, Volume};
use pvepipe_e2e::{Ending, Signal};
use serde_json::Value;

use super::by_hand::{LEFT_OVER, STRANGER};
use super::model::{ADDED, IDS, Id, KEPT, ROOT, TAG, WIPED, Wanted};
use super::steps::{Command, Mishap, Verb};

/// The rule that was broken, and how.
pub type Verdict = Result<(), (&'static str, String)>;
type Finding = Result<(), String>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Finding {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn mark(vm: &Vm) -> &str {
    vm.config.get("description").map_or("", String::as_str)
}

/// The VM that has this stack and name in a mark of its own. A copy has another's.
pub fn find(snapshot: &Snapshot, id: Id) -> Option<u32> {
    let is_marked =
        |vmid, name| mark(&snapshot.vms[&vmid]).contains(&format!("stack={} name={name} vmid={vmid} ", id.stack));
    let is_it = |vmid: &u32| id.names().into_iter().any(|name| is_marked(*vmid, name));
    snapshot.vms.keys().copied().find(is_it)
}

fn data(volume: &Volume) -> Option<&str> {
    if let Content::Data(text) = &volume.content { Some(text) } else { None }
}

pub fn texts_on_two_volumes(snapshot: &Snapshot) -> Vec<String> {
    let mut seen = BTreeSet::new();
    snapshot.volumes.iter().filter_map(data).filter(|text| !seen.insert(*text)).map(String::from).collect()
}

/// Those that were in a slot, and now are in none.
pub fn texts_detached(before: &Snapshot, after: &Snapshot) -> Vec<String> {
    let attached = |snapshot: &Snapshot| -> BTreeSet<String> {
        let slots = snapshot.vms.keys().flat_map(|vmid| [ROOT, KEPT, WIPED, ADDED].map(|slot| (*vmid, slot)));
        slots.filter_map(|(vmid, slot)| data(snapshot.disk(vmid, slot)?)).map(String::from).collect()
    };
    attached(before).difference(&attached(after)).cloned().collect()
}

pub struct Evidence<'a> {
    pub command: &'a Command,
    pub wanted: &'a BTreeMap<Id, Wanted>,
    pub left_behind: &'a BTreeSet<String>,
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
    pub writes: Vec<Request>,
    pub events: Vec<Event>,
    pub ending: &'a Ending,
}

impl Evidence<'_> {
    pub fn judge(&self) -> Verdict {
        let rules = [
            ("only what was confirmed is lost", self.losses()),
            ("only VMs of the plan are written to", self.writes()),
            ("no two running VMs share an address", self.addresses()),
            ("a first boot gets what the record says", self.first_boots()),
            ("exit 0 means what the report says", self.report()),
            ("nothing outlives pvepipe", self.survivors()),
        ];
        rules.into_iter().try_for_each(|(rule, finding)| finding.map_err(|what| (rule, what)))
    }

    /// The VMs that the user meant.
    fn meant(&self) -> Vec<Id> {
        let Command { verb, about, has_target, mishap } = self.command;
        let name_now = |id: &Id| self.wanted[id].names(*id)[0].clone();
        let is_meant = |id: &Id| {
            let has_both = *mishap == Some(Mishap::BothStacks);
            match (has_target, verb) {
                (false, Verb::Prune) if id.stack == about.stack => true,
                (false, _) => self.wanted[id].is_listed && (has_both || id.stack == about.stack),
                (true, Verb::Apply) if has_both => name_now(id) == name_now(about) && self.wanted[id].is_listed,
                (true, _) => id == about,
            }
        };
        IDS.into_iter().filter(is_meant).collect()
    }

    fn id_of(&self, vmid: u32) -> Option<Id> {
        IDS.into_iter().find(|id| [self.before, self.after].iter().any(|snapshot| find(snapshot, *id) == Some(vmid)))
    }

    /// All that was shown before the first write. A blank line follows the plan's last.
    fn confirmation(&self) -> &str {
        let said = &self.ending.run.stderr;
        let ends = [" to destroy\n\n", "one at a time\n\n", "clear up after.\n\n"];
        &said[..ends.iter().filter_map(|end| said.find(end)).min().unwrap_or(0)]
    }

    fn losses(&self) -> Finding {
        let left: BTreeSet<_> = self.after.volumes.iter().filter_map(data).collect();
        for volume in &self.before.volumes {
            let Some(text) = data(volume).filter(|text| !left.contains(text)) else { continue };
            let lost = |why: &str| format!("{} ({text}) is gone, though {why}", volume.volid);
            require(self.confirmation().contains(&volume.volid), || lost("the confirmation did not name it"))?;
            require(self.before.disk(STRANGER, "virtio1") != Some(volume), || lost("a stranger has it attached"))?;
            let wanted = self.id_of(volume.vmid).map(|id| &self.wanted[&id]);
            let may_go = wanted.is_some_and(|wanted| match self.command.verb {
                Verb::Destroy | Verb::Rollback => true,
                Verb::Prune => {
                    let is_taken_off = text.starts_with(ADDED) && !wanted.has_added_disk;
                    // Such a volume may hold the last of a disk that `replace` has wiped, or that was made since.
                    let is_left_behind = self.left_behind.contains(text) && !text.starts_with(KEPT);
                    !wanted.is_listed || is_taken_off || is_left_behind
                }
                Verb::Replace => {
                    // A volume that an earlier run retired stays so, if it is then moved by hand and its source kept.
                    let is_retired = mark(&self.before.vms[&volume.vmid]).contains(&volume.volid);
                    let is_its_source = is_retired && text.starts_with(LEFT_OVER);
                    text.starts_with(ROOT) || (text.starts_with(WIPED) && wanted.wipes) || is_its_source
                }
                Verb::Apply | Verb::Restart | Verb::Sync | Verb::Snapshot => false,
            });
            require(may_go, || lost("it is no disk that this verb takes"))?;
        }
        Ok(())
    }

    fn writes(&self) -> Finding {
        for write in &self.writes {
            let in_path = write.path.split('/').nth(4).filter(|_| write.path.contains("/qemu/"));
            let Some(vmid) = write.params.get("newid").map(String::as_str).or(in_path) else { continue };
            let (vmid, stray) = (vmid.parse().unwrap(), |why: &str| format!("{} {}: {why}", write.method, write.path));
            let is_scratch =
                |snapshot: &Snapshot| snapshot.vms.get(&vmid).is_none_or(|vm| mark(vm).contains("-scratch."));
            if is_scratch(self.before) && is_scratch(self.after) {
                continue;
            }
            let id = self.id_of(vmid).ok_or_else(|| stray("that VM is not ours"))?;
            let is_shown = self.confirmation().contains(&format!("(VM {vmid} on "));
            require(is_shown || !self.command.verb.asks(), || stray("the plan did not show that VM"))?;
            // A roll clears what an earlier one has left in the marks of its stack.
            let is_clearing = self
                .before
                .vms
                .get(&vmid)
                .is_some_and(|vm| ["roll=", "holder="].iter().any(|field| mark(vm).contains(field)))
                && self.command.verb.rolls()
                && self.events.iter().all(|event| event.vmid != vmid);
            require(self.meant().contains(&id) || is_clearing, || stray("the user did not mean that VM"))?;
        }
        Ok(())
    }

    fn addresses(&self) -> Finding {
        let mut seen = BTreeSet::new();
        for vm in self.after.vms.values().filter(|vm| vm.running) {
            let parts = ["ipconfig0", "net0"].into_iter().filter_map(|key| vm.config.get(key));
            let parts: Vec<_> = parts.flat_map(|line| line.split(',')).collect();
            let vlan = parts.iter().copied().find(|part| part.starts_with("tag="));
            for address in parts.into_iter().filter(|part| part.starts_with("ip=10.") || part.starts_with("virtio=")) {
                require(seen.insert((vlan, address)), || format!("two running VMs have {address} in one VLAN"))?;
            }
        }
        Ok(())
    }

    fn first_boots(&self) -> Finding {
        for Event { vmid, config, .. } in self.events.iter().filter(|event| event.power == Power::Start) {
            let Some(Content::Copy { from, .. }) = self.after.disk(*vmid, ROOT).map(|root| &root.content) else {
                continue;
            };
            // One whose start was asked for by an earlier run may have booted, for all that anybody can tell.
            let was_asked = |vm: &Vm| mark(vm).contains("phase=starting") || mark(vm).contains(":up");
            let is_same_root = self.before.disk(*vmid, ROOT) == self.after.disk(*vmid, ROOT);
            if is_same_root && self.before.vms.get(vmid).is_some_and(was_asked) {
                continue;
            }
            let wanted = &self.wanted[&self.id_of(*vmid).ok_or("a stranger was started")?];
            let is_from_a_template = from.contains(":base-");
            let differs = |what: &str| format!("VM {vmid} first booted with the wrong {what}: {from}, {config:#?}");
            require(!is_from_a_template || from.contains(&format!("-{}-", wanted.template)), || differs("template"))?;
            require(config.get("ciuser").map(String::as_str) == wanted.user, || differs("user"))?;
            require(config["ipconfig0"].contains(&wanted.address()), || differs("address"))?;
        }
        Ok(())
    }

    fn report(&self) -> Finding {
        if self.ending.run.status != Some(0) {
            return Ok(());
        }
        let records = self.ending.run.records();
        for id in self.meant() {
            if self.command.verb == Verb::Prune {
                let is_to_stay = self.wanted[&id].is_listed && find(self.before, id).is_some();
                require(find(self.after, id).is_some() == is_to_stay, || format!("{id:?} is wrongly there, or gone"))?;
                continue;
            }
            let is_named = |record: &Value| id.names().iter().any(|name| record["name"] == *name);
            let record = records.iter().find(|record| is_named(record) && record["stack"] == id.stack);
            let status = &record.ok_or_else(|| format!("{id:?} is not in the report"))?["status"];
            self.report_on(id, status).map_err(|what| format!("{id:?} {what}: {status}"))?;
        }
        Ok(())
    }

    fn report_on(&self, id: Id, status: &Value) -> Finding {
        let has = |list: &str, field: &str, value: &str| {
            status[list].as_array().into_iter().flatten().any(|it| it[field] == value)
        };
        let did = |action: &str| has("changes", "action", action);
        let (was, is) = (find(self.before, id), find(self.after, id));
        if self.command.verb == Verb::Destroy {
            require(is.is_none(), || "is still there".into())?;
            return require(did("destroy") == was.is_some(), || "is wrongly reported".into());
        }
        let vmid = is.ok_or("is missing")?;
        let vm = &self.after.vms[&vmid];
        let was_started = self.events.iter().any(|event| event.vmid == vmid && event.power == Power::Start);
        let says_so = did("start") || did("replace") || did("restart");
        require(says_so || !was_started, || "was started unreported".into())?;
        let wanted = &self.wanted[&id];
        require(!says_so || vm.running || !wanted.runs, || "is not running".into())?;
        let is_left_alone = self.ending.run.stderr.contains("is left alone, as its");
        if self.command.verb == Verb::Sync && mark(vm).contains("phase=done") && !is_left_alone {
            self.synced(vmid, wanted)?;
        }
        if self.command.verb != Verb::Apply {
            let is_through = !mark(vm).contains(&format!("roll={}", self.command.verb.word()));
            return require(is_through, || "is still in its roll".into());
        }
        require(did("create") == was.is_none(), || "is wrongly reported".into())?;
        require(status["vmid"] == vmid && status["node"] == *vm.node, || "is somewhere else".into())?;
        if has("notes", "code", "unfinished_roll") {
            return Ok(());
        }
        let memory = vm.pending.get("memory").and_then(Option::as_ref).unwrap_or(&vm.config["memory"]);
        require(*memory == wanted.memory_mib.to_string(), || "lacks its memory".into())?;
        for (slot, gib) in wanted.disks().into_iter().filter(|(slot, _)| !has("notes", "setting", slot)) {
            let (old, new) = (self.before.disk(vmid, slot), self.after.disk(vmid, slot).ok_or("lacks a disk")?);
            require(new.size >= u64::from(gib) * GIB, || format!("has too small a {slot}"))?;
            let is_unchanged = old.is_some_and(|old| (&old.volid, old.size) == (&new.volid, new.size));
            require(is_unchanged || did("migrate") || has("changes", "setting", slot), || {
                format!("has {slot} changed unreported")
            })?;
            let is_its_data =
                |volume: &Volume| volume.vmid == vmid && data(volume).is_some_and(|text| text.starts_with(slot));
            let stands_in = old.is_none() && slot != WIPED && self.after.volumes.iter().any(is_its_data);
            require(!stands_in, || format!("got a blank {slot}, though its volume is there"))?;
        }
        Ok(())
    }

    fn synced(&self, vmid: u32, wanted: &Wanted) -> Finding {
        let (was, vm) = (&self.before.vms[&vmid], &self.after.vms[&vmid]);
        let card = &vm.config["net0"];
        require(vm.node == wanted.node && vm.running == wanted.runs, || "is not where and as it should be".into())?;
        require(!was.running || vm.boots == was.boots, || "was restarted".into())?;
        require(card.contains(&format!("tag={}", wanted.vlan)), || "is in another VLAN".into())?;
        require(card.split(',').next() == was.config["net0"].split(',').next(), || "has another MAC".into())?;
        require(wanted.has_tag || !vm.config["tags"].contains(TAG), || "still has its tag".into())?;
        let is_moved = self.after.disk(vmid, KEPT).is_none_or(|volume| volume.storage == wanted.kept_storage);
        require(is_moved || self.ending.run.stderr.contains(&format!("note: {KEPT}: ")), || {
            format!("has {KEPT} on another storage")
        })
    }

    /// After SIGKILL, they can only be ended once it has exited.
    fn survivors(&self) -> Finding {
        require(!self.ending.was_outlived || self.ending.signal == Some(Signal::KILL), || "a process did".into())
    }
}
