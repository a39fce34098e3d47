//! Makes a domain, or finishes one. It is defined first, so that its mark claims each file before the file exists.

use pvepipe_record::{Action, Change, Code, Disk, Effect, Failure, Note, Phase, Slot, Verb};

use super::{GIB, Plan, Step, delete_if_present, drift, shared, virsh, virsh_with, write_mark};
use crate::host::{Card, Domain, Host, Link, Pool};
use crate::mark::Mark;
use crate::wanted::Wanted;
use crate::xml::Element;
use crate::{definition, names};

/// `uuid` and `kvm` are for a domain that has to be made.
pub fn ensure(host: &Host, pool: &Pool, wanted: &Wanted, uuid: &str, kvm: bool) -> Result<Plan, Failure> {
    let found = host.domain(&wanted.stack, &wanted.name)?;
    let booted = found.is_some_and(|(domain, mark)| domain.has_booted(mark));
    let mut plan = Plan { running: found.is_some_and(|(domain, _)| domain.live.is_some()), ..Plan::default() };
    if let Some(nat) = &wanted.network {
        let link = Link::Network(nat.name.clone());
        if found.is_none_or(|(domain, _)| domain.config.cards.iter().any(|card| card.link == link)) {
            shared::network(&mut plan, host, &wanted.stack, nat, booted)?;
        }
    }
    let mut mark = found.map_or_else(|| new_mark(wanted, uuid), |(_, mark)| mark.clone());
    match found {
        None => define(&mut plan, pool, wanted, &mark, kvm)?,
        Some((domain, _)) if booted => check_files(domain, pool, &mark, &[])?,
        Some(_) => {}
    }
    let domain = found.map(|(domain, _)| domain);
    if !booted {
        root_disk(&mut plan, host, pool, wanted, &mark)?;
    }
    for (slot, disk) in &wanted.disks {
        match domain.map(|domain| (domain, domain.config.drives.get(&names::device(*slot)))) {
            Some((domain, None)) => add_disk(&mut plan, pool, domain, &mut mark, *slot, disk)?,
            Some((domain, Some(drive))) => drift::disk(&mut plan, pool, domain, &mark, *slot, disk, drive),
            None => {}
        }
    }
    if !booted {
        let blank = wanted.disks.iter().filter(|(slot, _)| *slot != mark.root && mark.disks.contains(slot));
        for (slot, disk) in blank.filter(|(slot, _)| domain.is_none_or(|domain| has_drive(domain, *slot))) {
            plan.add(disk_change(*slot, disk), make_blank(pool, &mark, *slot, disk));
        }
        seed(&mut plan, pool, wanted, domain, &mut mark)?;
    }
    if let Some(domain) = domain {
        drift::settings(&mut plan, wanted, domain, &mark);
    }
    drift::autostart(&mut plan, wanted, domain, &mark);
    plan.notes.extend(drift::unfinished_roll(&mark));
    Ok(Plan { mark: Some(mark), ..plan })
}

fn new_mark(wanted: &Wanted, uuid: &str) -> Mark {
    Mark {
        stack: wanted.stack.clone(),
        name: wanted.name.clone(),
        uuid: uuid.into(),
        phase: Phase::New,
        base: names::base_file(&wanted.image),
        root: wanted.root,
        disks: wanted.disks.iter().map(|(slot, _)| *slot).collect(),
        first_boot: None,
        roll: None,
        rebuilds: 0,
        k3s: None,
    }
}

fn define(plan: &mut Plan, pool: &Pool, wanted: &Wanted, mark: &Mark, kvm: bool) -> Result<(), Failure> {
    if let Some(file) = mark.files().iter().find(|file| pool.volumes.contains_key(*file)) {
        return Err(shared::foreign_file(pool, file));
    }
    let xml = definition::domain(wanted, mark, pool, kvm);
    plan.add(Change::new(Action::Create, "vm").to(&wanted.name), [virsh_with(&["define"], &xml)]);
    if !kvm {
        plan.notes.push(Note::new("cpu", "it runs by plain emulation, which is many times slower than KVM"));
    }
    Ok(())
}

/// A blank disk in place of one that held data would hide the loss. The files in `going` need not be there.
pub fn check_files(domain: &Domain, pool: &Pool, mark: &Mark, going: &[String]) -> Result<(), Failure> {
    let gone = |file: &&String| domain.paths.contains(&pool.path(file)) && !pool.volumes.contains_key(*file);
    match mark
        .files()
        .iter()
        .chain([&mark.base])
        .filter(|file| !going.contains(file))
        .find(gone)
        .filter(|_| pool.state.active)
    {
        Some(file) => Err(Failure::new(Code::Unfinished, format!("{} is gone", pool.path(file)))
            .hint("put it back; or, if a destroy was cut short, run that again")),
        None => Ok(()),
    }
}

