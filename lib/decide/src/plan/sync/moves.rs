//! Moves disks to other storages. Each source stays, detached, and the mark keeps it for `prune`.

use pvepipe_record::{Action, Change, Code, DiskFormat, Failure, Record, Slot};

use crate::model::{Drive, Retired, Vm, volume_hash};
use crate::plan::retiring::Stamps;
use crate::plan::{Step, own_mark, placement};

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub slot: Slot,
    pub drive: Drive,
    pub storage: String,
    pub format: Option<DiskFormat>,
}

impl Move {
    pub fn change(&self) -> Change {
        Change::new(Action::Move, self.slot).from(self.drive.storage().unwrap_or_default()).to(&self.storage)
    }

    pub fn is_done(&self, vm: &Vm) -> bool {
        vm.config.drive(self.slot).is_some_and(|drive| drive.storage() == Some(&self.storage))
    }

    /// The drive as it will be.
    pub fn moved(&self) -> Drive {
        let mut moved = self.drive.clone();
        moved.plan_on(&self.storage, self.slot);
        moved
    }

    pub fn predict(&self, vm: &mut Vm) {
        vm.config.current.insert(self.slot.to_string(), self.moved().0.to_string());
    }
}

pub fn wanted(record: &Record, vm: &Vm) -> Result<Vec<Move>, Failure> {
    let mut moves = Vec::new();
    for placed in placement::placed(record, vm, &own_mark(record, vm)?)? {
        if let (Some(storage), Some(drive), false) = (placed.other_storage(record), &placed.drive, vm.is_template()) {
            moves.push(Move {
                slot: placed.slot,
                drive: drive.clone(),
                storage: storage.into(),
                format: placed.disk.format,
            });
        }
    }
    Ok(moves)
}

/// Notes the source in the mark before the move, after which nothing else would tell whose it is.
pub fn announce(record: &Record, vm: &Vm, planned: &Move, stamps: &Stamps) -> Result<Step, Failure> {
    let Move { slot, drive, .. } = planned;
    // The pending line names the source, which the next start would put back in the slot.
    if vm.config.pending.contains_key(&slot.to_string()) {
        let failure = Failure::new(Code::CannotMove, format!("{slot} has a change pending, so it cannot be moved yet"));
        return Err(failure.hint("restart first"));
    }
    let mut mark = own_mark(record, vm)?;
    if vm.config.drive(*slot).is_some_and(|has| has.volume() == drive.volume()) {
        placement::remember(record, vm, &mut mark)?;
        mark.leave(Retired::new(drive.volume(), *slot, stamps));
    }
    Ok(Step::marking(vm, &mark))
}

/// Gives the mark the new volume of each disk that has been moved.
pub fn settle(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut changes = Vec::new();
    for (slot, drive) in vm.own_disks() {
        let was_left =
            |hash: &&mut String| mark.left.iter().any(|left| left.slot == slot && left.volume_hash == **hash);
        let now = volume_hash(drive.volume());
        if let Some(remembered) = mark.disks.get_mut(&slot).filter(|hash| was_left(hash) && **hash != now) {
            *remembered = now;
            let is_news = !record
                .status
                .changes
                .iter()
                .any(|change| change.action == Action::Move && change.setting == slot.to_string());
            changes.extend(is_news.then(|| Change::set("mark", None, format!("knows {slot}"))));
        }
    }
    Ok(Step { changes, ..Step::marking(vm, &mark) })
}
