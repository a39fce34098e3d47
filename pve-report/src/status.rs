//! The drift report: a row for each VM, with what differs and the verb that settles it.

use std::collections::BTreeMap;

use pvepipe_filter::table::{self, cell};
use pvepipe_record::{Record, Verb};

use crate::style::{Colour, Style, plain};
use crate::{diff, summary};

pub fn differs(record: &Record) -> bool {
    record.status.notes.iter().any(|note| note.verb.is_some())
}

pub fn report(records: &[Record], whole: bool, style: Style) -> String {
    let mut lines = diff::blocks(records, |_| false, style);
    let has_k3s = records.iter().any(|record| record.status.k3s.is_some());
    let header = ["NAME", "NODE", "VMID", "POWER", "ADDRESS", "K3S", "MEMBERSHIP", "DIFFERENCES"].map(String::from);
    let row = |record: &Record| {
        let [name, node, vmid, address] = summary::cells(record);
        let k3s = record.status.k3s.as_ref();
        let (version, membership) =
            (cell(k3s.and_then(|k3s| k3s.version.as_ref())), cell(k3s.map(|k3s| k3s.membership)));
        [name, node, vmid, cell(record.status.power), address, version, membership, differences(record, style)]
    };
    let rows = [header].into_iter().chain(records.iter().map(row));
    let without_k3s = |[name, node, vmid, power, address, _, _, differences]: [String; 8]| {
        [name, node, vmid, power, address, differences]
    };
    lines.extend(match has_k3s {
        true => table::lines(&Vec::from_iter(rows)),
        false => table::lines(&Vec::from_iter(rows.map(without_k3s))),
    });
    lines.extend([String::new(), verdict(records, whole, style)]);
    lines.join("\n") + "\n"
}

fn differences(record: &Record, style: Style) -> String {
    if let Some(error) = &record.status.error {
        return style.paint(Colour::Red, &format!("cannot tell [{}]", plain(&error.problem.code)));
    }
    let mut by_verb: BTreeMap<Verb, Vec<String>> = BTreeMap::new();
    for note in &record.status.notes {
        let Some(settings) = note.verb.map(|verb| by_verb.entry(verb).or_default()) else { continue };
        let setting = plain(&note.setting);
        settings.extend((!settings.contains(&setting)).then_some(setting));
    }
    let parts: Vec<_> = by_verb.iter().map(|(verb, settings)| format!("{verb}: {}", settings.join(", "))).collect();
    if parts.is_empty() { style.paint(Colour::Dim, "none") } else { style.paint(Colour::Yellow, &parts.join("; ")) }
}

fn verdict(records: &[Record], whole: bool, style: Style) -> String {
    let unknown = records.iter().filter(|record| record.status.error.is_some()).count();
    let differing = records.iter().filter(|record| differs(record)).count();
    let count = format!("{differing} of {} {}", records.len(), if differing == 1 { "differs" } else { "differ" });
    match (differing, unknown) {
        _ if !whole => style.paint(Colour::Red, diff::INCOMPLETE),
        (0, 0) => style.paint(Colour::Green, "Nothing differs."),
        (_, 0) => style.paint(Colour::Bold, &count),
        _ => style.paint(Colour::Red, &format!("{count}, and {unknown} cannot be told")),
    }
}
