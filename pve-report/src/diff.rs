//! The readable diff: for each VM, each setting's before and after, and when it takes effect.

use std::collections::HashMap;

use pvepipe_record::{Action, Change, Code, Effect, Note, Record, Verb};

use crate::style::{Colour, Style, plain};
use crate::tally::{Due, Fate, Tally};
use crate::tied_seeds;

pub const INCOMPLETE: &str = "A stage failed, so this report is incomplete. Correct the error above, and run again.";

const NOT_ALONE: &str = "A raft voter or an etcd member must not go back alone: it would forget what it has promised the \
    others. Roll all of them back together, or replace the one.";

pub fn plan(records: &[Record], due: Option<Due>, whole: bool, style: Style) -> String {
    let tally = Tally::of(records);
    let mut lines = blocks(records, |_| true, style);
    if due == Some(Due::Rollback) && tally.has_changes() {
        lines.extend([style.paint(Colour::Yellow, NOT_ALONE), String::new()]);
    }
    let all_good = tally.count(&[Fate::Failed, Fate::Blocked]) == 0;
    lines.push(match due {
        _ if !whole => style.paint(Colour::Red, INCOMPLETE),
        Some(due) if all_good && !tally.has_changes() => format!("Nothing to {}.", due.verb()),
        Some(due @ (Due::Replace | Due::Restart)) if all_good => match tally.count(&[Fate::Replace, Fate::Restart]) {
            0 => format!("Nothing to {}, but an earlier run to clear up after.", due.verb()),
            count => style.paint(Colour::Bold, &format!("{count} to {}, one at a time", due.verb())),
        },
        Some(Due::Upgrade) if all_good => match records.iter().filter(|it| it.status.has(Action::Upgrade)).count() {
            0 => "Nothing to upgrade, but an earlier run to clear up after.".into(),
            count => style.paint(Colour::Bold, &format!("{count} to upgrade, one at a time")),
        },
        _ => style.paint(Colour::Bold, &tally.line(["to add", "to change", "to destroy"])),
    });
    lines.join("\n") + "\n"
}

pub fn blocks(records: &[Record], with_changes: impl Fn(&Record) -> bool, style: Style) -> Vec<String> {
    let mut first_to_fail = HashMap::new();
    let blocks = records.iter().flat_map(|record| block(record, with_changes(record), &mut first_to_fail, style));
    blocks.chain(tied_seeds::lines(records, style)).collect()
}

/// A VM's heading, changes, notes and errors, and a blank line; nothing for a VM with nothing to tell.
fn block(
    record: &Record,
    with_changes: bool,
    first_to_fail: &mut HashMap<String, String>,
    style: Style,
) -> Vec<String> {
    let status = &record.status;
    let changes = if with_changes { &status.changes[..] } else { &[] };
    let width = changes.iter().map(|change| change.setting.len()).max().unwrap_or_default();
    let is_new = status.has(Action::Create);
    let mut lines: Vec<_> = changes.iter().map(|change| change_line(change, width, is_new, style)).collect();
    if with_changes && status.has(Action::Replace) {
        lines.push(losses(record, style));
    }
    let is_news = |note: &&Note| !note.is(Note::TIED_TO_NODE) && !changes.iter().any(|change| repeats(note, change));
    let news = status.notes.iter().filter(is_news);
    lines.extend(news.flat_map(|note| note_lines(note, style)));
    let problems = status.error.iter().flat_map(|error| std::iter::once(&error.problem).chain(&error.more));
    // The tool has shown each error with its hint; here it only marks its place.
    lines.extend(problems.filter(|problem| !problem.is(Code::Blocked)).map(|problem| {
        let text = match first_to_fail.entry(problem.message.clone()).or_insert_with(|| record.label()) {
            first if *first != record.label() => format!("as for {first}"),
            _ if style.errors_shown => "as above".into(),
            _ => problem.message.lines().next().unwrap_or_default().into(),
        };
        format!("    {} {} [{}]", style.paint(Colour::Red, "error:"), plain(&text), plain(&problem.code))
    }));
    if !lines.is_empty() {
        lines.insert(0, heading(record, style));
        lines.push(String::new());
    }
    lines
}

/// What somebody who is about to say yes to a replace must know.
fn losses(record: &Record, style: Style) -> String {
    let wiped = record.disks.iter().filter(|disk| disk.wipe_on_replace).filter_map(|disk| disk.interface);
    let is_foreign =
        |slot: &String| record.status.notes.iter().any(|note| note.is(Note::FOREIGN_DISK) && note.setting == *slot);
    let others: String = wiped
        .map(|slot| slot.to_string())
        .filter(|slot| !is_foreign(slot))
        .map(|slot| format!(" and {slot}"))
        .collect();
    format!("    {} loses what is on its root disk{others}", style.paint(Colour::Red, "-"))
}

