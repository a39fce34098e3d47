//! The least privileges with which a set of records can be applied, replaced and destroyed.

use std::collections::{BTreeMap, BTreeSet};

use pvepipe_decide::plan::inheritance;
use pvepipe_decide::plan::privileges::{self, Grant, Privilege};
use pvepipe_record::{Delivery, Inherited, Record, Transfer};

const USER: &str = "pvepipe@pve";

const SEEDS_ON_LOCAL: &str = "# Seeds will go on `local`, which ties each VM to its node until its seed is ejected. If you \
    have a shared storage for ISOs, name it in seed_datastore (in a record, cloud_init.seed.storage) and print this again.";

type Grants = BTreeMap<String, BTreeSet<&'static str>>;

fn grants(records: &[Record]) -> Grants {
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
        for needed in record.settings().flat_map(|(key, value)| privileges::for_setting(key, &value)) {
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
        grant("/vms".into(), &on_vms);

        let named = record.disks.iter().filter_map(|disk| disk.storage.as_deref()).map(Some);
        named
            .chain(is_clone.then_some(None))
            .for_each(|storage| grant(below("/storage", storage), &["Datastore.AllocateSpace"]));
        for image in record.image.iter().chain(record.cdrom.as_deref()) {
            grant(below("/storage", Some(image.storage())), &["Datastore.AllocateSpace", "Datastore.AllocateTemplate"]);
            if image.url.is_some() && image.transfer != Transfer::Upload {
                grant(below("/nodes", record.node.as_deref()), &["Sys.AccessNetwork"]);
            }
        }
        let cloud_init = record.cloud_init.clone().unwrap_or_default();
        let seed_storage = cloud_init.seed.storage.as_deref();
        match record.delivery() {
            Some(Delivery::Iso) => {
                let privileges = ["Datastore.AllocateSpace", "Datastore.AllocateTemplate", "Datastore.Allocate"];
                grant(below("/storage", seed_storage.or(Some("local"))), &privileges);
            }
            Some(Delivery::Snippet) => grant(
                below("/storage", Some(cloud_init.snippet.unwrap_or_default().storage())),
                &["Datastore.AllocateSpace", "Datastore.Allocate"],
            ),
            _ => {}
        }
        // Without `dns_servers`, a seed with static addresses repeats the node's resolver.
        let is_seeded = matches!(record.delivery(), Some(Delivery::Iso | Delivery::Snippet));
        if is_seeded && inheritance::lacks_resolver(record, &Inherited::default()) {
            grant(below("/nodes", record.node.as_deref()), &["Sys.Audit"]);
        }
        if let Some(storage) = seed_storage {
            grant(below("/storage", Some(storage)), &["Datastore.AllocateSpace"]);
        }
        let bridges = record.nics.iter().map(|nic| nic.bridge.as_deref()).chain(is_clone.then_some(None));
        bridges.for_each(|bridge| grant(below("/sdn/zones/localnetwork", bridge), &["SDN.Use"]));
    }
    // A grant on a path takes the place of what that path would inherit, so it must repeat that.
    for (above, inherited) in grants.clone() {
        let is_below =
            |path: &str| path.strip_prefix(above.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'));
        grants.iter_mut().filter(|(path, _)| is_below(path)).for_each(|(_, privileges)| privileges.extend(&inherited));
    }
    grants
}

/// Shell commands for a Proxmox node. Every name in them has passed the record's checks.
pub fn commands(records: &[Record]) -> Vec<String> {
    let mut lines = vec![
        "# Run these on a Proxmox node. For an SDN VNet, put its zone in place of localnetwork.".to_owned(),
        format!("pveum user add {USER}"),
    ];
    let has_seed_storage =
        |record: &Record| record.cloud_init.iter().any(|cloud_init| cloud_init.seed.storage.is_some());
    if records.iter().any(|record| record.delivery() == Some(Delivery::Iso) && !has_seed_storage(record)) {
        lines.insert(1, SEEDS_ON_LOCAL.to_owned());
    }
    let mut roles = BTreeSet::new();
    for (path, privileges) in grants(records) {
        let (role, add_role) = pvepipe_cluster::role(&privileges);
        lines.extend(roles.insert(role.clone()).then_some(add_role));
        lines.push(format!(
            "pveum acl modify {} --users {USER} --roles {role}",
            path.replace(|c: char| !c.is_ascii_alphanumeric() && !"/._-".contains(c), "_")
        ));
    }
    lines.push(format!("pveum user token add {USER} pvepipe --privsep 0"));
    lines.push(format!("# Then, with the value that it prints: export PROXMOX_VE_API_TOKEN='{USER}!pvepipe=VALUE'"));
    lines
}
