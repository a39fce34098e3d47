//! Reads the records' VMs, and says which record a failure is about.

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::{Mark, Vm};
use pvepipe_decide::plan::own_mark;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::{Failure, Record};
pub use pvepipe_roll::Blamed;
use pvepipe_stages::execute::Executor;

pub fn blame<T, E: Into<Failure>>(index: usize, result: std::result::Result<T, E>) -> Blamed<T> {
    result.map_err(|error| (index, error.into()))
}

pub fn executor() -> Executor<'static> {
    Executor::new(Cluster::get())
}

/// Reads a record's VM as it is now.
pub fn read(record: &mut Record) -> Result<(Vm, Mark)> {
    let cluster = Cluster::for_record(record)?;
    let mut vm = cluster.locate(record)?;
    // What an earlier stage has predicted must not be read over.
    if record.status.preview.is_none() || vm.power.is_none() {
        cluster.read_power(&mut vm)?;
    }
    status::update(record, &vm);
    let mark = own_mark(record, &vm)?;
    Ok((vm, mark))
}

pub fn read_all(records: &mut [Record]) -> Blamed<Vec<(Vm, Mark)>> {
    parallel_map(records.iter_mut().enumerate(), 8, |(index, record)| blame(index, read(record))).into_iter().collect()
}