fn repeats(note: &Note, change: &Change) -> bool {
    let same_values = (&note.setting, &note.before, &note.after) == (&change.setting, &change.before, &change.after);
    same_values && note.after.is_some() && note.effect == Some(change.effect) && note.hint.is_none()
}

fn heading(record: &Record, style: Style) -> String {
    let (colour, sign) = match Fate::of(record) {
        Fate::Failed | Fate::Blocked => (Colour::Red, "!"),
        Fate::Add => (Colour::Green, "+"),
        Fate::Destroy => (Colour::Red, "-"),
        Fate::Replace => (Colour::Red, "-/+"),
        Fate::Change | Fate::Restart => (Colour::Yellow, "~"),
        Fate::Unchanged => (Colour::Dim, "="),
    };
    // A plan names the node on which a VM can be found now, not the one that it is to move to.
    let is_yet_to_move = record.status.dry_run && !record.status.has(Action::Create);
    let migration = record.status.changes.iter().find(|change| is_yet_to_move && change.action == Action::Migrate);
    let node = migration.and_then(|change| change.before.as_deref()).or(record.status.node.as_deref());
    let place = match (record.status.vmid, node.or(record.chosen_node())) {
        (Some(vmid), Some(node)) => format!(" (VM {vmid} on {})", plain(node)),
        _ => String::new(),
    };
    let name = style.paint(Colour::Bold, &plain(&record.label()));
    let stack = record.name.as_ref().map(|_| format!(", in stack {}", plain(record.stack()))).unwrap_or_default();
    format!("{} {name}{place}{stack}", style.paint(colour, sign))
}

fn change_line(change: &Change, width: usize, is_new: bool, style: Style) -> String {
    let (colour, sign) = match change.action {
        Action::Destroy | Action::Remove | Action::Detach | Action::Rollback => (Colour::Red, "-"),
        Action::Create | Action::Transfer => (Colour::Green, "+"),
        Action::Set | Action::Allocate if change.before.is_none() => (Colour::Green, "+"),
        _ => (Colour::Yellow, "~"),
    };
    let action = Some(change.action).filter(|&action| action != Action::Set).map(|action| action.to_string());
    let what: Vec<_> = action.into_iter().chain(values(change.before.as_deref(), change.after.as_deref())).collect();
    // For a VM that is being made, and for an action, "now" goes without saying.
    let obvious = change.effect == Effect::Now && (is_new || change.action != Action::Set);
    let effect = if obvious { String::new() } else { when(change.effect, style) };
    format!("    {} {:<width$}  {}{effect}", style.paint(colour, sign), plain(&change.setting), what.join(": "))
}

fn note_lines(note: &Note, style: Style) -> Vec<String> {
    let effect = match (note.verb, note.effect) {
        (Some(verb @ (Verb::Sync | Verb::Upgrade | Verb::Prune)), _) => {
            format!("  {}", style.paint(Colour::Yellow, &format!("(on {verb})")))
        }
        (_, effect) => effect.map(|effect| when(effect, style)).unwrap_or_default(),
    };
    let label = style.paint(Colour::Cyan, "note:");
    let first = format!("    {label} {}: {}{effect}", plain(&note.setting), plain(&note.message));
    let side = match (&note.before, &note.after) {
        (Some(_), None) => "has: ",
        (None, Some(_)) => "wanted: ",
        _ => "",
    };
    let values = values(note.before.as_deref(), note.after.as_deref()).map(|values| format!("{side}{values}"));
    let hints = note.hint.iter().flat_map(|hint| hint.lines()).map(|hint| format!("hint: {}", plain(hint)));
    std::iter::once(first).chain(values.into_iter().chain(hints).map(|line| format!("          {line}"))).collect()
}

fn values(before: Option<&str>, after: Option<&str>) -> Option<String> {
    let show = |value: &str| if value.trim().is_empty() { "\"\"".into() } else { plain(value) };
    match (before.map(show), after.map(show)) {
        (Some(before), Some(after)) => Some(format!("{before} -> {after}")),
        (before, after) => before.or(after),
    }
}

fn when(effect: Effect, style: Style) -> String {
    let (colour, text) = match effect {
        Effect::Now => (Colour::Dim, "(now)"),
        Effect::Restart => (Colour::Yellow, "(on restart)"),
        Effect::Replace => (Colour::Red, "(on replace)"),
    };
    format!("  {}", style.paint(colour, text))
}
