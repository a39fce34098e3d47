//! Whether the cluster has what one record's operations need.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Drive, Storage};
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::privileges::Privilege;
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Slot};

use crate::bridges;
use crate::findings::Findings;
use crate::login::Demands;

pub fn check(cluster: &Cluster, findings: &mut Findings) {
    let Some(node) = findings.node.clone() else { return };
    let mut demands = Demands::default();
    let mut checked = Vec::new();
    for need in findings.needs.clone() {
        if !checked.contains(&need) {
            let outcome = check_one(cluster, findings, &node, &need, &mut demands);
            findings.keep_problem(outcome);
            checked.push(need);
        }
    }
    let refusals = demands.refusals(cluster, findings.record);
    let refusals = findings.keep_problem(refusals);
    findings.problems.extend(refusals.into_iter().flatten());
}

/// Privileges are only collected, in `demands`, so that one message can name all that a path lacks.
fn check_one(cluster: &Cluster, findings: &Findings, node: &str, need: &Need, demands: &mut Demands) -> Result<()> {
    let name = findings.record.label();
    match need {
        Need::NewVm(vmid) => {
            demands.add_new_vm(*vmid);
            require_no_leftovers(cluster, node, *vmid, &findings.needs)?;
        }
        Need::OnVm(vmid, privilege) => demands.add_on_vm(*vmid, *privilege),
        Need::At(path, privilege) => demands.add(path.clone(), *privilege),
        Need::Root(setting) => demands.add_root(setting),
        Need::CpuModelOfTemplate(path) => {
            if cluster.version().is_ok_and(|version| version.is_at_least(9, 2)) {
                demands.add(path.clone(), Privilege::CpuModel);
            }
        }
        Need::DiskSpace(storage, _) => {
            cluster.storages(node)?.usable(storage, "images")?;
            demands.add(format!("/storage/{storage}"), Privilege::Named("Datastore.AllocateSpace"));
        }
        // Space is judged for all records together.
        Need::FileSpace(_) => {}
        Need::Bridge { name, vlan } => {
            if let Some(path) = bridges::path_to_use(cluster, node, name, vlan.as_deref())? {
                demands.add(path, Privilege::Named("SDN.Use"));
            }
        }
        Need::FormerBridge { name, vlan } => {
            // One that is not listed may be gone from the node, which is no reason to stay on it.
            let path = bridges::path_to_use(cluster, node, name, vlan.as_deref());
            if let Some(path) = path.unwrap_or_else(|_| Some(bridges::local_path(name))) {
                demands.add(path, Privilege::Named("SDN.Use"));
            }
        }
        Need::Mapping { kind, name } => cluster.require_mapping(node, kind, name)?,
        Need::Recoverable(line) => require_recoverable(cluster, findings, node, &Drive::parse(line))?,
        Need::SharedSeed(storage) => require_shared_seed(cluster, node, storage)?,
        Need::GrowingVmdk(slot, storage) => require_raw_volumes(cluster, node, *slot, storage)?,
        Need::EndOfLock(lock) => {
            say::warn(&name, format_args!("is locked ({lock}), and its changes will wait for that to end"));
        }
        Need::ImageSource(image) => pvepipe_fetch::check_source(image)?,
        Need::Imports => cluster.require_imports()?,
        Need::RemovableSeed(storage) => {
            let path = format!("/storage/{storage}");
            if !cluster.permissions()?.has(&path, "Datastore.Allocate") {
                say::warn(
                    &name,
                    format_args!("without Datastore.Allocate on {path}, its seed cannot be removed again"),
                );
            }
        }
    }
    Ok(())
}

/// Proxmox accepts any VM for HA, and finds out only when a node has failed that it cannot start elsewhere.
fn require_recoverable(cluster: &Cluster, findings: &Findings, node: &str, drive: &Drive) -> Result<()> {
    let storage = drive.storage().unwrap_or_default();
    if cluster.storages(node)?.is_shared(storage) || drive.0.get("shared") == Some("1") {
        return Ok(());
    }
    let has_job = !cluster.replication_jobs(findings.vmid.unwrap_or_default())?.is_empty();
    if has_job && drive.0.get("replicate") != Some("0") {
        return Ok(());
    }
    let message =
        format!("the record says `ha`, but has a disk on {storage}, which only {node} has and nothing replicates");
    let hint = "name a shared storage; or apply without `ha`, add a replication job, and apply with it";
    Err(Failure::new(Code::NotShared, message).hint(hint).into())
}

fn require_shared_seed(cluster: &Cluster, node: &str, storage: &str) -> Result<()> {
    if cluster.storages(node)?.is_shared(storage) {
        return Ok(());
    }
    let message = format!(
        "the guest's instance-id must be kept in an ISO, and with that on {storage}, HA could start the VM only on {node}"
    );
    let hint = "name a shared storage for ISOs in seed_datastore (in a record, cloud_init.seed.storage); \
        or sync with -allow not_shared, and then take the ISO out with `pve-seed eject`";
    Err(Failure::new(Code::NotShared, message).hint(hint).into())
}

/// A VMDK that was copied to a storage without formats has become a raw volume, and can grow.
fn require_raw_volumes(cluster: &Cluster, node: &str, slot: Slot, storage: &str) -> Result<()> {
    if !cluster.storages(node)?.get(storage).is_some_and(Storage::keeps_formats) {
        return Ok(());
    }
    let message = format!("{slot} is a VMDK, which Proxmox cannot grow to its `size_gib`");
    let convert = format!("qm disk move VMID {slot} {storage} --format qcow2");
    let hint = format!("for a new disk, leave out `format`; one that exists can be converted: {convert}");
    Err(Failure::new(Code::InvalidRecord, message).hint(hint).into())
}

/// A crashed node can leave a VMID's cloud-init volume behind, and its fixed name then stops every new VM there.
fn require_no_leftovers(cluster: &Cluster, node: &str, vmid: u32, needs: &[Need]) -> Result<()> {
    let storages = cluster.storages(node)?;
    let name = format!("vm-{vmid}-cloudinit");
    for need in needs {
        if let Need::DiskSpace(storage, _) = need
            && storages.usable(storage, "images").is_ok()
            && let Ok(volumes) = cluster.files(node, storage, "images", Age::Any)
            && let Some(file) = volumes.iter().find(|file| file.volume.contains(&name))
            // Another run may be making this very VM.
            && !cluster.listing(Age::fresh())?.guests.contains_key(&vmid)
        {
            let message = format!("{} is left over from an earlier VM {vmid}", file.volume);
            let hint = format!("on {node}: pvesm free {}", file.volume);
            return Err(Failure::new(Code::VmidTaken, message).hint(hint).into());
        }
    }
    Ok(())
}
