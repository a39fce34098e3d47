//! A voter's turn in an upgrade, which it ends either healthy at the new ref or back at the old one.

use pvepipe_decide::model::{Mark, RollStep};
use pvepipe_decide::plan::roll;
use pvepipe_proxmox::Result;
use pvepipe_record::{Action, Failure, Record};
use pvepipe_roll::hooks;
use pvepipe_roll::service::Service;

use crate::reading::{executor, read};
use crate::roll::Rollout;

impl Rollout<'_> {
    /// `before` is the mark as the turn found it.
    pub fn upgrade(&self, record: &mut Record, before: &Mark, service: &Service) -> Result<()> {
        let tried = self.rebuild(record, true).and_then(|()| Ok(self.hooks.gate(record, service)?));
        if let Err(error) = tried {
            return Err(self.go_back(record, before, error.failure)?.into());
        }
        // Whether a failed hook has dropped the way back cannot be told, so from here the only way is on.
        hooks::run("keep", self.commands.keep.as_deref(), record).map_err(|failure| failure.hint("run this again"))?;
        self.advance(record, Some(RollStep::Passed))
    }

    /// Gives the failure, with where it has left the voter.
    fn go_back(&self, record: &mut Record, before: &Mark, failure: Failure) -> Result<Failure> {
        record.status.changes.retain(|change| change.action != Action::Upgrade);
        // The voter may be another roll's by now.
        let (_, mark) = read(record)?;
        if mark.holder.map(|holder| holder.token) != record.status.holder {
            return Ok(failure);
        }
        let undo = self.commands.undo.as_deref();
        let is_back = undo.is_some() && hooks::run("undo", undo, record).is_ok();
        if is_back {
            let (mut vm, _) = read(record)?;
            executor().converge(record, &mut vm, &|record, vm| roll::back_at_ref(record, vm, before))?;
        }
        // With no hook to undo, nothing need wait for this roll. One of several targets keeps its place in the queue.
        if self.hooks.before.is_none() {
            self.advance(record, (self.targets.len() > 1).then_some(RollStep::Queued))?;
        }
        Ok(failure.hint(match is_back {
            true => "it has the program that it had before: mend the cause or the ref, and run this again",
            false => {
                "it could not be taken back, so it may have either program: mend it and run this again, or replace it"
            }
        }))
    }
}
