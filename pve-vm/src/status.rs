//! `pve-vm status`: compares all records with their VMs, on one survey of the cluster.

use std::process::ExitCode;

use clap::Args;
use pvepipe_cluster::Cluster;
use pvepipe_filter::Filter;
use pvepipe_proxmox::shared::{Age, join};
use pvepipe_record::{Note, Record, Verb};
use pvepipe_stages::{StatusStage, ha, placement};

use crate::strays;
use crate::together::{Together, fail};

#[derive(Args)]
pub struct Options {
    /// The records are of templates, which never run
    #[arg(long)]
    template: bool,
    /// Also add and compare what `strays` would add, with that verb's options
    #[arg(long)]
    with_strays: bool,
    #[command(flatten)]
    strays: strays::Options,
}

pub fn run(filter: Filter, options: &Options, jobs: usize) -> ExitCode {
    let stage = StatusStage { as_template: options.template };
    if !options.with_strays {
        return filter.all(|records| {
            compare(Together { records, jobs }, &stage);
            None
        });
    }
    strays::add(filter, |records| {
        let may_search = strays::are_all_readable(records);
        compare(Together { records, jobs }, &stage);
        let mut found = if may_search { strays::find(records, &options.strays) } else { strays::Found::default() };
        Together { records: &mut found.strays, jobs }.run(&stage);
        found
    })
}

fn compare(mut all: Together, stage: &StatusStage) {
    let cluster = Cluster::get();
    let is_sound = |record: &Record| record.status.error.is_none() && cluster.is_the_one_of(record);
    let is_any_sound = all.records.iter().any(is_sound);
    if is_any_sound {
        Cluster::connect_ahead();
        cluster.prepare_to_compare(all.records);
    }
    // A cluster that cannot be read fails each record in its turn.
    let _ = placement::choose(cluster, all.records);
    let list_seeds = || drop(is_any_sound.then(|| cluster.seeds_everywhere(Age::Any)));
    join(list_seeds, || all.run(stage));
    if all.records.iter().any(|record| record.ha == Some(true)) {
        note_ha_rules(all);
    }
}

fn note_ha_rules(all: Together) {
    let mut copies = all.dry_copies();
    if let Err((index, failure)) = ha::keep_groups_apart(&mut copies) {
        fail(&mut all.records[index], &failure);
    }
    for (record, copy) in all.records.iter_mut().zip(copies) {
        let news = copy.status.changes.into_iter().skip(record.status.changes.len());
        record.status.add_notes(copy.status.notes);
        record.status.add_notes(news.map(|change| Note::of_change(change, Verb::Apply)));
    }
}
