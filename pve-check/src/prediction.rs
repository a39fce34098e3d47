//! Runs the later stages on a dry copy of one record, and collects what their operations would need.

use pvepipe_cluster::{Cluster, Found, Search, Subject, not_ours, status};
use pvepipe_decide::model::{Mark, RollKind, Vm};
use pvepipe_decide::plan::needs::{self, Need};
use pvepipe_decide::plan::privileges::Privilege;
use pvepipe_decide::plan::retiring::Stamps;
use pvepipe_decide::plan::{own_mark, roll};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{self, Age};
use pvepipe_record::{Code, Failure, Image, Note, Record};
use pvepipe_stages::execute::{Executor, Forecast};
use pvepipe_stages::ha::HaStage;
use pvepipe_stages::pipeline::{self, Pipeline};
use pvepipe_stages::{Stage, placement};

use crate::findings::Findings;
use crate::{bridges, outlook, saved_plan};

#[derive(Clone, Copy)]
pub enum Intent<'a> {
    Apply {
        adopt: bool,
        /// The last stage makes a template of the VM, and does not start it.
        as_template: bool,
    },
    /// Of these VMs, or if there are none, of those that are outdated.
    Replace(&'a [String]),
    /// Of these VMs, or if there are none, of all.
    Sync(&'a [String]),
}

impl Intent<'_> {
    pub fn pipeline(self) -> Pipeline {
        match self {
            Self::Apply { adopt, as_template } => pipeline::apply(adopt, as_template),
            Self::Replace(_) => pipeline::replace(),
            Self::Sync(_) => pipeline::sync(),
        }
    }
}

pub fn predict(cluster: &Cluster, findings: &mut Findings, intent: Intent, pipeline: &Pipeline) {
    findings.keep_problem(placement::require_known_nodes(cluster, findings.record));
    let dry_record = Record { status: findings.record.status.for_a_prediction(), ..findings.record.clone() };
    let (record, forecast) = (dry_record.clone(), Forecast::default());
    let mut prediction = Prediction { cluster, intent, pipeline, findings, dry_record, forecast: &forecast };
    let outcome = match intent {
        Intent::Apply { .. } => cluster.listing_seeds_meanwhile(&record, || prediction.run()),
        Intent::Replace(_) | Intent::Sync(_) => prediction.run(),
    };
    let Prediction { dry_record, .. } = prediction;
    findings.keep_problem(outcome);
    findings.grounds.push(saved_plan::outcome_of(&dry_record.status));
    if matches!(intent, Intent::Apply { .. }) && dry_record.status.vmid.is_some() && !forecast.has_operations() {
        findings.idle_status = Some(dry_record.status);
    }
    findings.needs = forecast.into_needs();
}

struct Prediction<'a, 'record> {
    cluster: &'a Cluster,
    intent: Intent<'a>,
    pipeline: &'a Pipeline,
    findings: &'a mut Findings<'record>,
    dry_record: Record,
    forecast: &'a Forecast,
}

impl Prediction<'_, '_> {
    fn run(&mut self) -> Result<()> {
        if self.dry_record.is_image_only() && matches!(self.intent, Intent::Sync(_)) {
            return Ok(());
        }
        if self.dry_record.is_image_only() {
            self.require_node(self.dry_record.node()?.into())?;
            return self.run_stages(None);
        }
        let Search { found, spares } = self.cluster.search(&self.dry_record, Age::Any)?;
        for Vm { vmid, node, .. } in spares {
            let note = Note::new("vm", format!("VM {vmid} is a twin that was never started"));
            self.findings.record.status.add_note(note.hint(format!("on {node}: qm destroy {vmid}")));
        }
        if let Found::Ours(vm) | Found::Unmarked(vm) = &found {
            self.findings.grounds.push(saved_plan::state_of(vm));
        }
        match (found, self.intent) {
            (Found::Ours(vm), _) => self.for_existing_vm(vm),
            (Found::Unmarked(vm), Intent::Apply { adopt: true, .. }) => {
                self.findings.node = Some(vm.node.clone());
                let executor = Executor::forecasting(self.cluster, self.forecast);
                let adopted = pvepipe_stages::adopt(&executor, &mut self.dry_record, vm)?;
                self.for_existing_vm(adopted)
            }
            (Found::Unmarked(vm), _) => Err(not_ours(&self.dry_record, &vm).into()),
            (Found::Absent(vmid), Intent::Apply { as_template, .. }) => self.for_new_vm(vmid?, as_template),
            (Found::Absent(_), Intent::Replace(_) | Intent::Sync(_)) => {
                let failure = Failure::new(Code::NoSuchVm, format!("{} does not exist", self.dry_record.label()));
                Err(failure.hint("apply first").into())
            }
        }
    }

    fn require_node(&mut self, node: String) -> Result<()> {
        self.cluster.survey(Age::Any)?.require_online(&node)?;
        self.findings.node = Some(node);
        Ok(())
    }

