//! Finds out whether the cluster has quorum, before a call that Proxmox would carry out by half without it.
//!
//! Without quorum, Proxmox still shuts a VM down, and makes, grows and frees volumes on local storage. It fails only
//! afterwards, when it comes to write the VM's config.

use pvepipe_decide::model::Vm;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Result, Retry};
use pvepipe_record::{Code, Failure};

use crate::Cluster;
use crate::read::locked;

impl Cluster {
    /// Writes the VM's own description back to it. That changes nothing, and fails at once without quorum.
    ///
    /// After any other error, the caller reads the VM again and retries, as for a write of its own.
    pub(crate) fn prove_quorum(&self, vm: &Vm) -> Result<()> {
        if vm.busy_lock().is_some() {
            return Err(locked(vm));
        }
        // A hibernated VM takes no write, though it can be destroyed.
        if vm.config.lock().is_some() {
            return self.require_majority();
        }
        match self.describe_once(vm, vm.description()) {
            Err(error) if error.failure.code == Code::Forbidden => self.require_majority(),
            outcome => outcome,
        }
    }

    /// The next best to a write. It cannot know of a vote from outside the nodes, or of `pvecm expected`.
    fn require_majority(&self) -> Result<()> {
        let hint = "restore the quorum (`pvecm status`). If there is one, pvepipe can prove that on a VM that is not \
            hibernated, given VM.Config.Options";
        match self.survey(Age::Any)?.minority() {
            Some(failure) => Err(failure.hint(hint).into()),
            None => Ok(()),
        }
    }
}

/// No write is sent without the digest of the read that decided it.
pub(crate) fn without_digest(vm: &Vm) -> Error {
    let failure = Failure::new(Code::NotProxmox, format!("the config of VM {} comes without its digest", vm.vmid));
    let hint = "Proxmox always sends one: check what stands between PROXMOX_VE_ENDPOINT and the node";
    Error::from(failure.hint(hint)).retry(Retry::Transient)
}
