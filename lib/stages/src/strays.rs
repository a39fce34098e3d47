//! The work of `pve-vm strays`: finds what is ours, and that no record names.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use pvepipe_cluster::{Cluster, Guest, Ours, Survey, status};
use pvepipe_decide::model::{Mark, Vm, file_names, stack_tag, vmid};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo};
use pvepipe_record::{Failure, Image, Note, Record, Stray, Verb};

use crate::scratch;

/// Who is named, and where to look for the others.
pub struct Scope<'a> {
    pub records: &'a [Record],
    pub stacks: BTreeSet<String>,
    /// Those of them that the records surely describe in full.
    pub whole_stacks: &'a [String],
    /// VMs of those stacks that another run's records describe.
    pub named_elsewhere: &'a [String],
}

impl Scope<'_> {
    fn names(&self, stack: &str, name: &str) -> bool {
        // A `replace` removes its own scratch clone.
        let name = name.strip_prefix(scratch::PREFIX).unwrap_or(name);
        self.named_elsewhere.iter().any(|named| named == name)
            || self.records.iter().any(|record| record.stack() == stack && record.goes_by(name))
    }

    fn note_on(&self, Mark { stack, name, .. }: &Mark) -> Note {
        let note = Note::new("vm", format!("is in stack {stack}, but nothing names it any more"));
        if self.whole_stacks.contains(stack) {
            return note.verb(Verb::Prune);
        }
        let note = note
            .hint(format!("unless another file has it: prune -target {stack}/{name}, or prune -whole-stack {stack}"));
        // Any project that names no stack is in this one.
        if stack == Record::DEFAULT_STACK { note } else { note.verb(Verb::Prune) }
    }

    /// A record that has lost its `stack` makes a stray of its own VM.
    fn note_on_a_namesake(&self, Mark { stack, name, .. }: &Mark) -> Option<Note> {
        let other = self.records.iter().find(|record| record.goes_by(name))?.stack();
        let note = Note::new("stack", format!("a record has this name, but in stack {other}"));
        Some(note.hint(format!("if that means this VM, give it the `stack` {stack}")))
    }

    /// The tag finds nearly all. One that has lost it is found if it still has the VMID that its name was given.
    fn may_have_stray(&self, guest: &Guest, survey: &Survey) -> bool {
        let name = guest.name.as_deref().unwrap_or_default();
        // After a rollback past a rename, a VM may have a name that is now another's.
        let has_a_namesake = || survey.named(name).nth(1).is_some();
        let is_in = |stack: &String| {
            let ranges =
                self.records.first().and_then(|record| record.vmid_range).into_iter().chain([Default::default()]);
            let is_at_home = || {
                ranges
                    .flat_map(|range| vmid::derived(stack, name, range).take(vmid::WINDOW))
                    .any(|vmid| vmid == guest.vmid)
            };
            (guest.has_tag(&stack_tag(stack)) || is_at_home()) && (!self.names(stack, name) || has_a_namesake())
        };
        self.stacks.iter().any(is_in)
    }
}

/// A record for each VM of the stacks that is not named. Templates are left out, since other stacks may use them.
/// With them come the reasons why the list may not be whole.
pub fn vms(cluster: &Cluster, scope: &Scope) -> Result<(Vec<Record>, Vec<Failure>)> {
    let survey = cluster.survey(Age::Any)?;
    let Ours { vms, hidden } = cluster.ours(|guest| !guest.is_template && scope.may_have_stray(guest, &survey))?;
    let is_stray = |(_, mark): &(Vm, Mark)| scope.stacks.contains(&mark.stack) && !scope.names(&mark.stack, &mark.name);
    let mut records: Vec<Record> = Vec::new();
    for (vm, mark) in vms.into_iter().filter(is_stray) {
        let mut record = stray(Stray::Vm, &mark.stack, &mark.name);
        status::update(&mut record, &vm);
        record.status.add_note(scope.note_on(&mark));
        record.status.add_notes(scope.note_on_a_namesake(&mark));
        // Twins are one record's.
        if records.iter().all(|earlier| earlier.full_name() != record.full_name()) {
            records.push(record);
        }
    }
    Ok((records, hidden))
}

/// A record for each name that is not named, and whose seeds have outlived their VM.
pub fn seeds(cluster: &Cluster, scope: &Scope) -> Result<Vec<Record>> {
    let (seeds, survey) = (cluster.seeds_everywhere(Age::Any)?, cluster.survey(Age::Any)?);
    let owners = seeds.iter().filter_map(|(_, volume)| file_names::seed_owner(volume));
    let orphans = owners.filter(|owner| scope.stacks.contains(owner.stack) && !scope.names(owner.stack, owner.name));
    let gone =
        orphans.filter(|owner| !survey.guests.contains_key(&owner.vmid) && survey.named(owner.name).next().is_none());
    let names: BTreeSet<_> = gone.map(|owner| (owner.stack, owner.name)).collect();
    Ok(names.into_iter().map(|(stack, name)| stray(Stray::Seeds, stack, name)).collect())
}

/// A record for each of [`unused_images`] that none of these records is about to use.
pub fn images(cluster: &Cluster, records: &[Record]) -> Result<Vec<Record>> {
    let named: BTreeSet<_> = records.iter().filter_map(|record| Some(record.image.as_ref()?.stored_stem())).collect();
    let record = |(node, volume): &(String, String)| {
        let image = Image { path: Some(volume.clone()), ..Image::default() };
        let mut record = Record { image: Some(image), node: Some(node.as_str().into()), ..Record::default() };
        record.status.stray = Some(Stray::Image);
        (record.status.node, record.status.image) = (Some(node.clone()), Some(volume.clone()));
        record
    };
    Ok(unused_images(cluster)?
        .iter()
        .filter(|(_, volume)| !named.contains(file_names::image_stem(volume).0))
        .map(record)
        .collect())
}

/// The images of ours that no VM or template of any stack was built from, each with its node.
///
/// A file is ours if its name shows that we made it, or if a VM's mark has it among its earlier origins.
pub(crate) fn unused_images(cluster: &Cluster) -> Result<Arc<Vec<(String, String)>>> {
    static UNUSED: LazyLock<Memo<(), Vec<(String, String)>>> = LazyLock::new(Memo::default);
    UNUSED.get((), Age::Any, || {
        let files = cluster.files_everywhere("import", Age::Any)?;
        let Ours { vms, hidden } = cluster.ours(|_| true)?;
        if let Some(failure) = hidden.into_iter().next() {
            return Err(failure.context("cannot tell which images are in use").into());
        }
        let is_unused = |volume: &str| {
            let (stem, is_our_copy) = file_names::image_stem(volume);
            let root = Image::root_hash(stem);
            let was_used = vms.iter().any(|(_, mark)| mark.earlier.contains(&root));
            (is_our_copy || was_used) && vms.iter().all(|(_, mark)| mark.root.as_ref() != Some(&root))
        };
        Ok(files.into_iter().map(|(node, file)| (node, file.volume)).filter(|(_, volume)| is_unused(volume)).collect())
    })
}

fn stray(kind: Stray, stack: &str, name: &str) -> Record {
    let mut record = Record { name: Some(name.into()), stack: Some(stack.into()), ..Record::default() };
    record.status.stray = Some(kind);
    record
}
