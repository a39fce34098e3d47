//! Who is calling, and what they may do.

use crate::error::ApiError;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

const TICKET_LIFETIME: Duration = Duration::from_secs(2 * 3600);

const ALL_PRIVILEGES: &str = "Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit \
    Mapping.Use Permissions.Modify Pool.Allocate Pool.Audit SDN.Allocate SDN.Audit SDN.Use Sys.AccessNetwork Sys.Audit \
    Sys.Console Sys.Modify VM.Allocate VM.Audit VM.Backup VM.Clone VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit \
    VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options VM.Console VM.Migrate \
    VM.GuestAgent.Audit VM.Monitor VM.PowerMgmt VM.Snapshot VM.Snapshot.Rollback";

/// One ACL entry. As on Proxmox, an entry replaces what its path would inherit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub path: String,
    pub privileges: Vec<String>,
    #[serde(default = "propagates")]
    pub propagate: bool,
}

fn propagates() -> bool {
    true
}

impl Grant {
    pub fn new(path: &str, privileges: &[&str]) -> Self {
        let privileges = privileges.iter().map(|&name| name.into()).collect();
        Self { path: path.into(), privileges, propagate: true }
    }

    /// The Administrator role on `/`, which is still not `root@pam`.
    pub fn administrator() -> Self {
        Self::new("/", &ALL_PRIVILEGES.split(' ').collect::<Vec<_>>())
    }

    fn reaches(&self, path: &str) -> bool {
        path.strip_prefix(&self.path)
            .is_some_and(|rest| rest.is_empty() || self.propagate && (self.path == "/" || rest.starts_with('/')))
    }
}

pub(crate) struct Identity {
    /// `user@realm`, or `user@realm!token`.
    pub id: String,
    pub acl: Vec<Grant>,
}

impl Identity {
    pub fn root() -> Arc<Self> {
        Arc::new(Self { id: "root@pam".into(), acl: vec![Grant::administrator()] })
    }

    pub fn is_root(&self) -> bool {
        self.id == "root@pam"
    }

    fn grants_on<'a>(&'a self, path: &str) -> impl Iterator<Item = &'a Grant> {
        let reaching = self.acl.iter().filter(move |grant| grant.reaches(path));
        let deepest = reaching.clone().map(|grant| grant.path.len()).max();
        reaching.filter(move |grant| Some(grant.path.len()) == deepest)
    }

    pub fn has(&self, path: &str, privilege: &str) -> bool {
        self.grants_on(path).any(|grant| grant.privileges.iter().any(|held| held == privilege))
    }

    /// Each privilege on a path, with whether it propagates.
    pub fn privileges(&self, path: &str) -> BTreeMap<String, u8> {
        let held = |grant: &Grant| {
            grant.privileges.iter().map(|name| (name.clone(), grant.propagate.into())).collect::<Vec<_>>()
        };
        self.grants_on(path).flat_map(held).collect()
    }
}

/// The headers that prove a caller's identity.
#[derive(Default)]
pub(crate) struct Credentials {
    pub authorization: Option<String>,
    pub ticket: Option<String>,
    pub csrf_token: Option<String>,
}

struct Ticket {
    holder: Arc<Identity>,
    csrf_token: String,
    issued: Instant,
}

#[derive(Default)]
pub(crate) struct Accounts {
    tokens: HashMap<String, Arc<Identity>>,
    users: HashMap<String, (String, Arc<Identity>)>,
    tickets: HashMap<String, Ticket>,
}

impl Accounts {
    /// Returns `ID=SECRET`.
    pub fn add_token(&mut self, acl: Vec<Grant>) -> String {
        let id = format!("automation@pve!token{}", self.tokens.len());
        let token = format!("{id}={}", crate::model::uuid());
        self.tokens.insert(token.clone(), Arc::new(Identity { id, acl }));
        token
    }

    pub fn add_user(&mut self, id: &str, password: &str, acl: Vec<Grant>) {
        self.users.insert(id.into(), (password.into(), Arc::new(Identity { id: id.into(), acl })));
    }

    pub fn expire_tickets(&mut self) {
        self.tickets.clear();
    }

    /// Returns the user, a ticket and its CSRF token. A valid ticket serves as a password.
    pub fn log_in(&mut self, user: &str, password: &str) -> Option<(Arc<Identity>, String, String)> {
        let (expected, holder) = self.users.get(user)?;
        let renews = self.ticket(password).is_some_and(|ticket| ticket.holder.id == user);
        if password != expected && !renews {
            return None;
        }
        let now = crate::model::epoch_seconds();
        let ticket = format!("PVE:{user}:{now:08X}::{:x}+/{:x}==", fastrand::u64(..), fastrand::u64(..));
        let csrf_token = format!("{now:08X}:{:x}+/{:x}", fastrand::u64(..), fastrand::u64(..));
        let entry = Ticket { holder: holder.clone(), csrf_token: csrf_token.clone(), issued: Instant::now() };
        self.tickets.insert(ticket.clone(), entry);
        Some((holder.clone(), ticket, csrf_token))
    }

    fn ticket(&self, text: &str) -> Option<&Ticket> {
        self.tickets.get(text).filter(|ticket| ticket.issued.elapsed() < TICKET_LIFETIME)
    }

    pub fn authenticate(&self, credentials: &Credentials, method: &str) -> Result<Arc<Identity>, ApiError> {
        let refuse = |reason| ApiError::new(401, reason);
        let header = credentials.authorization.as_deref().unwrap_or_default();
        let scheme = |name: &str| header.strip_prefix(name)?.strip_prefix(['=', ' ']);
        let Some(text) = credentials.ticket.as_deref().or(scheme("PVEAuthCookie")) else {
            let token = scheme("PVEAPIToken").ok_or(refuse("No ticket"))?;
            return self.tokens.get(token).cloned().ok_or(refuse("Authentication failed!"));
        };
        let ticket = self.ticket(text).ok_or(refuse("Authentication failed!"))?;
        if method != "GET" && credentials.csrf_token.as_ref() != Some(&ticket.csrf_token) {
            return Err(refuse("Permission denied - invalid csrf token"));
        }
        Ok(ticket.holder.clone())
    }
}
