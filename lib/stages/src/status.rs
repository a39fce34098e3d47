//! The stage of `pve-vm status`. It only reads, and notes each difference with the verb that settles it.
//!
//! It asks every verb's own stages what they would do, on one reading of the VM. So it cannot miss what one of them would
//! change.

use pvepipe_cluster::{Cluster, Found, Search, not_ours, status};
use pvepipe_decide::model::{Mark, RollKind, Vm};
use pvepipe_decide::plan::{own_mark, roll, unsettled};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Change, Code, Failure, Note, Phase, Record, Stray, Verb};

use crate::execute::{Executor, Forecast};
use crate::ha::HaStage;
use crate::stage::Stage;
use crate::{KeysStage, SyncStage, pipeline, prune};

pub struct StatusStage {
    /// The records are of templates, which never run.
    pub as_template: bool,
}

impl Stage for StatusStage {
    fn command(&self) -> &'static str {
        "pve-vm status"
    }

    fn applies_to(&self, _: &Record) -> std::result::Result<bool, Failure> {
        Ok(true)
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let cluster = executor.cluster;
        match record.status.stray {
            Some(Stray::Vm) => return Ok(()),
            Some(Stray::Image | Stray::Seeds) => return ask_prune(cluster, record, None),
            None if record.is_image_only() => return self.ask_apply(record, None),
            None => {}
        }
        let Search { found, spares } = cluster.search(record, Age::Any)?;
        for Vm { vmid, node, .. } in spares {
            let note = Note::new("vm", format!("VM {vmid} is a twin that was never started")).verb(Verb::Edit);
            record.status.add_note(note.hint(format!("on {node}: qm destroy {vmid}")));
        }
        let absence = match found {
            Found::Ours(vm) => return self.examine(cluster, record, vm),
            Found::Unmarked(vm) => {
                let Failure { message, hint, .. } = not_ours(record, &vm);
                Note { hint, ..Note::new("vm", message) }
            }
            Found::Absent(_) => Note::new("vm", "does not exist"),
        };
        let Record { status, .. } = record;
        (status.vmid, status.node, status.phase, status.power, status.instance) = (None, None, None, None, None);
        status.add_note(absence.verb(Verb::Apply));
        Ok(())
    }
}

impl StatusStage {
    fn examine(&self, cluster: &Cluster, record: &mut Record, mut vm: Vm) -> Result<()> {
        let standstill = cluster.read_standstill(&mut vm)?;
        status::update(record, &vm);
        let mark = own_mark(record, &vm)?;
        if status::is_left_to_a_roll(record, &vm) {
            return Ok(());
        }
        record.status.add_notes(unsettled::traces_of_a_roll(&mark));
        record.status.add_notes(standstill.map(|state| unsettled::standstill(&vm, &state)));
        record.status.add_notes((vm.is_template() && !self.as_template).then(unsettled::template));
        require_sight_of_pool(cluster, record, &vm)?;
        self.ask_apply(record, Some(&vm))?;
        if mark.phase != Phase::Done && !vm.is_parked(&mark, record) {
            return Ok(());
        }
        ask_sync(record, &vm)?;
        if mark.phase == Phase::Done {
            ask_rolls(record, &vm, &mark);
        }
        ask_prune(cluster, record, Some(vm))
    }

    fn ask_apply(&self, record: &mut Record, vm: Option<&Vm>) -> Result<()> {
        let mut dry = dry_copy(record, vm);
        let as_template = self.as_template || vm.is_some_and(Vm::is_template);
        for stage in pipeline::apply(false, as_template) {
            stage.predict(&mut dry, &Forecast::default())?;
        }
        HaStage.predict(&mut dry, &Forecast::default())?;
        add_changes(record, dry.status.changes, Verb::Apply);
        // A nightly report would repeat this advice for years. Under HA it should, as the VM cannot be recovered.
        let is_shown = |note: &Note| record.ha == Some(true) || !note.is(Note::TIED_TO_NODE);
        let notes: Vec<_> = dry.status.notes.into_iter().filter(is_shown).collect();
        record.status.add_notes(notes);
        Ok(())
    }
}

fn dry_copy(record: &Record, vm: Option<&Vm>) -> Record {
    let mut dry = Record { status: record.status.for_a_prediction(), ..record.clone() };
    if let Some(vm) = vm {
        status::update(&mut dry, vm);
        status::set_preview(&mut dry, vm);
    }
    dry
}

