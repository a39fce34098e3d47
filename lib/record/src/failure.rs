//! Why a record failed: a stable code for scripts, and a cause and a remedy for people.

use std::fmt;

macro_rules! codes {
    ($($variant:ident $name:literal $remedy:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The hint for a failure that has none of its own.
            pub fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy,)* }
            }
        }
    };
}

codes! {
    InvalidRecord "invalid_record" "correct the record; `pve-vm --schema` lists its fields",
    NotRendered "not_rendered" "pass the record through ci-render first",
    WrongCluster "wrong_cluster" "check PROXMOX_VE_ENDPOINT, or reset the record with jq 'del(.status)'",
    Unreachable "unreachable" "check PROXMOX_VE_ENDPOINT and the network, then run again",
    Tls "tls" "set PROXMOX_VE_FINGERPRINT or PROXMOX_VE_CA_FILE",
    NotProxmox "not_proxmox" "point PROXMOX_VE_ENDPOINT at Proxmox's API, usually on port 8006",
    Unsupported "unsupported" "upgrade Proxmox VE",
    Unauthorized "unauthorized" "check the token or the password",
    Forbidden "forbidden" "`pve-check --print-role` prints the commands that grant what these records need",
    Refused "refused" "correct what Proxmox names, then run again",
    TaskFailed "task_failed" "correct what the task's log names, then run again",
    Timeout "timeout" "look at the task in Proxmox, then run again",
    NodeOffline "node_offline" "bring the node back, then run again",
    NoQuorum "no_quorum" "restore the cluster's quorum (`pvecm status`), then run again",
    Locked "locked" "wait for the job that holds the lock, then run again",
    Conflict "conflict" "something else is changing this VM: run again when it has finished",
    NoSuchNode "no_such_node" "name one of the cluster's nodes",
    NoSuchStorage "no_such_storage" "name a storage that the node has",
    StorageContent "storage_content" "allow that content on the storage, or name another",
    NoSpace "no_space" "free some space, or name another storage",
    NoMemory "no_memory" "ask for less memory, or name another node",
    NoSuchBridge "no_such_bridge" "name a bridge or a VNet that the node has",
    NoSuchMapping "no_such_mapping" "name a resource mapping that has a device on the node",
    NoSuchSnapshot "no_such_snapshot" "`snapshot -list` shows the names",
    NotShared "not_shared" "put the disk on shared storage, or replicate it",
    CannotMove "cannot_move" "correct what the message names, or give the record the VM's present place",
    StalePlan "stale_plan" "make a new plan",
    NoSuchTemplate "no_such_template" "make the template first: `pvepipe template apply`",
    BadTemplate "bad_template" "name another template, or correct this one",
    NoSuchVm "no_such_vm" "create it first, with pve-clone or `pve-vm ensure`",
    NotOurs "not_ours" "choose another name, or take the VM over with --adopt",
    WouldShrink "would_shrink" "set the values that the VM has, then adopt it",
    VmidTaken "vmid_taken" "choose another `vmid` or `vmid_range`, or leave both out",
    AddressTaken "address_taken" "choose another address, or remove it from the other VM",
    Twin "twin" "keep one of the VMs, and remove the other or its mark",
    BadMark "bad_mark" "upgrade pvepipe, or restore the mark's line in the VM's notes",
    Unfinished "unfinished" "run the whole pipeline again",
    Protected "protected" "switch the VM's protection off first",
    ImageFailed "image_failed" "check the image's URL or path",
    ChecksumMismatch "checksum_mismatch" "check that the checksum is this file's, as it is served",
    SeedFailed "seed_failed" "correct what the message names, then run again",
    CommandFailed "command_failed" "correct the cause, then run again: the roll carries on from here",
    Unhealthy "unhealthy" "mend the VM, then run again: the roll carries on from here",
    GuestFailed "guest_failed" "read the guest's log, correct the cause, and replace the VM",
    StepFailed "step_failed" "correct the argument or the file that the message names, then run again",
    LibvirtFailed "libvirt_failed" "correct what libvirt names, then run again",
    K3sRefused "k3s_refused" "correct what the message names, then run again",
    K3sNoQuorum "k3s_no_quorum" "bring the servers back, or follow \"Restore a backup\" in the manual's k3s.md",
    K3sFailed "k3s_failed" "read the node's log with journalctl -u k3s or -u k3s-agent, correct the cause, then run again",
    Blocked "blocked" "correct the other record's problem, then run again",
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Says what was being attempted.
    pub fn context(self, attempt: impl fmt::Display) -> Self {
        Self { message: format!("{attempt}: {}", self.message), ..self }
    }

    pub fn remedy(&self) -> &str {
        self.hint.as_deref().unwrap_or(self.code.remedy())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
