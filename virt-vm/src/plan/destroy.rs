//! Removes a domain. Its files go before it does, since only its mark says that they are ours.

use pvepipe_record::{Action, Change, Failure, Note};

use super::{Plan, Step, delete_if_present, virsh};
use crate::host::{Domain, Host, Pool};
use crate::mark::{Mark, Owner};

/// Also removes what a run that was cut short left of the stack, even if the domain is gone.
pub fn destroy(host: &Host, stack: &str, name: &str) -> Result<Plan, Failure> {
    let mut plan = Plan::default();
    let found = host.domain(stack, name)?;
    let others: Vec<_> =
        host.domains.iter().filter(|other| found.is_none_or(|(ours, _)| ours.uuid != other.uuid)).collect();
    let mut pool = host.pool(stack).cloned();
    if let Some((domain, mark)) = found {
        remove_domain(&mut plan, domain, mark, pool.as_mut(), &others);
    }
    for network in host.networks.iter().filter(|network| network.stack == Owner::Us(stack.into())) {
        if !others.iter().any(|other| other.uses_network(network)) {
            let stop = network.state.active.then(|| virsh(&["net-destroy", &network.uuid]));
            let steps = stop.into_iter().chain([virsh(&["net-undefine", &network.uuid])]);
            plan.add(Change::new(Action::Remove, "network").from(&network.name), steps);
        }
    }
    if let Some(pool) = pool {
        let inside = pool.path("");
        let needs = |other: &&Domain| {
            let of_stack = matches!(&other.owner, Owner::Us(mark) if mark.stack == stack);
            of_stack || other.pools.contains(&pool.name) || other.paths.iter().any(|path| path.starts_with(&inside))
        };
        if !others.iter().any(needs) {
            remove_pool(&mut plan, &pool);
        }
    }
    Ok(plan)
}

/// Leaves in `pool` the files that stay.
fn remove_domain(plan: &mut Plan, domain: &Domain, mark: &Mark, pool: Option<&mut Pool>, others: &[&Domain]) {
    let mut deletions = Vec::new();
    let mut kept = domain.paths.clone();
    if let Some(pool) = pool {
        for file in mark.files().iter().chain([&mark.base]) {
            let path = pool.path(file);
            let claimed = |other: &&Domain| matches!(&other.owner, Owner::Us(its) if its.stack == mark.stack && its.base == *file);
            let user = others.iter().find(|other| other.paths.contains(&path) || other.pools.contains(&pool.name));
            let overlay = pool.volumes.iter().find(|(_, volume)| volume.backing.as_ref() == Some(&path));
            match user.map(|user| &user.name).or(overlay.map(|(overlay, _)| overlay)) {
                // Nobody writes to a base image.
                _ if others.iter().any(claimed) => drop(kept.remove(&path)),
                Some(user) => plan.notes.push(Note::new("vm", format!("{path} stays, because {user} may need it"))),
                None => {
                    deletions.extend(delete_if_present(pool, file));
                    pool.volumes.remove(file);
                    kept.remove(&path);
                }
            }
        }
    }
    // Only a file that outlives the domain is worth waiting for.
    let stop = domain.live.is_some().then(|| Step::Stop { uuid: domain.uuid.clone(), gently: !kept.is_empty() });
    let flags = ["--managed-save", "--snapshots-metadata", "--checkpoints-metadata", "--nvram"];
    let undefine = virsh(&[&["undefine", &domain.uuid], &flags[..]].concat());
    plan.add(
        Change::new(Action::Destroy, "vm").from(&domain.name),
        stop.into_iter().chain(deletions).chain([undefine]),
    );
}

fn remove_pool(plan: &mut Plan, pool: &Pool) {
    let mut steps: Vec<_> = pool.state.active.then(|| virsh(&["pool-destroy", &pool.uuid])).into_iter().collect();
    if pool.volumes.is_empty() {
        steps.push(virsh(&["pool-delete", &pool.uuid]));
    } else {
        let files: Vec<_> = pool.volumes.keys().map(String::as_str).collect();
        plan.notes.push(Note::new("folder", format!("{} stays, because it holds {}", pool.folder, files.join(", "))));
    }
    steps.push(virsh(&["pool-undefine", &pool.uuid]));
    plan.add(Change::new(Action::Remove, "folder").from(&pool.folder), steps);
}

/// Takes from `host` what the plan removes, so that the next record's plan knows whether it is the last.
pub fn forget(host: &mut Host, plan: &Plan) {
    for step in plan.jobs.iter().flat_map(|job| &job.steps) {
        let Step::Virsh { arguments, .. } = step else { continue };
        match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["undefine", uuid, ..] => host.domains.retain(|domain| domain.uuid != uuid),
            ["net-undefine", uuid] => host.networks.retain(|network| network.uuid != uuid),
            ["pool-undefine", uuid] => host.pools.retain(|pool| pool.uuid != uuid),
            ["vol-delete", "--pool", uuid, "--vol", file] => {
                host.pools.iter_mut().filter(|pool| pool.uuid == uuid).for_each(|pool| drop(pool.volumes.remove(file)));
            }
            _ => {}
        }
    }
}
