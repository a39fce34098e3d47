//! Whether the roll that holds a VM is alive.
//!
//! A roll shows that in two ways. It keeps a file locked, which tells at once, but only on its own machine. And it counts
//! a beat up in the VM's mark, which another machine has to watch for a while. No two clocks need agree.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Holder, Mark, Vm};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::lock;
use pvepipe_record::Record;
use pvepipe_stages::execute::Describe;

use crate::reading::executor;

/// This many beats may fail in a row, less one, before the roll counts as dead.
const BEATS_PER_TIMEOUT: u32 = 4;
const LOOKS_PER_TIMEOUT: u32 = 30;
/// A task on the VM starts the watch afresh. A VM that never comes to rest is somebody's at any rate.
const MOST_LOOKS: u32 = 20 * LOOKS_PER_TIMEOUT;

fn lock_file(holder: &Holder) -> PathBuf {
    env::temp_dir().join(format!("pvepipe-roll-{}", holder.token))
}

/// This run's signs of life.
pub struct Pulse {
    pub holder: Holder,
    /// Without the file, a rerun on this machine only has to wait like any other.
    _file: Option<File>,
    /// The record of the VM whose mark has the beat.
    place: Arc<Mutex<Option<Record>>>,
}

impl Pulse {
    pub fn start() -> Self {
        let timeout = Cluster::get().api.limits.roll_hold;
        let seconds = timeout.as_secs().clamp(1, 3600) as u32;
        let holder = Holder { token: format!("{:016x}", fastrand::u64(..)), seconds, beat: 0 };
        let file = File::create_new(lock_file(&holder)).ok().filter(|file| file.lock().is_ok());
        let place = Arc::new(Mutex::new(None));
        let (beating, own) = (place.clone(), holder.clone());
        thread::spawn(move || keep_beating(&own, &beating));
        Self { holder, _file: file, place }
    }

    pub fn beat_in(&self, record: &Record) {
        *lock(&self.place) = Some(record.clone());
    }

    /// For a run whose token is in no mark. Any other leaves its file, by which a rerun knows it for dead.
    pub fn end(self) {
        *lock(&self.place) = None;
        let _ = fs::remove_file(lock_file(&self.holder));
    }
}

/// Ends with the program.
fn keep_beating(own: &Holder, place: &Mutex<Option<Record>>) {
    for count in 1..=u32::MAX {
        thread::sleep(Duration::from_secs(own.seconds.into()) / BEATS_PER_TIMEOUT);
        let Some(mut record) = lock(place).clone() else { continue };
        // A beat fails while a task has the VM, and then the task is the sign of life.
        let _ = beat(&mut record, Holder { beat: count, ..own.clone() });
    }
}

fn beat(record: &mut Record, holder: Holder) -> Result<()> {
    let (Some(node), Some(vmid)) = (&record.status.node, record.status.vmid) else { return Ok(()) };
    let Some(vm) = Cluster::get().read(node, vmid)? else { return Ok(()) };
    let is_ours = |mark: &Mark| mark.holder.as_ref().is_some_and(|has| has.token == holder.token);
    let Some(mark) = vm.mark()?.filter(is_ours) else { return Ok(()) };
    let description = Mark { holder: Some(holder), ..mark }.written_below(vm.description());
    executor().perform(record, Describe { vm: &vm, description })
}

/// `None` if the holder did not run on this machine.
pub fn is_alive_here(holder: &Holder) -> Option<bool> {
    match File::open(lock_file(holder)).ok()?.try_lock_shared() {
        Ok(()) => Some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}

pub fn is_alive(vm: &Vm, name: &str, holder: &Holder) -> Result<bool> {
    is_alive_here(holder).map_or_else(|| shows_a_beat(vm, name, holder), Ok)
}

fn shows_a_beat(vm: &Vm, name: &str, holder: &Holder) -> Result<bool> {
    let (cluster, timeout) = (Cluster::get(), Duration::from_secs(holder.seconds.into()));
    say::info(name, format_args!("another roll holds it; waiting up to {} s to see if that is alive", holder.seconds));
    let (mut vm, mut quiet_since) = (vm.clone(), Instant::now());
    for _ in 0..MOST_LOOKS {
        thread::sleep(timeout / LOOKS_PER_TIMEOUT);
        if cluster.api.let_finish(&vm.node, &vm.vmid.to_string())? {
            quiet_since = Instant::now();
        }
        cluster.reread(&mut vm)?;
        if vm.mark()?.and_then(|mark| mark.holder).as_ref() != Some(holder) {
            return Ok(true);
        }
        if quiet_since.elapsed() > timeout {
            return Ok(false);
        }
    }
    Ok(true)
}
