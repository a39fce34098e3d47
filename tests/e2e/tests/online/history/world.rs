//! A simulated cluster, and the users' files, as a history leaves them.

use std::collections::{BTreeMap, BTreeSet};

use pve_sim::{Content, Fault};
use pvepipe_e2e::{Ending, Lab, Run};
use serde_json::{Value, json};

use super::by_hand::{Hands, STRANGER};
use super::model::{Edit, IDS, Id, Wanted};
use super::rules::{Evidence, Verdict, find, texts_detached, texts_on_two_volumes};
use super::steps::{Command, Handiwork, Mishap, Verb};
use crate::fixtures::{add_template, token_for_every_verb, with};

pub struct World {
    pub lab: Lab,
    token: String,
    wanted: BTreeMap<Id, Wanted>,
    volumes_filled: usize,
    /// The texts on volumes that a move or a rollback has left behind.
    left_behind: BTreeSet<String>,
    pub statuses: Vec<Option<i32>>,
    /// How often `status` has exited 0.
    pub times_settled: usize,
    /// The last command's stderr.
    pub last_said: String,
}

impl World {
    pub fn new() -> Self {
        let lab = Lab::with(|options| {
            options.time_scale = 0.0;
            options.cluster.nodes.truncate(2);
        });
        add_template(&lab, "pve1", 9100, json!({}));
        lab.add_vm("pve1", STRANGER, json!({"name": "stranger", "scsi0": "local-lvm:vm-300-disk-0,size=1G"}), true);
        let wanted = IDS.into_iter().zip(1..).map(|(id, host)| (id, Wanted::new(host))).collect();
        Self {
            token: token_for_every_verb(&lab),
            lab,
            wanted,
            volumes_filled: 0,
            left_behind: BTreeSet::new(),
            statuses: Vec::new(),
            times_settled: 0,
            last_said: String::new(),
        }
    }

    pub fn edit(&mut self, id: Id, edit: Edit) {
        self.wanted.get_mut(&id).unwrap().edit(edit);
        self.fill_volumes();
    }

    pub fn work_by_hand(&mut self, id: Id, handiwork: Handiwork) {
        let before = self.lab.snapshot();
        find(&before, id).and_then(|vmid| Hands { lab: &self.lab, before: &before, vmid }.work(handiwork));
        self.fill_volumes();
    }

    /// A guest that runs writes to its disks. Each gets a text of its own, with the slot that it is in.
    fn fill_volumes(&mut self) {
        let snapshot = self.lab.snapshot();
        for (vmid, vm) in snapshot.vms.iter().filter(|(_, vm)| vm.running) {
            for (slot, volume) in vm.config.keys().filter_map(|slot| Some((slot, snapshot.disk(*vmid, slot)?))) {
                // A borrower would name the volume for a slot that it does not have in its own VM.
                let is_own = volume.vmid == *vmid && !slot.starts_with("unused");
                if is_own && !matches!(volume.content, Content::Data(_) | Content::CloudInit) {
                    self.volumes_filled += 1;
                    let text = format!("{slot} data {}", self.volumes_filled);
                    self.lab.set_content(&vm.node, &volume.volid, Content::Data(text));
                }
            }
        }
    }

    pub fn run(&mut self, command: &Command) -> Verdict {
        let before = &self.lab.snapshot();
        self.write_files(command.about, command.mishap);
        let line = self.line(command);
        self.lab.take_writes();
        self.lab.clear_events();
        let ending: Ending = match command.mishap {
            Some(Mishap::Signal(signal, nth)) => {
                // `destroy` sends few writes, and its last is the one to follow.
                let method = if command.verb == Verb::Destroy && nth > 4 { "DELETE" } else { "P*" };
                let nth = if method == "DELETE" { 1 } else { nth };
                self.lab.signal_at(&line, signal, |effect| Fault::on(method, "*", effect).nth(nth))
            }
            _ => self.lab.start(&line).wait(),
        };
        let (writes, events) = (self.lab.take_writes(), self.lab.events());
        self.statuses.push(ending.run.status);
        self.last_said.clone_from(&ending.run.stderr);
        let after = &self.lab.snapshot();
        self.left_behind.extend(texts_on_two_volumes(before));
        if command.verb == Verb::Rollback {
            self.left_behind.extend(texts_detached(before, after));
        }
        let evidence = Evidence {
            command,
            wanted: &self.wanted,
            left_behind: &self.left_behind,
            before,
            after,
            writes,
            events,
            ending: &ending,
        };
        evidence.judge().map_err(|(rule, what)| (rule, format!("{what}\n$ {line}\n{}", ending.run.stderr)))?;
        self.fill_volumes();
        Ok(())
    }

    /// Runs `status` on this VM's stack.
    pub fn status(&self, about: Id) -> Run {
        self.write_files(about, None);
        self.lab.sh(&format!("pvepipe vms status -var-file stack.tfvars -whole-stack {} vms.json", about.stack))
    }

    /// Writes the files that a command reads.
    fn write_files(&self, about: Id, mishap: Option<Mishap>) {
        let listed = self.wanted.iter().filter(|(_, wanted)| wanted.is_listed);
        let record = |(id, wanted): (&Id, &Wanted)| match mishap {
            Some(Mishap::BothStacks) => Some(with(wanted.record(*id), json!({"stack": id.stack}))),
            _ if id.stack != about.stack => None,
            Some(Mishap::PlansRecords) => Some(with(wanted.record(*id), json!({"status": {"dry_run": true}}))),
            _ => Some(wanted.record(*id)),
        };
        self.lab.write("vms.json", Value::from_iter(listed.filter_map(record)).to_string());
        let variables = match mishap {
            Some(Mishap::EmptyVariables) => String::new(),
            Some(Mishap::MisspeltVariable) => format!("stakc = \"{}\"", about.stack),
            _ => format!("stack = \"{}\"", about.stack),
        };
        self.lab.write("stack.tfvars", variables);
    }

    fn line(&self, Command { verb, about, has_target, mishap }: &Command) -> String {
        let snapshot = if matches!(verb, Verb::Snapshot | Verb::Rollback) { " early" } else { "" };
        let login = format!("env PROXMOX_VE_API_TOKEN='{}'", self.token);
        let mut line = format!("{login} pvepipe vms {}{snapshot} -var-file stack.tfvars vms.json", verb.word());
        if verb.asks() {
            line += " -auto-approve";
        }
        if verb.rolls() {
            line += " -health true";
        }
        if *has_target {
            line += &format!(" -target {}", self.wanted[about].names(*about)[0]);
        } else if *verb == Verb::Prune {
            line += &format!(" -whole-stack {}", about.stack);
        }
        if let Some(Mishap::HookFails(hook)) = mishap {
            line += &format!(" -{hook} false");
        }
        line
    }
}
