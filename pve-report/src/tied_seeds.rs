//! The one line about all the VMs that a seed ties to their node. Whole stacks have that note.

use std::collections::BTreeSet;

use pvepipe_record::{CloudInit, Note, Record};

use crate::style::{Colour, Style, plain};

/// More names than this are counted, where that is enough.
const NAMED: usize = 5;

fn is_tied(record: &Record) -> bool {
    record.status.notes.iter().any(|note| note.is(Note::TIED_TO_NODE))
}

fn can_be_ejected(record: &Record) -> bool {
    is_tied(record) && !record.cloud_init.as_ref().is_some_and(CloudInit::keeps_its_seed)
}

pub fn lines(records: &[Record], style: Style) -> Vec<String> {
    let tied: Vec<_> = records.iter().filter(|record| is_tied(record)).collect();
    if tied.is_empty() {
        return Vec::new();
    }
    let mut names: Vec<_> = tied.iter().take(NAMED).map(|record| record.label()).collect();
    names.extend((tied.len() > NAMED).then(|| format!("and {} more", tied.len() - NAMED)));
    let mut text =
        format!("a seed on unshared storage keeps {} from migrating, or starting on another node.", names.join(", "));
    let stacks: BTreeSet<_> = records.iter().filter(|record| can_be_ejected(record)).map(Record::stack).collect();
    let commands: Vec<_> = stacks.into_iter().map(|stack| eject_command(records, stack)).collect();
    if !commands.is_empty() {
        text += &format!(" After the first boot: {}", commands.join("; "));
    }
    vec![format!("{} {}", style.paint(Colour::Cyan, "note:"), plain(&text)), String::new()]
}

/// It names the VMs, so as to take no seed that another of the stack needs, unless it is about a large stack as a whole.
fn eject_command(records: &[Record], stack: &str) -> String {
    let (chosen, others): (Vec<_>, Vec<_>) =
        records.iter().filter(|record| record.stack() == stack).partition(|record| can_be_ejected(record));
    let is_whole_stack = chosen.len() > NAMED && others.is_empty();
    let names: String =
        chosen.iter().filter(|_| !is_whole_stack).map(|record| format!(" --name {}", record.label())).collect();
    format!("pve-vm list --stack {stack}{names} | pve-seed eject")
}
