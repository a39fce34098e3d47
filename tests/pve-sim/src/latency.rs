//! How long Proxmox takes.

use std::time::Duration;

/// Durations at time scale 1. Rates are in MiB of data a second.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Latency {
    /// Any GET. Like the next two, it occupies an API worker.
    pub read: Duration,
    /// A write that answers when it is done, such as `PUT …/config`.
    pub write: Duration,
    /// A call that forks a task.
    pub fork: Duration,
    /// The task of `POST …/config`, without its imports.
    pub configure: Duration,
    pub create: Duration,
    /// A clone, without the copying of a full one.
    pub clone: Duration,
    pub template: Duration,
    pub resize: Duration,
    pub start: Duration,
    /// A stop, or a shutdown that the guest obeys.
    pub stop: Duration,
    pub destroy: Duration,
    /// Taking, deleting or rolling back to a snapshot.
    pub snapshot: Duration,
    /// A migration, without the copying.
    pub migrate: Duration,
    /// A download, the copy after an upload, or a deletion, without the data.
    pub file_task: Duration,
    pub download_rate: u64,
    /// Imports, full clones, and an upload's copy within a node.
    pub copy_rate: u64,
    /// Migrations, and an upload's copy to another node.
    pub network_rate: u64,
    /// A clone that had to queue for a shared storage holds its lock this long.
    pub shared_storage_turn: Duration,
    pub lock_wait: Duration,
    /// How long a clone waits for its source's and its target's lock.
    pub clone_lock_wait: Duration,
    /// Since 9.2, a start this soon after a stop gets ahead of the cleanup after QEMU.
    pub restart_window: Duration,
    /// How long that cleanup then holds the VM's lock.
    pub restart_penalty: Duration,
    /// From an HA request to the HA manager's acting on it.
    pub ha_reaction: Duration,
    /// How long a call for a guest agent that does not run holds its worker.
    pub agent_ping: Duration,
    /// How long a guest is given to let go of a disk or a card.
    pub unplug_wait: Duration,
    /// The age of names and statuses in `/cluster/resources`.
    pub list_lag: Duration,
    /// How long an offline node's VMs keep their names there.
    pub stale_listing: Duration,
    /// Until a 401, or the 403 of an upload.
    pub unauthorized: Duration,
    /// Until a call for an offline node answers 595.
    pub no_route: Duration,
    /// Until a synchronous call answers 596.
    pub proxy_timeout: Duration,
}

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const LATENCY: Latency = Latency {
    read: ms(5),
    write: ms(17),
    fork: ms(42),
    configure: ms(17),
    create: ms(470),
    clone: ms(410),
    template: ms(200),
    resize: ms(200),
    start: ms(1450),
    stop: ms(1450),
    destroy: ms(140),
    snapshot: ms(500),
    migrate: ms(1000),
    file_task: ms(100),
    download_rate: 100,
    copy_rate: 400,
    network_rate: 110,
    shared_storage_turn: ms(1000),
    lock_wait: ms(10_000),
    clone_lock_wait: ms(1000),
    restart_window: ms(1500),
    restart_penalty: ms(30_000),
    ha_reaction: ms(10_000),
    agent_ping: ms(3000),
    unplug_wait: ms(5000),
    list_lag: ms(10_000),
    stale_listing: ms(300_000),
    unauthorized: ms(3000),
    no_route: ms(3000),
    proxy_timeout: ms(30_000),
};

/// The time that `bytes` of data take at one of the table's rates.
pub fn transfer_time(bytes: u64, rate: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / (rate * crate::MIB) as f64)
}
