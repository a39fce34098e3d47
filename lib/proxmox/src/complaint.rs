//! Every error text of Proxmox's that pvepipe tells apart. Its API has no error codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Complaint {
    NoQuorum,
    /// The digest that came with a write is no longer the config's.
    ConfigChanged,
    /// The VM does not exist, or is on another node.
    NoSuchVm,
    VmidTaken(u32),
    /// Any lock: a VM's, a storage's, or one that a config names.
    Locked,
    /// The message is about a VM's own config or lock file.
    AboutVmFile,
    TimedOut,
    NotPermitted,
    NoSpace,
    Protected,
    /// The datacenter's tag policy refuses a tag.
    TagRefused,
    StackTagRefused,
    CannotShrink,
    /// A volume that belongs to this VMID does not exist.
    VolumeMissing(u32),
    /// A snapshot needs the volume.
    VolumeInUse,
    /// The guest did not shut down in time.
    ShutdownIgnored,
    Paused,
    AlreadyTemplate,
    ChecksumMismatch,
    /// A download was given up, as the storage has a file of that name.
    FileExists,
    /// The node could not download a file, for a reason that may be its own, such as its network or its trust.
    NodeCannotDownload,
    NotQcow2,
    /// A running guest did not take a change, which Proxmox now holds as pending.
    NotHotplugged,
    /// The cluster has HA groups, and no rules yet.
    NoHaRules,
    /// HA knows of fewer nodes than a rule has VMs. It knows of none until its manager has first run.
    TooFewHaNodes,
    /// Proxmox missed the first word of a task that it had forked, and ended that task before it did anything.
    WorkerNotStarted,
}

impl Complaint {
    pub(crate) fn is_in(self, message: &str) -> bool {
        let has = |text: &str| message.contains(text);
        let has_any = |texts: &[&str]| texts.iter().any(|text| has(text));
        match self {
            Self::NoQuorum => has("no quorum") || (has("/etc/pve/") && has("Permission denied")),
            Self::ConfigChanged => has_any(&["file change by other user", "detected modified configuration"]),
            Self::NoSuchVm => {
                (has("Configuration file '") && has("does not exist")) || has("unable to find configuration file")
            }
            // A volume can "already exist" too, and that says nothing of the VMID.
            Self::VmidTaken(vmid) => {
                has(&format!("VM {vmid} already exists"))
                    || has(&format!("CT {vmid} already exists"))
                    || has("config file already exists")
                    || (has("File exists") && has(".conf"))
            }
            Self::Locked => has_any(&["can't lock file", "got lock request timeout", "is locked ("]),
            Self::AboutVmFile => has("/qemu-server/"),
            Self::TimedOut => has("got timeout"),
            Self::NotPermitted => has_any(&["Permission check failed", "only root can"]),
            Self::NoSpace => has_any(&[
                "No space left on device",
                "out of space",
                "Insufficient free space",
                "Cannot create new thin",
            ]),
            Self::Protected => has("protection mode enabled"),
            Self::TagRefused => has("for modifying tag"),
            Self::StackTagRefused => Self::TagRefused.is_in(message) && has("pvepipe-"),
            Self::CannotShrink => has("shrinking disks is not supported"),
            Self::VolumeMissing(vmid) => has("does not exist") && has(&format!("vm-{vmid}-")),
            Self::VolumeInUse => has("still in use"),
            Self::ShutdownIgnored => has("powerdown failed"),
            Self::Paused => has("paused - cannot shutdown"),
            Self::AlreadyTemplate => has("template to a template"),
            Self::ChecksumMismatch => has("checksum mismatch"),
            Self::FileExists => has(", aborting"),
            // Proxmox passes on wget's last words, which vary. So this names the failures that are the same from anywhere.
            Self::NodeCannotDownload => {
                has("download failed:") && !has_any(&["exit code 8", "exit code 3", "Cannot write to", "interrupt"])
            }
            Self::NotHotplugged => has("hotplug problem"),
            Self::NoHaRules => has("have not been migrated yet"),
            Self::TooFewHaNodes => has("more resources than available nodes"),
            Self::WorkerNotStarted => has("- start worker failed"),
            Self::NotQcow2 => has("not in qcow2 format"),
        }
    }
}
