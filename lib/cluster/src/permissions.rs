//! What the login may do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pvepipe_decide::plan::privileges::Privilege;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Record, short_hash};
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

/// Privileges by path. A privilege's value says whether it reaches the paths below.
#[derive(Debug, Deserialize)]
pub struct Permissions(BTreeMap<String, BTreeMap<String, Loose>>);

impl Permissions {
    pub fn has(&self, path: &str, privilege: &str) -> bool {
        self.held(path).contains(privilege)
    }

    /// Like [`Self::has`], for something that either of two privileges may allow.
    pub fn allows(&self, path: &str, privilege: Privilege) -> bool {
        let has_the_other = match privilege {
            Privilege::Named(_) => false,
            Privilege::CloudInitValues => self.has(path, "VM.Config.Network"),
            Privilege::CpuModel => self.has("/nodes", "Sys.Audit"),
        };
        has_the_other || self.has(path, privilege.name())
    }

    /// A VM that is only planned is not in its pool yet.
    pub fn may_set_cloud_init(&self, record: &Record, vmid: u32) -> bool {
        let mut paths = record.pool.iter().map(|pool| format!("/pool/{pool}")).chain([format!("/vms/{vmid}")]);
        paths.any(|path| self.allows(&path, Privilege::CloudInitValues))
    }

    fn held(&self, path: &str) -> BTreeSet<&str> {
        let mut above = path.rmatch_indices('/').map(|(end, _)| &path[..end.max(1)]);
        let (own, nearest) = (self.0.get(path), above.find_map(|path| self.0.get(path)));
        let granted = own.or(nearest).into_iter().flatten();
        granted
            .filter(|(_, reaches_down)| own.is_some() || reaches_down.is_on())
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// A login that cannot audit VMs sees an empty cluster, and would take every VM for absent.
    pub fn require_vm_audit(&self, principal: &str) -> std::result::Result<(), Failure> {
        if self.has("/vms/any", "VM.Audit") {
            return Ok(());
        }
        let failure = Failure::new(
            Code::Forbidden,
            format!("{principal} lacks VM.Audit on /vms, so it cannot tell which VMs exist"),
        );
        Err(failure.hint(self.grant(principal, "/vms", &["VM.Audit"])))
    }

    /// Why the login cannot do something that takes these privileges.
    pub fn refusal(&self, principal: &str, path: &str, missing: &[&str]) -> Failure {
        let failure = Failure::new(Code::Forbidden, format!("{principal} lacks {} on {path}", missing.join(", ")));
        failure.hint(self.grant(principal, path, missing))
    }

    /// The commands that give the login more privileges on a path. A grant there takes the place of what the path
    /// inherits, so the role also has everything that the login holds now.
    pub fn grant(&self, principal: &str, path: &str, missing: &[&str]) -> String {
        let (role, add_role) = role(&self.held(path).into_iter().chain(missing.iter().copied()).collect());
        let commands = format!("{add_role}; pveum acl modify {path} --roles {role}{}", reach(missing));
        match principal.split_once('!') {
            // A token cannot see which kind it is.
            Some((user, _)) => [
                "# for a token that shares its user's privileges, as the one from `role` does:".to_owned(),
                format!("{commands} --users '{user}'"),
                format!("# for a token with privileges of its own, which has no more than {user} has:"),
                format!("{commands} --tokens '{principal}'"),
            ]
            .join("\n"),
            None => format!("{commands} --users '{principal}'"),
        }
    }
}

/// A role's name and the command that makes it. It is named for its privileges, so that no other grant is widened.
/// Proxmox keeps every name that starts with "pve" for itself.
pub fn role(privileges: &BTreeSet<&str>) -> (String, String) {
    let list = Vec::from_iter(privileges.iter().copied()).join(",");
    let name = format!("Pipe-{}", &short_hash(&list)[..6]);
    let command = format!("pveum role add {name} --privs {list}");
    (name, command)
}

impl Cluster {
    /// Whether the VM is in another pool than its record's. `None` if the login cannot tell.
    pub fn is_in_another_pool(&self, record: &Record, vmid: u32) -> Result<Option<bool>> {
        let Some(wanted) = &record.pool else { return Ok(Some(false)) };
        let listing = self.listing(Age::Any)?;
        Ok(match listing.guests.get(&vmid).map(|guest| &guest.pool) {
            // A VM that this stage has just made is newer than the listing.
            None => Some(false),
            Some(Some(pool)) => Some(pool != wanted),
            // Without Pool.Audit, every VM seems to be in no pool.
            Some(None) => self.permissions()?.has(&format!("/pool/{wanted}"), "Pool.Audit").then_some(true),
        })
    }

    pub fn pool_of(&self, vmid: u32) -> Result<Option<String>> {
        Ok(self.listing(Age::Any)?.guests.get(&vmid).and_then(|guest| guest.pool.clone()))
    }

    pub fn permissions(&self) -> Result<Arc<Permissions>> {
        self.permissions.get((), Age::Any, || self.api.get("/access/permissions", &[]))
    }
}

/// The flag for a grant of these privileges, if it needs one. Inherited by /nodes, Sys.Console opens each login prompt.
pub fn reach<'a>(privileges: impl IntoIterator<Item = &'a &'a str>) -> &'static str {
    if privileges.into_iter().any(|name| *name == "Sys.Console") { " --propagate 0" } else { "" }
}