    fn for_new_vm(&mut self, vmid: u32, as_template: bool) -> Result<()> {
        let reported = &mut self.findings.record.status;
        reported.vmid = None;
        reported.node = None;
        reported.phase = None;
        self.findings.vmid = Some(vmid);
        self.require_node(self.dry_record.node()?.into())?;
        read_ahead_for_new_vm(self.cluster, &self.dry_record, self.dry_record.node()?);
        self.findings.grounds.extend(self.cluster.template(&self.dry_record).iter().map(saved_plan::state_of));
        // These are checked even where a problem keeps the stages from getting that far.
        self.forecast.add(needs::of_new_vm(&self.dry_record, vmid));
        if !as_template && self.dry_record.is_to_run() {
            self.forecast.add(vec![Need::OnVm(vmid, Privilege::Named("VM.PowerMgmt"))]);
        }
        outlook::judge_origin(self.cluster, self.findings);
        self.run_stages(None)
    }

    fn for_existing_vm(&mut self, mut vm: Vm) -> Result<()> {
        let record = &self.dry_record;
        status::update(self.findings.record, &vm);
        self.findings.vmid = Some(vm.vmid);
        let mark = own_mark(record, &vm)?;
        let survey = self.cluster.survey(Age::Any)?;
        let node = record.chosen_node().filter(|_| vm.is_new(&mark)).unwrap_or(&vm.node).to_owned();
        self.require_node(node)?;
        let record = &mut self.dry_record;
        if let Some(unknown) = record.chosen_node().filter(|wanted| !survey.nodes.contains_key(*wanted)) {
            say::warn(&record.label(), format_args!("the cluster has no node {unknown}; the VM is on {}", vm.node));
        }
        // The stages work on this one reading.
        status::update(record, &vm);
        status::set_preview(record, &vm);
        let before = vm.clone();
        if let Intent::Sync(targets) = self.intent {
            let is_asked_for = targets.is_empty() || record.is_among(targets);
            record.status.rolling = mark.roll.is_some_and(|roll| roll.kind == RollKind::Sync);
            return if is_asked_for { self.run_sync(&before) } else { Ok(()) };
        }
        if let Intent::Replace(targets) = self.intent {
            if !will_be_replaced(record, &vm, &mark, targets) {
                return Ok(());
            }
            roll::check(RollKind::Replace, record, &vm, &mark)?;
            record.status.rolling = true;
            Executor::forecasting(self.cluster, self.forecast).converge(record, &mut vm, &|record, vm| {
                roll::take_down(record, vm, RollKind::Replace, mark.rebuilds, &Stamps::new())
            })?;
        }
        self.run_stages(Some(&before))
    }

    fn run_sync(&mut self, before: &Vm) -> Result<()> {
        self.pipeline.iter().try_for_each(|stage| stage.predict(&mut self.dry_record, self.forecast))?;
        let synced = self.cluster.locate(&mut self.dry_record)?;
        outlook::judge_sync(self.findings, before, &synced);
        self.require_node(synced.node)
    }

    /// `before` is the VM as it is now, if it exists.
    fn run_stages(&mut self, before: Option<&Vm>) -> Result<()> {
        let [image_stage, building_stages @ .., last_stage] = &self.pipeline[..] else { return Ok(()) };
        let record = &mut self.dry_record;
        if self.findings.keep_problem(image_stage.predict(record, self.forecast)).is_none() {
            // The disks can still be checked as if the image had arrived.
            record.status.image = record.image.as_ref().map(Image::volume);
            record.status.cdrom = record.cdrom.as_deref().map(Image::volume);
        }
        if record.is_image_only() {
            return Ok(());
        }
        for stage in building_stages {
            let has_failed = self.findings.keep_problem(stage.predict(record, self.forecast)).is_none();
            // Without a VM, the other stages could only repeat that there is none.
            if has_failed && record.status.vmid.is_none() {
                return Ok(());
            }
        }
        let built = self.cluster.locate(record)?;
        outlook::judge(self.cluster, self.findings, record, before, &built)?;
        let mut outcome = last_stage.predict(record, self.forecast);
        if outcome.is_ok() && matches!(self.intent, Intent::Apply { .. }) {
            outcome = HaStage.predict(record, self.forecast);
        }
        // After another problem, it would only add that the VM is not ready.
        if self.findings.problems.is_empty() { Ok(outcome?) } else { Ok(()) }
    }
}

fn will_be_replaced(record: &Record, vm: &Vm, mark: &Mark, targets: &[String]) -> bool {
    let is_asked_for = match targets {
        [] => roll::reason(RollKind::Replace, record, vm, mark).is_some(),
        _ => record.is_among(targets),
    };
    is_asked_for || (mark.is_rolling() && !roll::can_be_called_off(mark))
}

/// Asks at once for what the stages will ask for in turn. A failure is met again by whoever needs the answer.
fn read_ahead_for_new_vm(cluster: &Cluster, record: &Record, node: &str) {
    if !cluster.is_first_to_read(Subject::NewVm { node: node.into() }) {
        return;
    }
    let origin = || match &record.image {
        Some(image) => drop(cluster.find_image(node, image, Age::Any)),
        None => drop(cluster.template(record)),
    };
    let version = || record.image.iter().for_each(|_| drop(cluster.require_imports()));
    let volumes = || {
        let Ok(known) = cluster.storages(node) else { return };
        let named = record.disks.iter().filter_map(|disk| disk.storage.as_deref()).chain(record.clone_storage());
        let usable = named.filter(|storage| known.usable(storage, "images").is_ok());
        shared::parallel_map(usable, 4, |storage| cluster.files(node, storage, "images", Age::Any));
    };
    shared::read_ahead([&origin, &volumes, &|| drop(bridges::of_node(cluster, node)), &version]);
}
