//! Why a domain is due for a roll, what would halt that half-way, and how it is taken down.

use pvepipe_record::{Action, Change, Code, Failure, Phase, Slot};
use pvepipe_roll::{Roll, RollKind, RollStep};

use super::{Plan, Step, delete_if_present, drift, ensure, shared, write_mark};
use crate::host::{Domain, Hardware, Host, Pool, not_ours};
use crate::mark::{Mark, Owner};
use crate::names;
use crate::wanted::Wanted;

/// Why the domain needs rolling, even though nobody named it.
pub fn reason(kind: RollKind, wanted: &Wanted, domain: &Domain, mark: &Mark) -> Option<String> {
    if kind == RollKind::Restart {
        let pending = pending(domain.live.as_ref()?, &domain.config);
        return (!pending.is_empty()).then(|| format!("to apply {}", pending.join(", ")));
    }
    let base = names::base_file(&wanted.image);
    if base != mark.base {
        return Some(format!("to be built from {base}"));
    }
    (mark.first_boot.as_ref() != Some(&wanted.first_boot)).then(|| "to boot from the record's cloud-init".into())
}

fn pending(live: &Hardware, config: &Hardware) -> Vec<&'static str> {
    let macs = |hardware: &Hardware| Vec::from_iter(hardware.cards.iter().map(|card| card.mac.clone()));
    let settings = [
        ("cores", live.cores.maximum != config.cores.maximum),
        ("memory", live.memory_mib.maximum != config.memory_mib.maximum),
        ("disks", live.drives != config.drives),
        ("cards", macs(live) != macs(config)),
    ];
    settings.into_iter().filter_map(|(setting, differs)| differs.then_some(setting)).collect()
}

/// The plan for a domain whose files a `replace` may have taken away. Only that roll may touch it.
pub fn left_alone(host: &Host, stack: &str, name: &str) -> Option<Plan> {
    let (domain, mark) = host.domain(stack, name).ok().flatten().filter(|(_, mark)| is_being_rebuilt(mark))?;
    let (notes, running) = (Vec::from_iter(drift::unfinished_roll(mark)), domain.live.is_some());
    Some(Plan { notes, running, mark: Some(mark.clone()), ..Plan::default() })
}

fn is_being_rebuilt(mark: &Mark) -> bool {
    mark.roll == Some(Roll { kind: RollKind::Replace, step: RollStep::Down })
}

pub fn advance(mark: &Mark, roll: Option<Roll>) -> Plan {
    let mut plan = Plan::default();
    plan.add(None, (mark.roll != roll).then(|| write_mark(&Mark { roll, ..mark.clone() })));
    plan
}

/// The slots that `replace` erases.
pub fn erased(wanted: &Wanted, mark: &Mark) -> Vec<Slot> {
    let wiped = wanted.disks.iter().filter(|(slot, disk)| disk.wipe_on_replace && mark.disks.contains(slot));
    [mark.root].into_iter().chain(wiped.map(|(slot, _)| *slot)).collect()
}

/// Stops the domain. For `replace`, it leaves it as one that has never booted and lacks its root disk, which `ensure`
/// then finishes. It is the same after any of its steps, so a run that was cut short begins with it again.
pub fn take_down(kind: RollKind, host: &Host, pool: &Pool, wanted: &Wanted) -> Result<Plan, Failure> {
    let (domain, mark) = found(host, wanted)?;
    if domain.conditions.is_saved {
        let hint = format!("resume it first: `virsh start {}`", domain.name);
        return Err(Failure::new(Code::Locked, "it is hibernated").hint(hint));
    }
    let mut plan = Plan::default();
    let down = Mark { roll: Some(Roll { kind, step: RollStep::Down }), ..mark.clone() };
    plan.add(None, [write_mark(&down)]);
    plan.add(None, domain.live.is_some().then(|| Step::Stop { uuid: domain.uuid.clone(), gently: true }));
    if kind == RollKind::Restart {
        ensure::check_files(domain, pool, mark, &[])?;
        return Ok(Plan { mark: Some(down), ..plan });
    }
    check_replace(host, pool, wanted, domain, mark)?;
    for slot in erased(wanted, mark) {
        let file = names::disk_file(&mark.name, slot);
        plan.add(Change::new(Action::Remove, slot).from(&file), delete_if_present(pool, &file));
    }
    let base = names::base_file(&wanted.image);
    if base != mark.base && !is_needed_by_others(host, pool, mark, &mark.base) {
        plan.add(Change::new(Action::Remove, "image").from(&mark.base), delete_if_present(pool, &mark.base));
    }
    let anew = Mark { phase: Phase::New, base, first_boot: None, rebuilds: mark.rebuilds + 1, ..down };
    let rebase =
        Step::Rebase { uuid: mark.uuid.clone(), device: names::device(mark.root), base_path: pool.path(&anew.base) };
    plan.add(None, [rebase, write_mark(&anew)]);
    Ok(Plan { mark: Some(anew), ..plan })
}

