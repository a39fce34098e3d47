//! The table of the VMs' snapshots.

use std::time::{SystemTime, UNIX_EPOCH};

use pvepipe_filter::table::{self, cell};
use pvepipe_record::{Record, SnapshotSummary};

pub fn report(records: &[Record]) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let mut rows = vec![["NAME", "SNAPSHOT", "AGE"].map(String::from)];
    for record in records {
        let row =
            |SnapshotSummary { name, time }: &_| [record.label(), cell(Some(name)), age(now.saturating_sub(*time))];
        match record.status.snapshots.as_deref() {
            Some([]) => rows.push([record.label(), "-".into(), "-".into()]),
            snapshots => rows.extend(snapshots.into_iter().flatten().map(row)),
        }
    }
    table::lines(&rows).join("\n") + "\n"
}

fn age(seconds: u64) -> String {
    match seconds / 60 {
        minutes @ ..120 => format!("{minutes} min"),
        minutes @ ..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}