fn root_disk(plan: &mut Plan, host: &Host, pool: &Pool, wanted: &Wanted, mark: &Mark) -> Result<(), Failure> {
    let file = names::disk_file(&mark.name, mark.root);
    let same_origin = mark.base == names::base_file(&wanted.image) && mark.root == wanted.root;
    let Some((_, disk)) = wanted.disks.iter().find(|(slot, _)| *slot == mark.root).filter(|_| same_origin) else {
        let message = format!("it was begun from another image, {}, on {}", mark.base, mark.root);
        return Err(Failure::new(Code::Unfinished, message).hint("it has never booted: destroy it, and apply again"));
    };
    if pool.volumes.contains_key(&file) {
        return Ok(());
    }
    shared::base_image(plan, host, pool, wanted)?;
    let make = Step::MakeRoot { pool: pool.uuid.clone(), file, base_path: pool.path(&mark.base), bytes: bytes(disk) };
    plan.add(disk_change(mark.root, disk), [make]);
    Ok(())
}

fn add_disk(
    plan: &mut Plan,
    pool: &Pool,
    domain: &Domain,
    mark: &mut Mark,
    slot: Slot,
    disk: &Disk,
) -> Result<(), Failure> {
    if disk.from_image {
        plan.notes.push(
            Note::new(slot, "the domain has no such disk, and its root disk stays")
                .verb(Verb::Edit)
                .hint(drift::REBUILD),
        );
        return Ok(());
    }
    let file = names::disk_file(&mark.name, slot);
    let claim = mark.disks.insert(slot).then(|| write_mark(mark));
    if claim.is_some() && pool.volumes.contains_key(&file) {
        return Err(shared::foreign_file(pool, &file));
    }
    let attach = attach(mark, &definition::drive(slot, disk, mark, pool));
    let change = disk_change(slot, disk).effect(if domain.live.is_some() { Effect::Restart } else { Effect::Now });
    plan.add(change, claim.into_iter().chain(make_blank(pool, mark, slot, disk)).chain([attach]));
    plan.notes.extend(disk.when_added.iter().filter(|_| domain.has_booted(mark)).map(|advice| Note::new(slot, advice)));
    Ok(())
}

fn make_blank(pool: &Pool, mark: &Mark, slot: Slot, disk: &Disk) -> Option<Step> {
    let file = names::disk_file(&mark.name, slot);
    let volume = definition::volume(&file, "qcow2", bytes(disk), None);
    (!pool.volumes.contains_key(&file)).then(|| virsh_with(&["vol-create", "--pool", &pool.uuid], &volume))
}

fn seed(
    plan: &mut Plan,
    pool: &Pool,
    wanted: &Wanted,
    domain: Option<&Domain>,
    mark: &mut Mark,
) -> Result<(), Failure> {
    let file = names::seed_file(&mark.name);
    let present = wanted.rendered.is_none() || pool.volumes.contains_key(&file);
    if present && mark.first_boot.as_ref() == Some(&wanted.first_boot) {
        return Ok(());
    }
    let mut steps: Vec<_> = mark.first_boot.take().map(|_| write_mark(mark)).into_iter().collect();
    let has_drive = domain.map_or(wanted.rendered.is_some(), |domain| has_drive(domain, names::SEED_SLOT));
    if let Some(rendered) = &wanted.rendered {
        let cards: &[Card] = domain.map_or(&wanted.cards, |domain| &domain.config.cards);
        let macs: Vec<_> = cards.iter().map(|card| Some(card.mac.clone())).collect();
        let seed = pvepipe_seed::Files::new(rendered, &macs)?;
        steps.extend(delete_if_present(pool, &file));
        steps.push(Step::PutSeed { pool: pool.uuid.clone(), file: file.clone(), seed });
        steps.extend((!has_drive).then(|| attach(mark, &definition::seed_drive(mark, pool))));
    } else if has_drive {
        steps.push(virsh(&["detach-disk", &mark.uuid, &names::device(names::SEED_SLOT), "--config"]));
    }
    mark.first_boot = Some(wanted.first_boot.clone());
    steps.push(write_mark(mark));
    plan.add(wanted.rendered.as_ref().map(|_| Change::new(Action::Transfer, "seed").to(file)), steps);
    Ok(())
}

fn attach(mark: &Mark, device: &Element) -> Step {
    virsh_with(&["attach-device", "--domain", &mark.uuid, "--config"], device)
}

fn has_drive(domain: &Domain, slot: Slot) -> bool {
    domain.config.drives.contains_key(&names::device(slot))
}

fn bytes(disk: &Disk) -> u64 {
    u64::from(disk.size_gib.unwrap_or_default()) * GIB
}

fn disk_change(slot: Slot, disk: &Disk) -> Change {
    Change::set(slot, None, disk.size_gib.map_or("the image's size".into(), |size| format!("{size} GiB")))
}
