//! The one gate between a real run and a dry one.

use std::cell::{Cell, RefCell};

use pvepipe_cluster::Cluster;
use pvepipe_decide::plan::needs::Need;
use pvepipe_proxmox::{Outcome, Result};
use pvepipe_record::{Note, Record};

/// Something that changes the cluster.
pub trait Operation {
    type Output;

    /// What the cluster and the login must have for it to succeed.
    fn needs(&self, record: &Record) -> Vec<Need>;

    /// Gives what `send` would, without touching the cluster.
    fn predict(self, record: &mut Record) -> Self::Output;

    /// Carries it out, once, whatever answers are lost on the way.
    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<Self::Output>;
}

/// What the operations of a dry run would have taken.
#[derive(Default)]
pub struct Forecast {
    needs: RefCell<Vec<Need>>,
    has_operations: Cell<bool>,
}

impl Forecast {
    pub fn has_operations(&self) -> bool {
        self.has_operations.get()
    }

    pub fn add(&self, needs: Vec<Need>) {
        self.has_operations.set(true);
        self.needs.borrow_mut().extend(needs);
    }

    pub fn into_needs(self) -> Vec<Need> {
        self.needs.into_inner()
    }
}

pub struct Executor<'a> {
    pub cluster: &'a Cluster,
    forecast: Option<&'a Forecast>,
}

impl<'a> Executor<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, forecast: None }
    }

    /// It never sends anything.
    pub fn forecasting(cluster: &'a Cluster, forecast: &'a Forecast) -> Self {
        Self { cluster, forecast: Some(forecast) }
    }

    /// Runs `job`, and forecasts only those of its needs that `counts` accepts.
    pub fn needing_only<T>(&self, counts: fn(&Need) -> bool, job: impl FnOnce(&Executor) -> T) -> T {
        let Some(forecast) = self.forecast else { return job(self) };
        let own = Forecast::default();
        let result = job(&Executor::forecasting(self.cluster, &own));
        forecast.add(own.into_needs().into_iter().filter(counts).collect());
        result
    }

    pub fn perform<O: Operation>(&self, record: &mut Record, operation: O) -> Result<O::Output> {
        match self.forecast {
            Some(forecast) => forecast.add(operation.needs(record)),
            None if record.status.dry_run => {}
            None => return operation.send(self.cluster, record),
        }
        Ok(operation.predict(record))
    }
}

/// A task that ends with warnings has succeeded, so its warnings would otherwise stay in its log.
pub(super) fn note_warnings(record: &mut Record, setting: &str, outcome: &Outcome) {
    for warning in &outcome.warnings {
        record.status.add_note(Note::new(setting, format!("Proxmox warns: {warning}")));
    }
}