pub fn found<'a>(host: &'a Host, wanted: &Wanted) -> Result<(&'a Domain, &'a Mark), Failure> {
    match host.domain(&wanted.stack, &wanted.name)? {
        Some((domain, mark)) if domain.has_booted(mark) || mark.roll.is_some() => Ok((domain, mark)),
        Some(_) => Err(Failure::new(Code::Unfinished, "it has not had its first boot").hint("apply first")),
        None => Err(Failure::new(Code::NoSuchVm, "libvirt has no such domain").hint("apply first")),
    }
}

fn check_replace(host: &Host, pool: &Pool, wanted: &Wanted, domain: &Domain, mark: &Mark) -> Result<(), Failure> {
    if domain.conditions.has_snapshots {
        let hint = format!("remove them first: `virsh snapshot-list {}` names them", domain.name);
        return Err(Failure::new(Code::Refused, "it has snapshots, which need its root disk").hint(hint));
    }
    if wanted.root != mark.root {
        let message = format!("its root disk is on {}, and the record has it on {}", mark.root, wanted.root);
        return Err(Failure::new(Code::InvalidRecord, message).hint("leave it where it is, or destroy the domain"));
    }
    let mut going = vec![names::seed_file(&mark.name), mark.base.clone()];
    for slot in erased(wanted, mark) {
        let file = names::disk_file(&mark.name, slot);
        let path = pool.path(&file);
        if domain.config.drives.get(&names::device(slot)).is_none_or(|drive| drive.path.as_ref() != Some(&path)) {
            return Err(not_ours(format!("{slot} does not hold {path}")).hint("put that file back first"));
        }
        if is_needed_by_others(host, pool, mark, &file) {
            return Err(
                not_ours(format!("another domain or disk needs {path}")).hint("take it away from that one first")
            );
        }
        going.push(file);
    }
    let base = names::base_file(&wanted.image);
    if pool.volumes.contains_key(&base) && !host.domains_of(&mark.stack).any(|(_, mark)| mark.base == base) {
        return Err(shared::foreign_file(pool, &base));
    }
    ensure::check_files(domain, pool, mark, &going)
}

fn is_needed_by_others(host: &Host, pool: &Pool, mark: &Mark, file: &str) -> bool {
    let (path, own_root) = (pool.path(file), names::disk_file(&mark.name, mark.root));
    let needs = |other: &Domain| {
        let claims = matches!(&other.owner, Owner::Us(its) if its.stack == mark.stack && its.base == file);
        claims || other.paths.contains(&path) || other.pools.contains(&pool.name)
    };
    host.domains.iter().filter(|other| other.uuid != mark.uuid).any(needs)
        || pool.volumes.iter().any(|(name, volume)| *name != own_root && volume.backing.as_ref() == Some(&path))
}

/// What `ensure` will do once `taken_down` has been done, so that a failure shows while the domain is still up.
pub fn foresee(host: &Host, wanted: &Wanted, taken_down: &Plan) -> Result<Plan, Failure> {
    let mut host = host.clone();
    super::forget(&mut host, taken_down);
    for mark in taken_down.mark.iter() {
        for domain in host.domains.iter_mut().filter(|domain| domain.uuid == mark.uuid) {
            (domain.live, domain.owner) = (None, Owner::Us(mark.clone()));
        }
    }
    rebuild(&host, wanted)
}

pub fn rebuild(host: &Host, wanted: &Wanted) -> Result<Plan, Failure> {
    ensure(host, open_pool(host, &wanted.stack)?, wanted, &found(host, wanted)?.1.uuid, true)
}

/// Only then are its files seen.
pub fn open_pool<'a>(host: &'a Host, stack: &str) -> Result<&'a Pool, Failure> {
    let pool = host.pool(stack).filter(|pool| pool.state.active);
    pool.ok_or_else(|| Failure::new(Code::Unfinished, "the stack's storage pool is not active").hint("apply first"))
}
