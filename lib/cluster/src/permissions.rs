//! What the login may do.

use std::collections::BTreeMap;
use std::sync::Arc;

use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure};
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

/// Privileges by path. A privilege's value says whether it reaches the paths below.
#[derive(Debug, Deserialize)]
pub struct Permissions(BTreeMap<String, BTreeMap<String, Loose>>);

impl Permissions {
    pub fn has(&self, path: &str, privilege: &str) -> bool {
        if let Some(granted) = self.0.get(path) {
            return granted.contains_key(privilege);
        }
        let mut above = path.rmatch_indices('/').map(|(end, _)| &path[..end.max(1)]);
        let nearest = above.find_map(|path| self.0.get(path));
        nearest.and_then(|granted| granted.get(privilege)).is_some_and(Loose::is_on)
    }

    /// A login that cannot audit VMs sees an empty cluster, and would take every VM for absent.
    pub fn require_sight(&self, principal: &str) -> std::result::Result<(), Failure> {
        if self.has("/vms/any", "VM.Audit") {
            return Ok(());
        }
        let failure = Failure::new(
            Code::Forbidden,
            format!("{principal} lacks VM.Audit on /vms, so it cannot tell which VMs exist"),
        );
        Err(failure.hint(Self::grant(principal, "/vms", &["VM.Audit"])))
    }

    /// The commands that give a login some privileges. A token has at most its user's, so both get them.
    pub fn grant(principal: &str, path: &str, privileges: &[&str]) -> String {
        let role = format!("Pvepipe-{}", path.split('/').nth(1).filter(|part| !part.is_empty()).unwrap_or("root"));
        let privileges = privileges.join(",");
        let who = match principal.split_once('!') {
            Some((user, _)) => format!("--users '{user}' --tokens '{principal}'"),
            None => format!("--users '{principal}'"),
        };
        format!(
            "pveum role add {role} 2>/dev/null; pveum role modify {role} --append 1 --privs {privileges}; pveum acl modify {path} --roles {role} {who}"
        )
    }
}

impl Cluster {
    pub fn permissions(&self) -> Result<Arc<Permissions>> {
        self.permissions.get((), Age::Any, || self.api.get("/access/permissions", &[]))
    }
}
