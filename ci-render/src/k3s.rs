//! The baseline of a k3s node with Longhorn.

use crate::part::{GuestFile, Part};

const PACKAGES: [&str; 4] = ["cryptsetup", "dmsetup", "nfs-common", "open-iscsi"];
const MODULES: [&str; 5] = ["br_netfilter", "dm_crypt", "iscsi_tcp", "nfs", "overlay"];

pub fn baseline() -> Part {
    let at_every_boot =
        GuestFile { path: "/etc/modules-load.d/k3s.conf".into(), mode: 0o644, content: MODULES.join("\n") + "\n" };
    let script = Part::script("k3s-baseline.sh", include_str!("../guest/k3s-baseline.sh"), &MODULES.map(String::from));
    Part { packages: PACKAGES.map(String::from).into(), files: vec![at_every_boot], commands: Vec::new() }.then(script)
}
