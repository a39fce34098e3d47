//! Takes, removes and goes back to snapshots. These calls take no digest, so their guard is the VM's UUID and its mark.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Mark, Vm};
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::own_mark;
use pvepipe_filter::say;
use pvepipe_proxmox::{Method, Params, Result, Retry, segment};
use pvepipe_record::Record;

use super::executor::{Operation, note_warnings};
use super::quorum::prove_quorum;

#[derive(Clone, Copy, PartialEq)]
pub enum SnapshotCall {
    Take,
    Remove,
    RollBack,
}

pub struct WriteSnapshot<'a> {
    pub vm: &'a mut Vm,
    pub name: &'a str,
    pub call: SnapshotCall,
}

impl WriteSnapshot<'_> {
    fn request(&self, mark: Mark) -> (Method, String, Params) {
        let (all, name) = (format!("{}/snapshot", self.vm.path()), segment(self.name));
        match self.call {
            SnapshotCall::Take => {
                let description = Mark { holder: None, ..mark }.to_string();
                (Method::POST, all, [("snapname".into(), self.name.into()), ("description".into(), description)].into())
            }
            SnapshotCall::Remove => (Method::DELETE, format!("{all}/{name}"), Params::new()),
            SnapshotCall::RollBack => (Method::POST, format!("{all}/{name}/rollback"), Params::new()),
        }
    }

    /// After an answer was lost. Going back twice does no harm, so a rollback is simply sent again.
    fn has_arrived(&self, cluster: &Cluster) -> Result<bool> {
        cluster.let_tasks_finish(self.vm)?;
        let exists = cluster.snapshots(self.vm)?.iter().any(|snapshot| snapshot.name == self.name);
        Ok(match self.call {
            SnapshotCall::Take => exists,
            SnapshotCall::Remove => !exists,
            SnapshotCall::RollBack => false,
        })
    }
}

impl Operation for WriteSnapshot<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(
            self.vm,
            if self.call == SnapshotCall::RollBack { "VM.Snapshot.Rollback" } else { "VM.Snapshot" },
        )]
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let doing = match self.call {
            SnapshotCall::Take => "taking",
            SnapshotCall::Remove => "removing",
            SnapshotCall::RollBack => "going back to",
        };
        say::info(&record.label(), format_args!("{doing} the snapshot {}", self.name));
        let mut tries = cluster.tries();
        loop {
            let (method, path, params) = self.request(own_mark(record, self.vm)?);
            match prove_quorum(cluster, self.vm).and_then(|()| cluster.api.run(method, &path, &params)) {
                Ok(outcome) => break note_warnings(record, "snapshot", &outcome),
                Err(error) if error.retry == Retry::Lost && self.has_arrived(cluster)? => break,
                Err(error) => tries.again(error)?,
            }
            cluster.reread(self.vm)?;
        }
        cluster.reread(self.vm)
    }
}
