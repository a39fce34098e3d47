//! The least privileges with which a set of records can be applied, compared, replaced and destroyed.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use pvepipe_decide::plan::inheritance;
use pvepipe_decide::plan::privileges::{self, Grant, Privilege};
use pvepipe_record::{Delivery, Inherited, Record, Transfer};

const SEEDS: &[&str] = &["Datastore.AllocateSpace", "Datastore.AllocateTemplate", "Datastore.Allocate"];

const USER: &str = "pvepipe@pve";

const SEEDS_ON_LOCAL: &str = "# Seeds will go on `local`, which ties each VM to its node until its seed is ejected. If you \
    have a shared storage for ISOs, name it in seed_datastore (in a record, cloud_init.seed.storage) and print this again.";

const WIDE_FOR_HA: &str = "# `ha` takes Sys.Console on /, as Proxmox has no narrower privilege for HA. That is wide: it \
    controls HA for every guest. To do without, leave `ha` out and add the VMs to HA yourself.";

/// A verb that needs more than `apply` does.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Verb {
    Sync,
    Prune,
    Snapshot,
    Rollback,
}

type Grants = BTreeMap<String, BTreeSet<&'static str>>;

/// A record does not say where its VM's disks and cards are now, so leaving or freeing those takes the level above.
fn for_verb(record: &Record, verb: Verb) -> Vec<(String, &'static [&'static str])> {
    let seed_storage = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.seed.storage.as_deref());
    let on_seeds = (format!("/storage/{}", seed_storage.unwrap_or("local")), SEEDS);
    let mut grants: Vec<(String, &[&str])> = Vec::new();
    // A volume's size and age tell the one that was left for `prune` from a later one of its name.
    if verb != Verb::Snapshot {
        grants.push(("/storage".into(), &["Datastore.Audit"]));
    }
    match verb {
        Verb::Sync => {
            grants.push(("/vms".into(), &["VM.Migrate", "VM.Config.Network"]));
            // The record no longer names the setting that is to come off.
            grants.push(("/vms".into(), &["VM.Config.CPU", "VM.Config.Memory", "VM.Config.HWType"]));
            grants.push(("/storage".into(), &["Datastore.AllocateSpace"]));
            grants.push(("/sdn/zones/localnetwork".into(), &["SDN.Use"]));
            if record.pool.is_some() {
                grants.push(("/pool".into(), &["Pool.Allocate", "Pool.Audit"]));
            }
            // An ISO takes the place of Proxmox's own drive, where that would start a first boot again.
            if record.delivery().is_some() || record.template.is_some() {
                grants.push(("/vms".into(), &["VM.Config.CDROM", "VM.Config.Cloudinit"]));
                grants.push(on_seeds);
            }
        }
        Verb::Prune => {
            grants.push(("/storage".into(), &["Datastore.AllocateSpace"]));
            grants.extend(record.delivery().map(|_| on_seeds));
            if let Some(image) = &record.image {
                grants.push((format!("/storage/{}", image.storage()), &["Datastore.Allocate"]));
            }
        }
        Verb::Snapshot => grants.push(("/vms".into(), &["VM.Snapshot"])),
        Verb::Rollback => grants.push(("/vms".into(), &["VM.Snapshot.Rollback"])),
    }
    grants
}

