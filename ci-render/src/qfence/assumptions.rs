//! qfence's names for one voter: those that its documents give, and those that we assume.

use std::collections::BTreeMap;

use pvepipe_record::{Failure, Voter, names, suggestion};

use super::refusal::invalid;

const ASSUMED: &str = include_str!("../../guest/qfence/assumptions.conf");

/// What qfence's own documents say of a site. These are no assumptions, and so cannot be overridden.
const SITE_FACTS: [(&str, &str); 4] = [
    ("service", "qfence-orchestrator"),
    ("user", "qfence"),
    ("keyring", "/etc/qfence-orchestrator/cluster.keys"),
    ("peers_key", "QFENCE_RAFT_PEERS"),
];

/// By name, without the `site_` or `witness_` in front.
pub struct Assumptions<'a>(BTreeMap<&'a str, &'a str>);

pub fn voter_name(voter: Voter) -> &'static str {
    match voter {
        Voter::Site => "site",
        Voter::Witness => "witness",
    }
}

pub fn defaults() -> impl Iterator<Item = (&'static str, &'static str)> {
    ASSUMED.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='))
}

impl<'a> Assumptions<'a> {
    pub fn new(voter: Voter, overrides: &'a BTreeMap<String, String>) -> Result<Self, Failure> {
        overrides.iter().try_for_each(|(name, value)| check(name, value))?;
        let prefix = format!("{}_", voter_name(voter));
        let mut values = BTreeMap::from_iter(SITE_FACTS.into_iter().filter(|_| voter == Voter::Site));
        for (name, default) in defaults() {
            if let Some(own) = name.strip_prefix(&prefix) {
                values.insert(own, overrides.get(name).map_or(default, String::as_str));
            }
        }
        Ok(Self(values))
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (*name, *value))
    }
}

fn check(name: &str, value: &str) -> Result<(), Failure> {
    let field = format!("assumptions.{}", name.escape_debug());
    let known = || defaults().map(|(name, _)| name);
    let Some((_, default)) = defaults().find(|(known, _)| *known == name) else {
        let hint = match suggestion(name, known()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("use one of: {}", known().collect::<Vec<_>>().join(", ")),
        };
        return Err(invalid(&field, "is not among the assumptions").hint(hint));
    };
    let verdict = match name.rsplit('_').next() {
        Some("key") => names::variable(value),
        Some("user") => names::user(value),
        Some("service") => names::identifier(value),
        _ => check_path(value, default.starts_with('/')),
    };
    verdict.map_err(|rule| invalid(&field, format_args!("{value:?} {rule}")))
}

/// Paths stand unquoted in a systemd unit.
fn check_path(path: &str, absolute: bool) -> names::Verdict {
    let plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if !plain || path.trim_matches('/').is_empty() || path.starts_with('-') || path.contains("..") {
        return Err("must be a path of letters, digits and / . _ -");
    }
    match (absolute, path.starts_with('/')) {
        (true, false) => Err("must be an absolute path"),
        (false, true) => Err("must be a path within the repository"),
        _ => Ok(()),
    }
}
