//! Finds out whether the cluster has quorum, before a call that Proxmox would carry out by half without it.
//!
//! Without quorum, Proxmox still shuts a VM down, and makes, grows and frees volumes on local storage. It fails only
//! afterwards, when it comes to write the VM's config.

use pvepipe_cluster::{Cluster, locked};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::own_mark;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Method, Params, Result, Retry};
use pvepipe_record::{Code, Failure, Record};

use super::executor::Operation;

pub struct ProveQuorum<'a> {
    pub vm: &'a mut Vm,
}

impl Operation for ProveQuorum<'_> {
    type Output = ();

    /// A login that may not write has the nodes counted instead.
    fn needs(&self, _: &Record) -> Vec<Need> {
        Vec::new()
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let mut tries = cluster.tries();
        while let Err(error) = prove_quorum(cluster, self.vm) {
            tries.again(error)?;
            cluster.reread(self.vm)?;
            own_mark(record, self.vm)?;
        }
        Ok(())
    }
}

/// Writes a VM's description, without waiting for a lock or trying again.
pub struct Describe<'a> {
    pub vm: &'a Vm,
    pub description: String,
}

impl Operation for Describe<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(self.vm, "VM.Config.Options")]
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, _: &mut Record) -> Result<()> {
        describe(cluster, self.vm, &self.description)
    }
}

fn describe(cluster: &Cluster, vm: &Vm, description: &str) -> Result<()> {
    let digest = vm.config.in_force("digest").ok_or_else(|| without_digest(vm))?;
    let params = Params::from([("description".into(), description.into()), ("digest".into(), digest.into())]);
    cluster.api.run(Method::PUT, &format!("{}/config", vm.path()), &params)?;
    Ok(())
}

/// Writes the VM's own description back to it. That changes nothing, and fails at once without quorum.
///
/// After any other error, the caller reads the VM again and retries, as for a write of its own.
pub(super) fn prove_quorum(cluster: &Cluster, vm: &Vm) -> Result<()> {
    if vm.busy_lock().is_some() {
        return Err(locked(vm));
    }
    // A hibernated VM takes no write, though it can be destroyed.
    if vm.config.lock().is_some() {
        return require_majority(cluster);
    }
    match describe(cluster, vm, vm.description()) {
        Err(error) if error.failure.code == Code::Forbidden => require_majority(cluster),
        outcome => outcome,
    }
}

/// The next best to a write. It cannot know of a vote from outside the nodes, or of `pvecm expected`.
fn require_majority(cluster: &Cluster) -> Result<()> {
    let hint = "restore the quorum (`pvecm status`). If there is one, pvepipe can prove that on a VM that is not \
        hibernated, given VM.Config.Options";
    match cluster.survey(Age::Any)?.minority() {
        Some(failure) => Err(failure.hint(hint).into()),
        None => Ok(()),
    }
}

/// No write is sent without the digest of the read that decided it.
pub(super) fn without_digest(vm: &Vm) -> Error {
    let failure = Failure::new(Code::NotProxmox, format!("the config of VM {} comes without its digest", vm.vmid));
    let hint = "Proxmox always sends one: check what stands between PROXMOX_VE_ENDPOINT and the node";
    Error::from(failure.hint(hint)).retry(Retry::Transient)
}