fn grants(records: &[Record], verbs: &[Verb]) -> Grants {
    let mut grants = Grants::new();
    let mut grant = |path: String, privileges: &[&'static str]| grants.entry(path).or_default().extend(privileges);
    // Where the cluster chooses, as with a template's own storage, the grant is on the level above.
    let below = |top: &str, name: Option<&str>| name.map_or(top.to_owned(), |name| format!("{top}/{name}"));
    for record in records {
        let mut on_vms = vec!["VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Config.Options", "VM.Config.Disk"];
        let is_clone = record.template.is_some();
        on_vms.extend(if is_clone { ["VM.Clone", "VM.Migrate"] } else { ["VM.Config.CPU", "VM.Config.HWType"] });
        on_vms.extend((!record.nics.is_empty()).then_some("VM.Config.Network"));
        on_vms.extend(record.delivery().iter().flat_map(|_| ["VM.Config.CDROM", "VM.Config.Cloudinit"]));
        on_vms.extend(record.cdrom.is_some().then_some("VM.Config.CDROM"));
        // A clone whose template has no address gets DHCP, even if its record says nothing of cloud-init.
        on_vms.extend(is_clone.then_some("VM.Config.Cloudinit"));
        for needed in record.settings().flat_map(|(key, value)| privileges::for_setting(&key, &value)) {
            match needed {
                Grant::OnVm(privilege) => on_vms.push(privilege.name()),
                Grant::At(path, Privilege::CpuModel) => {
                    grant(path, &["Mapping.Use"]);
                    // Proxmox VE 8 asks for this instead.
                    grant("/nodes".into(), &["Sys.Audit"]);
                }
                Grant::At(path, privilege) => grant(path, &[privilege.name()]),
                Grant::Root => {}
            }
        }
        // A VM that a run has left half-made is placed again by the next.
        on_vms.extend((record.nodes().len() > 1).then_some("VM.Migrate"));
        grant("/vms".into(), &on_vms);
        let nodes: Vec<_> = match record.nodes() {
            [] => vec!["/nodes".to_owned()],
            nodes => nodes.iter().map(|node| format!("/nodes/{node}")).collect(),
        };
        // Placement compares the nodes' memory.
        if nodes.len() > 1 {
            nodes.iter().for_each(|node| grant(node.clone(), &["Sys.Audit"]));
        }
        if record.ha.is_some() {
            grant("/".into(), &["Sys.Audit", "Sys.Console"]);
        }
        // Without it, `status` cannot see the VM's pool.
        if let Some(pool) = &record.pool {
            grant(format!("/pool/{pool}"), &["Pool.Audit"]);
        }
        verbs.iter().flat_map(|verb| for_verb(record, *verb)).for_each(|(path, privileges)| grant(path, privileges));

        let named = record.disks.iter().filter_map(|disk| disk.storage.as_deref()).map(Some);
        named
            .chain(is_clone.then_some(None))
            .for_each(|storage| grant(below("/storage", storage), &["Datastore.AllocateSpace"]));
        for image in record.image.iter().chain(record.cdrom.as_deref()) {
            grant(below("/storage", Some(image.storage())), &["Datastore.AllocateSpace", "Datastore.AllocateTemplate"]);
            if image.url.is_some() && image.transfer != Transfer::Upload {
                nodes.iter().for_each(|node| grant(node.clone(), &["Sys.AccessNetwork"]));
            }
        }
        let cloud_init = record.cloud_init.clone().unwrap_or_default();
        let seed_storage = cloud_init.seed.storage.as_deref();
        match record.delivery() {
            Some(Delivery::Iso) => grant(below("/storage", seed_storage.or(Some("local"))), SEEDS),
            Some(Delivery::Snippet) => grant(
                below("/storage", Some(cloud_init.snippet.unwrap_or_default().storage())),
                &["Datastore.AllocateSpace", "Datastore.Allocate"],
            ),
            _ => {}
        }
        // Without `dns_servers`, a seed with static addresses repeats the node's resolver.
        let is_seeded = matches!(record.delivery(), Some(Delivery::Iso | Delivery::Snippet));
        if is_seeded && inheritance::lacks_resolver(record, &Inherited::default()) {
            nodes.iter().for_each(|node| grant(node.clone(), &["Sys.Audit"]));
        }
        if let Some(storage) = seed_storage {
            grant(below("/storage", Some(storage)), &["Datastore.AllocateSpace"]);
        }
        let bridges = record.nics.iter().map(|nic| nic.bridge.as_deref()).chain(is_clone.then_some(None));
        bridges.for_each(|bridge| grant(below("/sdn/zones/localnetwork", bridge), &["SDN.Use"]));
    }
    // A grant on a path takes the place of what that path would inherit, so it must repeat that.
    for (above, mut inherited) in grants.clone() {
        // HA needs this on / alone.
        inherited.remove("Sys.Console");
        let is_below =
            |path: &str| path.strip_prefix(above.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'));
        grants.iter_mut().filter(|(path, _)| is_below(path)).for_each(|(_, privileges)| privileges.extend(&inherited));
    }
    grants
}

/// Shell commands for a Proxmox node. Every name in them has passed the record's checks.
pub fn commands(records: &[Record], verbs: &[Verb]) -> Vec<String> {
    let mut lines = vec![
        "# Run these on a Proxmox node. For an SDN VNet, put its zone in place of localnetwork.".to_owned(),
        format!("pveum user add {USER}"),
    ];
    let has_seed_storage =
        |record: &Record| record.cloud_init.iter().any(|cloud_init| cloud_init.seed.storage.is_some());
    if records.iter().any(|record| record.delivery() == Some(Delivery::Iso) && !has_seed_storage(record)) {
        lines.insert(1, SEEDS_ON_LOCAL.to_owned());
    }
    if records.iter().any(|record| record.ha.is_some()) {
        lines.insert(1, WIDE_FOR_HA.to_owned());
    }
    let mut roles = BTreeSet::new();
    for (path, privileges) in grants(records, verbs) {
        let (role, add_role) = pvepipe_cluster::role(&privileges);
        lines.extend(roles.insert(role.clone()).then_some(add_role));
        let reach = pvepipe_cluster::reach(&privileges);
        lines.push(format!(
            "pveum acl modify {} --users {USER} --roles {role}{reach}",
            path.replace(|c: char| !c.is_ascii_alphanumeric() && !"/._-".contains(c), "_")
        ));
    }
    lines.push(format!("pveum user token add {USER} pvepipe --privsep 0"));
    lines.push(format!("# Then, with the value that it prints: export PROXMOX_VE_API_TOKEN='{USER}!pvepipe=VALUE'"));
    lines
}
