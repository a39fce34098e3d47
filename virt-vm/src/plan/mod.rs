//! Decides what to do, without doing any of it.
//!
//! Steps are ordered so that a run may end after any of them: the next plan carries on from there.

mod destroy;
mod drift;
mod ensure;
mod k3s_mark;
pub mod roll;
mod shared;
mod start;
mod status;
#[cfg(test)]
mod tests;

use pvepipe_record::{Change, Image, Note};

pub use destroy::{destroy, forget};
pub use ensure::ensure;
pub use k3s_mark::mark_k3s;
pub use shared::open_pool;
pub use start::start;
pub use status::status;

use crate::host::Pool;
use crate::mark::{self, Mark};
use crate::xml::{Element, Tree};

const GIB: u64 = 1 << 30;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub jobs: Vec<Job>,
    pub notes: Vec<Note>,
    /// The domain's mark, once the jobs are done.
    pub mark: Option<Mark>,
    pub running: bool,
}

/// Steps that make one change. A job that several records need is the same in each of their plans, and is done once.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub change: Option<Change>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The XML is passed as the command's `--file`.
    Virsh {
        arguments: Vec<String>,
        xml: Option<String>,
    },
    PutImage {
        pool: String,
        file: String,
        image: Image,
    },
    PutSeed {
        pool: String,
        file: String,
        seed: pvepipe_seed::Files,
    },
    /// An overlay of this size, or of the image's if that is larger.
    MakeRoot {
        pool: String,
        file: String,
        base_path: String,
        bytes: u64,
    },
    /// Makes this drive's definition name another backing file.
    Rebase {
        uuid: String,
        device: String,
        base_path: String,
    },
    Stop {
        uuid: String,
        gently: bool,
    },
}

impl Plan {
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.jobs.iter().filter_map(|job| job.change.clone())
    }

    fn add(&mut self, change: impl Into<Option<Change>>, steps: impl IntoIterator<Item = Step>) {
        let steps: Vec<_> = steps.into_iter().collect();
        if !steps.is_empty() {
            self.jobs.push(Job { change: change.into(), steps });
        }
    }
}

fn virsh(arguments: &[&str]) -> Step {
    Step::Virsh { arguments: arguments.iter().map(|&argument| argument.into()).collect(), xml: None }
}

fn virsh_with(arguments: &[&str], xml: &Element) -> Step {
    Step::Virsh { arguments: arguments.iter().map(|&argument| argument.into()).collect(), xml: Some(xml.to_xml()) }
}

fn write_mark(mark: &Mark) -> Step {
    let xml = mark.element().to_xml();
    virsh(&["metadata", &mark.uuid, mark::NAMESPACE, "--config", "--key", mark::PREFIX, "--set", &xml])
}

fn delete_if_present(pool: &Pool, file: &str) -> Option<Step> {
    pool.volumes.contains_key(file).then(|| virsh(&["vol-delete", "--pool", &pool.uuid, "--vol", file]))
}
