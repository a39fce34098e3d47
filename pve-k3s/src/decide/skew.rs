//! Which steps from one release of k3s to another are safe.

use pvepipe_record::Failure;
use pvepipe_record::k3s::{Role, Version};

use super::refusal;

/// The first release with etcd 3.6. All later ones have it.
const FIRST_WITH_ETCD_3_6: Version = Version::new(33, 11, 1);
/// The last one with etcd 3.5.26, from which alone 3.6 is safely reached.
const BRIDGE: Version = Version::new(33, 10, 1);

fn has_etcd_3_5_26(version: Version) -> bool {
    (Version::new(32, 11, 3)..Version::new(33, 0, 0)).contains(&version)
        || (Version::new(33, 7, 3)..FIRST_WITH_ETCD_3_6).contains(&version)
}

pub fn check(name: &str, role: Role, from: Version, to: Version) -> Result<(), Failure> {
    let step = format!("{name} cannot go from {from} to {to}");
    let changes_etcd = role == Role::Server && from < FIRST_WITH_ETCD_3_6 && to >= FIRST_WITH_ETCD_3_6;
    if to < from {
        return Err(refusal(format!("{step}: k3s has no way back"), format!("set k3s_version to {from} or later")));
    }
    if to.minor > from.minor + 1 {
        let next = match from.minor + 1 {
            minor if minor == BRIDGE.minor => BRIDGE.to_string(),
            minor => format!("a release of v1.{minor}"),
        };
        return Err(refusal(format!("{step}: that skips a minor version"), format!("upgrade to {next} first")));
    }
    if changes_etcd && !has_etcd_3_5_26(from) {
        let message = format!("{step}: that brings etcd 3.6, which is safe to reach only from etcd 3.5.26");
        return Err(refusal(message, format!("upgrade to {BRIDGE} first")));
    }
    Ok(())
}
