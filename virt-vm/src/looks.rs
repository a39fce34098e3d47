//! The verbs that only read. They take no turn, so a roll's hooks can run them.

use pvepipe_filter::print_line;
use pvepipe_record::{Code, Failure, Note, Record, Stray, Verb};

use crate::host::Host;
use crate::plan::{self, Plan};
use crate::verbs::{fail, report};
use crate::virsh::Virsh;
use crate::wanted::Wanted;

/// Gives a record for each domain of `whole_stack` that no record names.
pub fn status(virsh: &Virsh, records: &mut [Record], network: Option<&str>, whole_stack: Option<&str>) -> Vec<Record> {
    let look = virsh.look_closely(&Vec::from_iter(records.iter().map(Record::stack)));
    tell_each(records, &look, |host, record| plan::status(host, &Wanted::new(record, network)?));
    let (Ok(host), Some(stack)) = (&look, whole_stack) else { return Vec::new() };
    let is_named = |name: &str| records.iter().any(|record| record.stack() == stack && record.label() == name);
    let strays = host.domains_of(stack).filter(|(_, mark)| !is_named(&mark.name)).map(|(domain, mark)| {
        let mut record = Record { name: Some(mark.name.clone()), stack: Some(stack.into()), ..Record::default() };
        let note = Note::new("vm", "is of this stack, and no record names it").verb(Verb::Edit);
        let notes = vec![note.hint(format!("destroy -target {}", mark.name))];
        report(
            &mut record,
            &Plan { notes, mark: Some(mark.clone()), running: domain.live.is_some(), ..Plan::default() },
        );
        record.status.stray = Some(Stray::Vm);
        record
    });
    strays.collect()
}

pub fn print(records: &[Record]) {
    records.iter().for_each(|record| print_line(&serde_json::json!(record).to_string()));
}

pub fn locate(virsh: &Virsh, records: &mut [Record], if_there: bool) {
    tell_each(records, &virsh.look(&[]), |host, record| {
        let absent = || Failure::new(Code::NoSuchVm, "libvirt has no such domain").hint("apply makes it");
        let (domain, mark) = host.domain(record.stack(), record.name()?)?.ok_or_else(absent)?;
        Ok(Plan { mark: Some(mark.clone()), running: domain.live.is_some(), ..Plan::default() })
    });
    for record in records {
        let absence = record.status.error.take_if(|error| if_there && error.problem.is(Code::NoSuchVm));
        record.status.missing = absence.is_some();
    }
}

fn tell_each(
    records: &mut [Record],
    look: &Result<Host, Failure>,
    find: impl Fn(&Host, &Record) -> Result<Plan, Failure>,
) {
    for record in records.iter_mut().filter(|record| record.status.error.is_none()) {
        match look.as_ref().map_err(Failure::clone).and_then(|host| find(host, record)) {
            Ok(plan) => report(record, &plan),
            Err(failure) => fail(record, &failure),
        }
    }
}
