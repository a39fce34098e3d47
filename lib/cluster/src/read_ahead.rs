//! Asks at once for shared answers that would otherwise be asked for in turn, which on a slow link is most of a run's time.
//!
//! Nothing here fails. A failure is met again by whoever needs that answer.

use std::collections::BTreeSet;
use std::thread;

use pvepipe_decide::model::stack_tag;
use pvepipe_proxmox::shared::{Age, join, lock, parallel_map};
use pvepipe_record::{Delivery, Record};

use crate::survey::Extras;
use crate::{Cluster, Survey};

/// Asking QEMU about every VM of a node costs about as much as asking about this share of them one by one.
const WORTH_A_FULL_LIST: usize = 8;

/// A set of shared answers that is read ahead as one.
#[derive(PartialEq, Eq, Hash)]
pub enum Subject {
    Search,
    Storages { node: String },
    NewVm { node: String },
    Images { node: String, storage: String },
}

impl Cluster {
    /// Reading ahead takes threads, so only the first record that comes to a subject does it. The others share its answers.
    pub fn is_first_to_read(&self, subject: Subject) -> bool {
        lock(&self.read_ahead).insert(subject)
    }

    /// For a tool's start. On a slow link it opens connections, while the tool waits for its input or its first answer.
    pub fn connect_ahead() {
        let _ = thread::Builder::new().spawn(|| Self::try_get().map(|cluster| cluster.api.keep_connections_warm()));
    }

    /// What a search for a new VM needs.
    pub fn prepare_to_search(&self) {
        self.prepare(&Extras::NONE);
    }

    /// The same, and the storages of the nodes on which these records keep a file.
    pub fn prepare_to_check(&self, records: &[&Record]) {
        let with_files = records.iter().filter(|record| record.has_a_file());
        let nodes: BTreeSet<_> = with_files.filter_map(|record| record.chosen_node()).collect();
        let meanwhile =
            |listing: &Survey| self.list_storages(listing.online_nodes().filter(|node| nodes.contains(node)));
        self.prepare(&Extras { meanwhile: &meanwhile, ..Extras::NONE });
    }

    /// The same, with all nodes' storages, and with QEMU's own word on each VM where the records' stacks have many.
    pub fn prepare_to_compare(&self, records: &[Record]) {
        let tags: BTreeSet<_> = records.iter().map(|record| stack_tag(record.stack())).collect();
        let asks_qemu_on = |listing: &Survey, node: &str| {
            let here = || listing.vms().filter(|guest| guest.node == node);
            let ours = here().filter(|guest| tags.iter().any(|tag| guest.has_tag(tag))).count();
            ours > 0 && ours * WORTH_A_FULL_LIST >= here().count()
        };
        let meanwhile = |listing: &Survey| self.list_storages(listing.online_nodes());
        self.prepare(&Extras { meanwhile: &meanwhile, asks_qemu_on: &asks_qemu_on });
    }

    fn prepare(&self, extras: &Extras) {
        if self.is_first_to_read(Subject::Search) {
            join(|| drop(self.permissions()), || drop(self.survey_with(Age::Any, extras)));
        }
    }

    pub(crate) fn list_storages<'a>(&self, nodes: impl IntoIterator<Item = &'a str>) {
        self.listing_storages_meanwhile(nodes, || ());
    }

    /// Runs `job`, and meanwhile lists the storages of these nodes.
    pub fn listing_storages_meanwhile<'a, T>(
        &self,
        nodes: impl IntoIterator<Item = &'a str>,
        job: impl FnOnce() -> T,
    ) -> T {
        let is_unlisted = |node: &&str| self.is_first_to_read(Subject::Storages { node: node.to_string() });
        let unlisted = Vec::from_iter(nodes.into_iter().filter(is_unlisted));
        if unlisted.is_empty() {
            return job();
        }
        join(|| drop(parallel_map(unlisted, 8, |node| drop(self.storages(node)))), job)
    }

    /// Runs `job`, and meanwhile lists the ISOs beside the record's seed, if it has one.
    pub fn listing_seeds_meanwhile<T>(&self, record: &Record, job: impl FnOnce() -> T) -> T {
        let is_online = |node: &&str| self.survey(Age::Any).is_ok_and(|survey| survey.is_online(node));
        let node = record.chosen_node().filter(|_| record.delivery() == Some(Delivery::Iso)).filter(is_online);
        let Some(node) = node else { return job() };
        let list =
            || self.seed_storage(record, node).and_then(|storage| self.files(node, &storage.id, "iso", Age::Any));
        join(|| drop(list()), job)
    }
}
