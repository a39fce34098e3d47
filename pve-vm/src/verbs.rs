//! What each verb does to one record.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{doubt, first_start, own_mark, settings};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Note, Phase, Power, Record};

fn with_cluster(record: &mut Record, job: impl FnOnce(&Cluster, &mut Record) -> Result<()>) -> Result<()> {
    if record.is_image_only() {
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
        // Only this start can say that this run began the first boot.
        record.status.first_boot = None;
        let (arrival, reported) = (Age::fresh(), record.status.instance.clone());
        let mut vm = cluster.locate(record)?;
        // If an earlier stage saw this very VM, records that arrive together can share one search for twins.
        let made = if reported.is_some() && reported == record.status.instance { arrival } else { Age::fresh() };
        if vm.is_template() {
            record.status.add_note(Note::new("power", "a template cannot be started"));
            return Ok(());
        }
        if !first_boot_only || own_mark(record, &vm)?.phase != Phase::Done {
            return cluster.start(record, &mut vm, made);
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
        doubt::check_to_stop(record, &vm, &own_mark(record, &vm)?)?;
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
    with_cluster(record, |cluster, record| cluster.make_template(record))
}
