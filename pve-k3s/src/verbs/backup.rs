//! `backup`: copies off one archive with all that a restore needs.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::SystemTime;

use pvepipe_filter::say;
use pvepipe_record::k3s::Role;
use pvepipe_record::{Code, Failure, Note, Record};

use super::Run;
use crate::decide::one_cluster;
use crate::guest::{BACKUP, text_file};
use crate::survey::Survey;

/// `replaced` is given before a replace, with its targets. There may then be no cluster yet, and a target may have gone
/// its own way, so another server is asked where there is one.
pub fn backup(run: &mut Run, folder: &Path, replaced: Option<&[String]>) {
    if run.dry_run || (replaced.is_some() && run.records.iter().all(|record| record.status.k3s_mark.is_none())) {
        return;
    }
    let survey = run.survey(|record| record.is_among(replaced.unwrap_or_default()));
    let nodes = &survey.cluster.nodes;
    let speaker = survey.cluster.speaker().filter(|speaker| *speaker < run.records.len()).unwrap_or(0);
    let is_one_cluster = one_cluster::check(nodes.iter().filter(|node| !node.is_target || nodes[speaker].is_target));
    if let Err(failure) = is_one_cluster.and_then(|()| take(&mut run.records[speaker], &survey, folder)) {
        run.fail(speaker, &failure);
    }
    run.report(&survey);
}

/// The archive has its name only once it is whole, and no name is used twice.
pub fn take(record: &mut Record, survey: &Survey, folder: &Path) -> Result<(), Failure> {
    let unwritable = |error: io::Error| {
        Failure::new(Code::StepFailed, format!("cannot write a backup in {}: {error}", folder.display()))
            .hint("give backup_dir a folder that has room, and that you can write to")
    };
    let server = survey.speaker()?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unwritable)?;
    let archive = tempfile::Builder::new().prefix(".unfinished-").tempfile_in(folder).map_err(unwritable)?;
    let tokens = text_file(&server.tokens(Role::Server)?)?;
    server.0.pipe(BACKUP, &[], tokens, archive.as_file()).map_err(|failure| failure.context("there is no backup"))?;
    archive.as_file().sync_all().map_err(unwritable)?;
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(':', "");
    let path = folder.join(format!("{}-{time}.tar.gz", record.stack()));
    archive.persist_noclobber(&path).map_err(|error| unwritable(error.error))?;
    say::info("", format_args!("saved a backup as {}", path.display()));
    record.status.add_note(Note::new("backup", format!("saved as {}", path.display())));
    Ok(())
}
