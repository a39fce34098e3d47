//! What a stack's domains share: the pool, the network and the base image.

use pvepipe_record::{Action, Change, Code, Failure, Note, Verb};

use super::{Job, Plan, Step, delete_if_present, virsh, virsh_with};
use crate::definition;
use crate::host::{Domain, Host, Pool, State, not_ours};
use crate::mark::{Mark, Owner};
use crate::names;
use crate::wanted::{Nat, Wanted};

/// The stack's pool as it is or will be, and the job that makes it show its files.
pub fn open_pool(host: &Host, stack: &str, parent: &str) -> Result<(Pool, Option<Job>), Failure> {
    let name = names::pool(stack);
    let mut steps = Vec::new();
    let pool = match host.pool(stack) {
        Some(pool) => pool.clone(),
        None if host.pools.iter().any(|pool| pool.name == name) => {
            return Err(not_ours(format!("libvirt has a storage pool {name} that pvepipe did not make")));
        }
        None => {
            // A domain that has outlived its pool's definition still says where the files are.
            let root_of = |(domain, mark): (&Domain, &Mark)| {
                let suffix = format!("/{}", names::disk_file(&mark.name, mark.root));
                domain.paths.iter().find_map(|path| path.strip_suffix(&suffix)).map(str::to_owned)
            };
            let folder = host.domains_of(stack).find_map(root_of).unwrap_or_else(|| format!("{parent}/{name}"));
            let pool =
                Pool { name, uuid: names::pool_uuid(stack), folder, state: State::default(), volumes: [].into() };
            steps.push(virsh_with(&["pool-define"], &definition::pool(&pool)));
            pool
        }
    };
    if !pool.state.active {
        steps.extend([virsh(&["pool-autostart", &pool.uuid]), virsh(&["pool-start", &pool.uuid, "--build"])]);
    }
    let job = Job { change: Some(Change::set("folder", None, &pool.folder)), steps };
    Ok((pool, Some(job).filter(|job| !job.steps.is_empty())))
}

pub fn network(plan: &mut Plan, host: &Host, stack: &str, nat: &Nat, booted: bool) -> Result<(), Failure> {
    let shown = format!("{} ({})", nat.name, nat.gateway);
    let Some(network) = host.network(stack, &nat.name)? else {
        let uuid = names::network_uuid(stack, &nat.name);
        let define = virsh_with(&["net-define"], &definition::network(stack, nat));
        plan.add(
            Change::set("network", None, shown),
            [define, virsh(&["net-autostart", &uuid]), virsh(&["net-start", &uuid])],
        );
        return Ok(());
    };
    if network.gateway != Some(nat.gateway) {
        let has = network.gateway.map_or("another address".into(), |gateway| gateway.to_string());
        let message = format!("the network {} has {has}, not {}", nat.name, nat.gateway);
        let hint = "destroy the domains on it first, or name another network";
        if !booted {
            return Err(Failure::new(Code::Conflict, message).hint(hint));
        }
        plan.notes.push(Note::new("network", message).verb(Verb::Edit).hint(hint));
    }
    if !network.state.active {
        let autostart = (!network.state.autostart).then(|| virsh(&["net-autostart", &network.uuid]));
        let change = Change::set("network", Some("stopped"), &network.name);
        plan.add(change, autostart.into_iter().chain([virsh(&["net-start", &network.uuid])]));
    }
    Ok(())
}

/// An upload has no other sign of being whole than that a disk was then built on it.
pub fn base_image(plan: &mut Plan, host: &Host, pool: &Pool, wanted: &Wanted) -> Result<(), Failure> {
    let file = names::base_file(&wanted.image);
    let path = pool.path(&file);
    if pool.volumes.contains_key(&file) && !host.domains_of(&wanted.stack).any(|(_, mark)| mark.base == file) {
        return Err(foreign_file(pool, &file));
    }
    let backs_a_disk = pool.volumes.values().any(|volume| volume.backing.as_ref() == Some(&path))
        || host.domains.iter().any(|domain| {
            !matches!(domain.owner, Owner::Us(_)) && domain.paths.contains(&path) && pool.volumes.contains_key(&file)
        })
        || host.domains_of(&wanted.stack).any(|(domain, mark)| mark.base == file && domain.has_booted(mark));
    if !backs_a_disk {
        let put = Step::PutImage { pool: pool.uuid.clone(), file: file.clone(), image: wanted.image.clone() };
        plan.add(
            Change::new(Action::Transfer, "image").to(&file),
            delete_if_present(pool, &file).into_iter().chain([put]),
        );
    } else if pool.state.active && !pool.volumes.contains_key(&file) {
        // The URL may serve other bytes by now, which would corrupt those disks.
        return Err(Failure::new(Code::Unfinished, format!("{path} is gone, and disks are built on it"))
            .hint("put that very file back, or destroy the domains that need it"));
    }
    Ok(())
}

pub fn foreign_file(pool: &Pool, file: &str) -> Failure {
    not_ours(format!("{} exists, and belongs to no domain of this stack", pool.path(file)))
}
