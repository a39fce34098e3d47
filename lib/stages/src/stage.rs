//! What every stage has in common.

use pvepipe_cluster::Cluster;
use pvepipe_proxmox::Result;
use pvepipe_record::{Failure, Record};

use crate::execute::{Executor, Forecast};
use crate::settled;

/// For the start of a stage's tool. In a flow, work is on its way, so the tool can connect while it waits for that.
pub fn expect_work() {
    if settled::is_in_a_flow() {
        Cluster::connect_ahead();
    }
}

pub trait Stage: Sync {
    /// The command that runs this stage, with the flags that change what it does to an existing VM.
    fn command(&self) -> &'static str;

    /// Decided without the cluster, so that a record which only passes through needs no connection.
    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        if record.is_image_only() {
            return Ok(false);
        }
        record.name()?;
        Ok(true)
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()>;

    /// What a tool does with each record.
    fn run(&self, record: &mut Record) -> std::result::Result<(), Failure> {
        if settled::lets_pass(record, self.command()) || !self.applies_to(record)? {
            return Ok(());
        }
        let executor = Executor::new(Cluster::for_record(record)?);
        Ok(self.work(&executor, record)?)
    }

    /// Makes the record a dry one, and adds to `forecast` what the stage would do for it.
    fn predict(&self, record: &mut Record, forecast: &Forecast) -> std::result::Result<(), Failure> {
        record.status.dry_run = true;
        if !self.applies_to(record)? {
            return Ok(());
        }
        let executor = Executor::forecasting(Cluster::for_record(record)?, forecast);
        Ok(self.work(&executor, record)?)
    }
}
