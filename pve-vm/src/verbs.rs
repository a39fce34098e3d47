//! What each verb does to one record.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{first_start, own_mark, settings};
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Method, Params, Result};
use pvepipe_record::{Action, Change, Code, Failure, Note, Phase, Power, Record};

/// A record that only names an image is `pve-image`'s alone.
fn is_about_a_vm(record: &Record) -> bool {
    record.name.is_some() || record.image.is_none() || !record.disks.is_empty()
}

fn with_cluster(record: &mut Record, job: impl FnOnce(&Cluster, &mut Record) -> Result<()>) -> Result<()> {
    if !is_about_a_vm(record) {
        return Ok(());
    }
    record.name()?;
    job(Cluster::for_record(record)?, record)
}

pub fn ensure(record: &mut Record, adopt: bool) -> Result<()> {
    with_cluster(record, |cluster, record| {
        let mut vm = cluster.ensure_exists(record, adopt)?;
        if Cluster::is_left_to_a_roll(record, &vm) {
            Ok(())
        } else {
            cluster.converge(record, &mut vm, &settings::step)
        }
    })
}

pub fn start(record: &mut Record, first_boot_only: bool) -> Result<()> {
    with_cluster(record, |cluster, record| {
        let mut vm = cluster.locate(record)?;
        if vm.is_template() {
            record.status.add_note(Note::new("power", "a template cannot be started"));
            return Ok(());
        }
        if !first_boot_only || own_mark(record, &vm)?.phase != Phase::Done {
            return cluster.start(record, &mut vm);
        }
        if !Cluster::is_left_to_a_roll(record, &vm) && known_power(cluster, record, &vm)? == Some(Power::Stopped) {
            let start = format!("pve-vm list --stack {} --name {} | pve-vm start", record.stack(), record.label());
            record.status.add_note(Note::new("power", "is stopped, and is left so: somebody stopped it").hint(start));
        }
        Ok(())
    })
}

/// Only a note rests on this, so what an earlier stage saw will do, unless that was before the first start.
fn known_power(cluster: &Cluster, record: &mut Record, vm: &Vm) -> Result<Option<Power>> {
    if record.status.power != Some(Power::Running) {
        record.status.power = cluster.survey(Age::fresh())?.guests.get(&vm.vmid).and_then(|guest| guest.power);
    }
    Ok(record.status.power)
}

pub fn stop(record: &mut Record, seconds: u32) -> Result<()> {
    with_cluster(record, |cluster, record| {
        let mut vm = cluster.locate(record)?;
        // If somebody else started it, this is the last chance to learn that it has booted.
        if own_mark(record, &vm)?.phase != Phase::Done && cluster.read_power(&mut vm)? == Power::Running {
            cluster.converge(record, &mut vm, &first_start::finish)?;
        }
        cluster.stop(record, &mut vm, seconds)
    })
}

pub fn destroy(record: &mut Record, seconds: u32) -> Result<()> {
    with_cluster(record, |cluster, record| cluster.destroy(record, seconds))
}

pub fn template(record: &mut Record) -> Result<()> {
    with_cluster(record, |cluster, record| {
        let mut vm = cluster.locate(record)?;
        if !vm.is_template() {
            convert(cluster, record, &mut vm)?;
            record.status.add_change(Change::new(Action::Template, "vm"));
        } else if own_mark(record, &vm)?.phase != Phase::Done {
            convert_left_over_disks(cluster, record, &vm)?;
            record.status.add_change(Change::set("mark", None, "is a template"));
        }
        cluster.converge(record, &mut vm, &first_start::finish)
    })
}

fn convert(cluster: &Cluster, record: &mut Record, vm: &mut Vm) -> Result<()> {
    if own_mark(record, vm)?.phase == Phase::New {
        cluster.be_the_only_one(record, vm)?;
        first_start::check_ready(record, vm, &own_mark(record, vm)?)?;
    }
    if vm.power.map_or_else(|| cluster.read_power(vm), Ok)? == Power::Running {
        let failure = Failure::new(Code::Refused, format!("VM {} is running, and cannot become a template", vm.vmid));
        return Err(failure.hint("pass the record through `pve-vm stop` first").into());
    }
    let mut tries = cluster.tries();
    while !record.status.dry_run && !vm.is_template() {
        say::info(&record.label(), "turning it into a template");
        let outcome = cluster.api.run(Method::POST, &format!("{}/template", vm.path()), &Params::new());
        if outcome.is_err() {
            cluster.api.let_finish(&vm.node, &vm.vmid.to_string())?;
        }
        cluster.reread(vm)?;
        match outcome {
            Ok(_) => break,
            // Proxmox sets the flag before it converts the disks, so the flag alone does not excuse a failed task.
            Err(error) if error.failure.code == Code::TaskFailed && !error.says("template to a template") => {
                return Err(error);
            }
            Err(error) if !vm.is_template() => tries.again(error)?,
            Err(_) => {}
        }
    }
    Ok(())
}

/// A conversion that failed half-way has set the flag, but left disks that no linked clone could use.
fn convert_left_over_disks(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<()> {
    cluster.api.let_finish(&vm.node, &vm.vmid.to_string())?;
    let (mut vm, mut tries) = (vm.clone(), cluster.tries());
    for (slot, _) in vm.config.disks().filter(|_| !record.status.dry_run) {
        let params = Params::from([("disk".into(), slot.to_string())]);
        loop {
            cluster.reread(&mut vm)?;
            if vm.config.drive(slot).is_none_or(|drive| drive.volume().contains(&format!("base-{}-", vm.vmid))) {
                break;
            }
            match cluster.api.run(Method::POST, &format!("{}/template", vm.path()), &params) {
                Ok(_) => break,
                Err(error) => tries.again(error)?,
            }
        }
    }
    Ok(())
}
