//! What a qfence voter needs to know at its first boot.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::default::is_default;
use crate::lenient;
use crate::names::holds;
use crate::names::{self, Verdict};
use crate::url::holds_credential;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Qfence {
    pub voter: Voter,
    /// The voter's raft id.
    pub id: String,
    /// Every voter, this one too, as `id=ip:port,…`.
    pub peers: String,
    /// Where qfence's source is.
    pub repo: Repo,
    /// Form the cluster with the other voters at the first start.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub bootstrap: bool,
    /// Where raft listens, as `ip:port` or `:port`; the voter's own entry in `peers` by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bind: Option<String>,
    /// Where the toolchains and their packages come from, if not from their makers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mirrors: Mirrors,
    /// Other values for the names that pvepipe assumes of qfence, such as `site_package`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub assumptions: BTreeMap<String, String>,
    /// More lines for the env file. They travel in the seed, so they are no place for secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// A script that builds and installs qfence in place of ours. It runs as root, in the checkout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_script: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Voter {
    Site,
    Witness,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repo {
    /// The git URL, without a credential.
    pub url: String,
    /// A branch, a tag or a commit.
    #[serde(rename = "ref", default = "main_branch", skip_serializing_if = "is_main_branch")]
    pub reference: String,
    /// The guest does not clone: `pvepipe source` brings it the repository.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub private: bool,
}

fn main_branch() -> String {
    "main".into()
}

fn is_main_branch(reference: &str) -> bool {
    reference == main_branch()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mirrors {
    /// In place of `https://go.dev/dl`.
    #[serde(skip_serializing_if = "is_default")]
    pub go: Option<String>,
    /// A value for `GOPROXY`.
    #[serde(skip_serializing_if = "is_default")]
    pub go_proxy: Option<String>,
    /// In place of `https://nodejs.org/dist`.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// An npm registry.
    #[serde(skip_serializing_if = "is_default")]
    pub npm: Option<String>,
}

impl Qfence {
    const MAX_SCRIPT_BYTES: usize = 64 << 10;

    /// The voter's own entry in `peers`.
    pub fn address(&self) -> Option<SocketAddr> {
        self.peers.split(',').filter_map(|peer| Self::peer(peer).ok()).find(|(id, _)| *id == self.id).map(|own| own.1)
    }

    /// Splits `id=ip:port`.
    pub fn peer(text: &str) -> Result<(&str, SocketAddr), &'static str> {
        let form = "is not ID=IP:PORT, such as dc1=10.0.0.1:7000 or dc1=[fd00::1]:7000";
        let (id, address) = text.split_once('=').ok_or(form)?;
        Self::check_id(id)?;
        let usable = |parsed: &SocketAddr| parsed.port() != 0 && !address.contains('%');
        Ok((id, address.parse().ok().filter(usable).ok_or(form)?))
    }

    /// An id stands in the peer list, and in the VM's name.
    pub fn check_id(id: &str) -> Verdict {
        let rule = "has no usable id: an id is up to 56 letters, digits and inner hyphens";
        names::dns_name(id).ok().filter(|()| id.len() <= 56 && !id.contains('.')).ok_or(rule)
    }

    /// The port of `ip:port` or `:port`.
    pub fn bind_port(bind: &str) -> Result<u16, &'static str> {
        let whole = if bind.starts_with(':') { format!("0.0.0.0{bind}") } else { bind.to_owned() };
        let port = whole.parse().ok().map(|address: SocketAddr| address.port());
        port.filter(|port| *port != 0).ok_or("is not IP:PORT or :PORT, such as 0.0.0.0:7000")
    }

    /// The verdict never repeats the URL, which may hold a secret.
    pub fn check_repo_url(url: &str) -> Verdict {
        if holds_credential(url) {
            return Err("holds a credential, which would be stored on Proxmox: take it out, and mark the repository \
                        as private (qfence_repo_private = true)");
        }
        let remote = match url.split_once("://") {
            Some((scheme, rest)) => ["https", "http", "git", "ssh", "file"].contains(&scheme) && !rest.is_empty(),
            None => url.starts_with('/') || (url.contains(':') && !url.contains("::")),
        };
        let good = remote && !url.starts_with('-') && is_one_word(url);
        good.then_some(()).ok_or("is no git URL, such as https://git.example.lan/qfence.git")
    }

    /// The verdict never repeats the URL. `GOPROXY` is a list, which may also hold `direct` and `off`.
    pub fn check_mirror(urls: &str) -> Verdict {
        if urls.split([',', '|']).chain([urls]).any(holds_credential) {
            return Err("holds a credential, which would be stored on Proxmox: use a mirror that needs none");
        }
        let good = ["https://", "http://", "direct", "off"].iter().any(|start| urls.starts_with(start));
        (good && is_one_word(urls)).then_some(()).ok_or("is no http:// or https:// URL")
    }

    /// git's own rules for a ref's name. Whatever they allow reaches the guest unchanged.
    pub fn check_ref(name: &str) -> Verdict {
        let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
        let bad = name.len() > 1024
            || name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
            || name.contains("..")
            || name.contains("@{")
            || name.starts_with(['-', '+'])
            || name.ends_with('.')
            || name.split('/').any(bad_part);
        (!bad).then_some(()).ok_or("is no branch, tag or commit: `git help check-ref-format` has the rules")
    }

    /// What is wrong with these values, each as `field: cause`.
    pub(crate) fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let mut check = |field: &str, verdict: Verdict| {
            problems.extend(verdict.err().map(|cause| format!("cloud_init.qfence.{field}: {cause}")));
        };
        check("id", Self::check_id(&self.id));
        check("peers", self.check_peers());
        check("repo.url", Self::check_repo_url(&self.repo.url));
        check("repo.ref", Self::check_ref(&self.repo.reference));
        check("bind", self.bind.iter().try_for_each(|bind| Self::bind_port(bind).map(drop)));
        let Mirrors { go, go_proxy, node, npm } = &self.mirrors;
        for (name, url) in [("go", go), ("go_proxy", go_proxy), ("node", node), ("npm", npm)] {
            check(&format!("mirrors.{name}"), url.as_deref().map_or(Ok(()), Self::check_mirror));
        }
        for (key, value) in &self.env {
            let field = format!("env.{}", key.escape_debug());
            check(&field, crate::names::variable(key));
            check(&field, holds(!value.contains(char::is_control), "must be one line of text"));
        }
        if let Some(script) = &self.install_script {
            check("install_script", holds(!script.trim().is_empty(), "is empty: leave it out"));
            check("install_script", holds(!script.contains('\0'), "holds a NUL character"));
            check("install_script", holds(script.len() <= Self::MAX_SCRIPT_BYTES, "is larger than 64 KiB"));
        }
        problems
    }

    fn check_peers(&self) -> Verdict {
        let peers = self.peers.split(',').map(Self::peer).collect::<Result<Vec<_>, _>>()?;
        for (index, (id, address)) in peers.iter().enumerate() {
            if peers[..index].iter().any(|earlier| earlier.0 == *id || earlier.1 == *address) {
                return Err("repeats an id or an address");
            }
        }
        self.address().map(drop).ok_or("does not list this voter's id")
    }
}

fn is_one_word(text: &str) -> bool {
    !text.contains(|c: char| c.is_whitespace() || c.is_control())
}
