//! Which records a `--target` names. It is a VM's name, or `STACK/NAME`.

use anyhow::anyhow;

use crate::{Record, suggestion};

/// More names than this are not listed in a message.
const LISTED: usize = 10;

impl Record {
    /// `STACK/NAME`, which is one VM's alone.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.stack(), self.label())
    }

    pub fn is_among(&self, targets: &[String]) -> bool {
        targets.iter().any(|target| self.answers_to(target))
    }

    fn answers_to(&self, target: &str) -> bool {
        target == self.label() || target == self.full_name()
    }
}

/// A target that matches nothing is a mistake, not an empty job.
pub fn check_known(records: &[&Record], targets: &[String]) -> anyhow::Result<()> {
    let names: Vec<_> = records.iter().map(|record| record.label()).collect();
    let problem = |target: &String| {
        let remedy = match suggestion(target, names.iter().map(String::as_str)) {
            _ if names.is_empty() && target.contains('/') => "there are no records".into(),
            _ if names.is_empty() => format!("there are no records; name its stack too, as in default/{target}"),
            Some(meant) if names.len() > LISTED => format!("did you mean {meant}?"),
            _ => format!("the records name {}", names[..names.len().min(LISTED)].join(", ")),
        };
        format!("the target {target} matches nothing: {remedy}")
    };
    let unknown = targets.iter().filter(|target| !records.iter().any(|record| record.answers_to(target)));
    all_or_none(unknown.map(problem).collect())
}

/// For each record whose `renamed_from` is a name that another record goes by too, its index and why that cannot be.
pub fn rename_clashes(records: &[&Record]) -> Vec<(usize, String)> {
    let clash = |(index, record): (usize, &&Record)| {
        let old = record.renamed_from.as_deref()?;
        let is_rival =
            |other: &&&Record| other.stack() == record.stack() && other.name != record.name && other.goes_by(old);
        let (name, rival) = (record.label(), records.iter().find(is_rival)?.label());
        let message =
            format!("{name} is renamed from {old}, which the record {rival} means too: sync one rename at a time");
        Some((index, message))
    };
    records.iter().enumerate().filter_map(clash).collect()
}

/// A verb that stops or destroys takes a bare name only if it can mean no other VM. `stack` is one that the user named.
pub fn check_beyond_doubt(records: &[&Record], targets: &[String], stack: Option<&str>) -> anyhow::Result<()> {
    let problem = |target: &String| {
        let named = records.iter().filter(|record| record.label() == *target);
        let mut stacks: Vec<_> = named.map(|record| record.stack()).collect();
        stacks.extend(stack.filter(|stack| !stacks.contains(stack)));
        let choices: Vec<_> = stacks.iter().map(|stack| format!("{stack}/{target}")).collect();
        (stacks.len() > 1).then(|| {
            let (stacks, choices) = (stacks.join(" or "), choices.join(" or "));
            format!("the target {target} could be in the stack {stacks}: say which, as {choices}")
        })
    };
    all_or_none(targets.iter().filter_map(problem).collect())
}

fn all_or_none(problems: Vec<String>) -> anyhow::Result<()> {
    if problems.is_empty() { Ok(()) } else { Err(anyhow!(problems.join("\n"))) }
}
