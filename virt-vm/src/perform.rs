//! Carries out a plan's steps.

use std::fs::File;
use std::time::Duration;

use pvepipe_filter::say;
use pvepipe_record::{Action, Change, Code, Failure, Image};

use crate::plan::{Job, Plan, Step};
use crate::virsh::{STDIN, Virsh, file_with, no_scratch};
use crate::xml::{self, Tree};
use crate::{base_image, definition};

const SHUTDOWN_SECONDS: u32 = 60;

pub struct Performer<'a> {
    virsh: &'a Virsh,
    images: Vec<(Image, File)>,
}

impl<'a> Performer<'a> {
    pub fn new(virsh: &'a Virsh) -> Self {
        Self { virsh, images: Vec::new() }
    }

    /// Fetches each image once.
    fn image(&mut self, image: &Image) -> Result<File, Failure> {
        if let Some((_, file)) = self.images.iter().find(|(known, _)| known == image) {
            return file.try_clone().map_err(no_scratch);
        }
        self.images.push((image.clone(), base_image::prepare(image)?));
        self.image(image)
    }

    /// Has the plan's images at hand before its first write. A dry run only looks for those that are files.
    pub fn fetch_images(&mut self, plan: &Plan, dry_run: bool) -> Result<(), Failure> {
        for step in plan.jobs.iter().flat_map(|job| &job.steps) {
            let Step::PutImage { image, .. } = step else { continue };
            if !dry_run {
                self.image(image)?;
            } else if let Some(path) = &image.path {
                std::fs::metadata(path).map_err(|error| Failure::new(Code::ImageFailed, format!("{path}: {error}")))?;
            }
        }
        Ok(())
    }

    pub fn job(&mut self, subject: &str, job: &Job) -> Result<(), Failure> {
        job.change.iter().for_each(|change| say::info(subject, describe(change)));
        job.steps.iter().try_for_each(|step| self.perform(subject, step))
    }

    fn perform(&mut self, subject: &str, step: &Step) -> Result<(), Failure> {
        match step {
            Step::Virsh { arguments, xml } => {
                let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
                match xml {
                    Some(xml) => self.give(&arguments, xml),
                    None => self.virsh.run(&arguments).map(drop),
                }
            }
            Step::PutImage { pool, file, image } => {
                let content = self.image(image)?;
                self.upload(pool, file, content)
            }
            Step::PutSeed { pool, file, seed } => self.upload(pool, file, file_with(&seed.iso()?)?),
            Step::MakeRoot { pool, file, base_path, bytes } => {
                // The pool learns the size of the disk inside an upload only from this.
                self.virsh.run(&["pool-refresh", pool])?;
                let bytes = self.virsh.volume(pool, base_path)?.bytes.max(*bytes);
                let volume = definition::volume(file, "qcow2", bytes, Some(base_path));
                self.give(&["vol-create", "--pool", pool], &volume.to_xml())
            }
            // libvirt changes a disk only with the whole domain.
            Step::Rebase { uuid, device, base_path } => {
                let domain = xml::parse(&self.virsh.run(&["dumpxml", uuid, "--inactive", "--security-info"])?)?;
                self.give(&["define"], &definition::rebased(domain, device, base_path).to_xml())
            }
            Step::Stop { uuid, gently } => self.stop(subject, uuid, *gently),
        }
    }

    fn give(&self, arguments: &[&str], xml: &str) -> Result<(), Failure> {
        self.virsh.run_on(&[arguments, &["--file", STDIN]].concat(), file_with(xml.as_bytes())?).map(drop)
    }

    fn upload(&self, pool: &str, file: &str, content: File) -> Result<(), Failure> {
        let bytes = content.metadata().map_err(no_scratch)?.len();
        self.give(&["vol-create", "--pool", pool], &definition::volume(file, "raw", bytes, None).to_xml())?;
        self.virsh.run_on(&["vol-upload", "--pool", pool, "--vol", file, "--file", STDIN], content).map(drop)
    }

    fn stop(&self, subject: &str, uuid: &str, gently: bool) -> Result<(), Failure> {
        // A paused guest refuses the request.
        if gently && self.virsh.run(&["shutdown", uuid]).is_ok() {
            say::info(subject, format_args!("waiting up to {SHUTDOWN_SECONDS} s for it to shut down"));
            for _ in 0..SHUTDOWN_SECONDS {
                if !self.virsh.is_running(uuid)? {
                    return Ok(());
                }
                std::thread::sleep(Duration::from_secs(1));
            }
        }
        match self.virsh.run(&["destroy", uuid]) {
            Err(failure) if self.virsh.is_running(uuid)? => Err(failure),
            _ => Ok(()),
        }
    }
}

fn describe(Change { action, setting, before, after, .. }: &Change) -> String {
    match action {
        Action::Create | Action::Start | Action::Destroy => action.to_string(),
        _ => format!("{action} {setting}: {}", after.as_deref().or(before.as_deref()).unwrap_or_default()),
    }
}
