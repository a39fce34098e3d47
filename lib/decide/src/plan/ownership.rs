//! What makes a VM ours, and keeps a new one quiet: the mark, the tags, and the switches that wait for the first start.

use pvepipe_record::settings::held_switches;
use pvepipe_record::{Action, Change, Code, Failure, Item, Phase, Record};

use super::{Step, drift, native, own_mark, placement};
use crate::model::{Mark, Vm, stack_tag};

/// `tag_refused` says that the datacenter's policy has just refused the tags.
pub fn step(record: &Record, vm: &Vm, tag_refused: bool) -> Result<Step, Failure> {
    let mut step = Step::default();
    let mut mark = own_mark(record, vm)?;
    mark.untagged |= tag_refused;
    if vm.is_new(&mark) {
        for switch in held_switches().filter(|switch| vm.config.is_on(switch)) {
            step.set(switch, 0);
            hold(&mut mark, switch, true);
        }
    }
    tags(record, vm, &mut mark, &mut step);
    step.set_mark(vm, &mark);
    Ok(step)
}

pub fn hold(mark: &mut Mark, switch: &str, on: bool) {
    mark.hold.retain(|held| held != switch);
    mark.hold.extend(on.then(|| switch.to_owned()));
    mark.hold.sort();
}

/// Marks somebody else's VM as this record's. `found` is the VM as it was when it was chosen for adoption.
pub fn adoption(record: &Record, found: &Vm, vm: &Vm, tag_refused: bool) -> Result<Step, Failure> {
    if vm.mark_for(record).is_some() {
        return step(record, vm, tag_refused);
    }
    if vm.mark()?.is_some() || vm.name() != found.name() || vm.config.uuid() != found.config.uuid() {
        return Err(Failure::new(Code::Conflict, format!("VM {} changed hands while it was being adopted", vm.vmid)));
    }
    refuse_to_shrink(record, vm)?;
    // What it was built from cannot be read off a VM, so the record is taken at its word.
    let mut mark = Mark { phase: Phase::Done, untagged: tag_refused, ..Mark::new(record, vm.vmid)? };
    mark.disk = placement::evident_root(record, vm);
    placement::remember(record, vm, &mut mark)?;
    if native::speaks_for(record, vm, &mark) && native::unmet(record, vm).is_empty() {
        drift::note_delivery(record, &mut mark);
    }
    let mut step = Step::default();
    step.changes.push(Change::new(Action::Adopt, "mark").to(format!("stack {}", mark.stack)));
    tags(record, vm, &mut mark, &mut step);
    step.set_mark(vm, &mark);
    Ok(step)
}

fn refuse_to_shrink(record: &Record, vm: &Vm) -> Result<(), Failure> {
    let sizes = [("memory_mib", record.memory_mib, vm.config.memory_mib()), ("cores", record.cores, vm.config.cores())];
    let lowered: Vec<_> = sizes
        .iter()
        .filter_map(|&(field, asked, has)| Some((field, asked.filter(|&asked| asked < has)?, has)))
        .collect();
    if lowered.is_empty() {
        return Ok(());
    }
    let causes: Vec<_> = lowered.iter().map(|(field, asked, has)| format!("{field} from {has} to {asked}")).collect();
    let matching: Vec<_> = lowered.iter().map(|(field, _, has)| format!("{field} = {has}")).collect();
    let message = format!("adopting VM {} would lower {}", vm.vmid, causes.join(" and "));
    let hint = format!(
        "give it the values that it has, then adopt it: {} (in the k3s flow, under node_overrides)",
        matching.join(", ")
    );
    Err(Failure::new(Code::WouldShrink, message).hint(hint))
}

/// Tags are only ever added, except that a new clone drops its template's stack tag.
fn tags(record: &Record, vm: &Vm, mark: &mut Mark, step: &mut Step) {
    let index = stack_tag(&mark.stack);
    let asked = |tag: &str| tag == index || record.tags.iter().any(|asked| asked.eq_ignore_ascii_case(tag));
    let inherited = |tag: &str| vm.is_new(mark) && !mark.untagged && tag.starts_with(&stack_tag("")) && !asked(tag);
    let before: Vec<_> = vm.config.tags().collect();
    let mut after: Vec<_> = before.iter().copied().filter(|tag| !inherited(tag)).collect();
    for tag in record.tags.iter().chain((!mark.untagged).then_some(&index)) {
        if !after.iter().any(|has| has.eq_ignore_ascii_case(tag)) {
            after.push(tag);
            mark.wrote.extend((!tag.starts_with(&stack_tag(""))).then(|| Item::tag(tag)));
        }
    }
    if after != before {
        step.set("tags", after.join(";"));
        step.changes.push(Change::set(
            "tags",
            Some(before.join(";").as_str()).filter(|tags| !tags.is_empty()),
            after.join(";"),
        ));
    }
}
