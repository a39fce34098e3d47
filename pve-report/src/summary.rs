//! What was done: the changes to VMs that existed, every note, and a table.

use pvepipe_filter::table::{self, cell};
use pvepipe_record::{Effect, Record};

use crate::diff;
use crate::style::{Colour, Style};
use crate::tally::{Fate, Tally, is_left_to_a_roll};

pub fn summary(records: &[Record], whole: bool, style: Style) -> String {
    if records.iter().any(|record| record.status.dry_run) {
        let notice = "These records are marked as a dry run, so nothing was changed. jq 'del(.status)' resets them.";
        return format!("{}{}\n", diff::plan(records, None, whole, style), style.paint(Colour::Yellow, notice));
    }
    // For a VM that was made, replaced or destroyed, the table's one word says more than a list of settings.
    let mut lines = diff::blocks(records, |record| Fate::of(record) == Fate::Change, style);
    lines.extend(table(records, style));
    lines.push(match whole {
        true => style.paint(Colour::Bold, &Tally::of(records).line(["added", "changed", "destroyed"])),
        false => style.paint(Colour::Red, diff::INCOMPLETE),
    });
    lines.join("\n") + "\n"
}

fn table(records: &[Record], style: Style) -> Vec<String> {
    if records.is_empty() {
        return Vec::new();
    }
    // A `prune` destroys strays, and leaves the other VMs where they are.
    let destroying = records.iter().any(|record| Fate::of(record) == Fate::Destroy && record.status.stray.is_none());
    let header = ["NAME", "NODE", "VMID", "ADDRESS", "RESULT"].map(String::from);
    let row = |record: &Record| {
        let [name, node, vmid, address] = cells(record);
        [name, node, vmid, address, result(record, destroying, style)]
    };
    let rows: Vec<_> = [header].into_iter().chain(records.iter().map(row)).collect();
    table::lines(&rows).into_iter().chain([String::new()]).collect()
}

/// Name, node, VMID and address.
pub fn cells(record: &Record) -> [String; 4] {
    let asked = || record.nics.iter().find_map(|nic| nic.address.or(nic.address6)).map(|address| address.to_string());
    [
        cell(Some(record.label())),
        cell(record.status.node.as_deref().or(record.chosen_node())),
        cell(record.status.vmid),
        cell(record.address().map(|address| address.to_string()).or_else(asked)),
    ]
}

fn result(record: &Record, destroying: bool, style: Style) -> String {
    let (colour, word) = match Fate::of(record) {
        Fate::Failed => (Colour::Red, "failed"),
        Fate::Blocked => (Colour::Yellow, "held back"),
        Fate::Add => (Colour::Green, "added"),
        Fate::Destroy => (Colour::Red, "destroyed"),
        Fate::Replace => (Colour::Green, "replaced"),
        Fate::Restart => (Colour::Green, "restarted"),
        Fate::Change => (Colour::Yellow, "changed"),
        Fate::Unchanged if destroying => (Colour::Dim, "absent"),
        Fate::Unchanged if is_left_to_a_roll(record) => (Colour::Yellow, "left to its roll"),
        Fate::Unchanged => (Colour::Dim, "unchanged"),
    };
    let status = &record.status;
    let mut effects =
        status.changes.iter().map(|change| change.effect).chain(status.notes.iter().filter_map(|n| n.effect));
    let pending = matches!(Fate::of(record), Fate::Change | Fate::Unchanged) && effects.any(|e| e == Effect::Restart);
    style.paint(colour, word) + if pending { ", needs a restart" } else { "" }
}