/// Those that no note tells of yet.
fn add_changes(record: &mut Record, changes: Vec<Change>, verb: Verb) {
    let known: Vec<_> =
        record.status.notes.iter().filter(|note| note.verb == Some(verb)).map(|note| note.setting.clone()).collect();
    let news = changes.into_iter().filter(|change| !known.contains(&change.setting));
    record.status.add_notes(news.map(|change| Note::of_change(change, verb)));
}

fn has(record: &Record, verb: Verb) -> bool {
    record.status.notes.iter().any(|note| note.verb == Some(verb))
}

fn require_sight_of_pool(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<()> {
    match (&record.pool, cluster.is_in_another_pool(record, vm.vmid)?) {
        (Some(pool), None) => Err(cluster
            .permissions()?
            .refusal(cluster.api.principal(), &format!("/pool/{pool}"), &["Pool.Audit"])
            .into()),
        _ => Ok(()),
    }
}

fn ask_sync(record: &mut Record, vm: &Vm) -> Result<()> {
    let foreseen = SyncStage::foresee(record, vm).and_then(|mut dry| {
        KeysStage.predict(&mut dry, &Forecast::default())?;
        Ok(dry.status)
    });
    match foreseen {
        Ok(status) => {
            // A seed is only changed on the way to something else, which says more.
            let is_on_the_way = |change: &Change| change.setting == "seed" && has(record, Verb::Sync);
            let changes = status.changes.into_iter().filter(|change| !is_on_the_way(change)).collect();
            add_changes(record, changes, Verb::Sync);
            record.status.add_notes(status.notes.into_iter().filter(|note| note.verb.is_some()));
        }
        Err(error) if is_a_failed_read(error.failure.code) => return Err(error),
        // What stands in the way of a sync is a difference too.
        Err(error) => {
            let note = Note::new("vm", format!("cannot be synced: {}", error.failure)).verb(Verb::Edit);
            record.status.add_note(note.hint(error.failure.remedy()));
        }
    }
    Ok(())
}

fn is_a_failed_read(code: Code) -> bool {
    matches!(code, Code::Unreachable | Code::Timeout | Code::Unauthorized | Code::NotProxmox)
}

fn ask_rolls(record: &mut Record, vm: &Vm, mark: &Mark) {
    let [restart, replace] = [RollKind::Restart, RollKind::Replace].map(|kind| roll::reason(kind, record, vm, mark));
    record.status.add_notes(unsettled::pending_losses(record, vm, mark));
    record.status.add_notes(unsettled::missing_root(record, vm, mark));
    let is_spoken_of =
        |key: &String| record.status.notes.iter().any(|note| note.verb.is_some() && note.setting == *key);
    let is_news = !has(record, Verb::Restart) && !vm.config.pending.keys().all(is_spoken_of);
    if let Some(reason) = restart.filter(|_| is_news) {
        record.status.add_note(Note::new("vm", format!("needs a restart, {reason}")).verb(Verb::Restart));
    }
    // A verb that loses less may settle what `replace` would take the VM for.
    let is_told = [Verb::Replace, Verb::Sync, Verb::Upgrade].iter().any(|verb| has(record, *verb));
    if let Some(reason) = replace.filter(|_| !is_told) {
        record.status.add_note(Note::new("vm", format!("is outdated, and is {reason}")).verb(Verb::Replace));
    }
}

fn ask_prune(cluster: &Cluster, record: &mut Record, vm: Option<Vm>) -> Result<()> {
    let (mut dry, forecast) = (dry_copy(record, None), Forecast::default());
    let executor = Executor::forecasting(cluster, &forecast);
    match vm {
        Some(mut vm) => prune::tidy(&executor, &mut dry, &mut vm),
        None => prune::remove_seeds_of_the_absent(&executor, &mut dry),
    }
    .or_else(|error| match error.failure.code {
        Code::Protected | Code::NotOurs => {
            let note = Note::new("vm", format!("cannot be pruned: {}", error.failure)).verb(Verb::Edit);
            dry.status.add_note(note.hint(error.failure.remedy()));
            Ok(())
        }
        _ => Err(error),
    })?;
    // `apply` removes an unused seed that lies beside the one in use, and has said so.
    let is_told =
        |change: &Change| record.status.notes.iter().any(|note| note.before.is_some() && note.before == change.before);
    let changes = dry.status.changes.into_iter().filter(|change| !is_told(change)).collect();
    add_changes(record, changes, Verb::Prune);
    record.status.add_notes(dry.status.notes);
    Ok(())
}
