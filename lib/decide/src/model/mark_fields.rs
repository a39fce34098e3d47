//! The fields of a mark that have parts of their own. docs/formats.md specifies them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use pvepipe_record::{Slot, short_hash};

/// It only has to tell one VM's volumes apart, and a description is short of room.
pub fn volume_hash(volume: &str) -> String {
    short_hash(volume)[..6].into()
}

/// `A,B`, or `None` for a field that is left out.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    Some(items.join(",")).filter(|list| !list.is_empty())
}

/// `KEY:VALUE,KEY:VALUE`.
pub(super) fn pairs(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> Option<String> {
    list(pairs.into_iter().map(|(key, value)| format!("{key}:{value}")))
}

pub(super) fn parse_pairs<Key: FromStr, Value: FromStr, All: FromIterator<(Key, Value)>>(
    pairs: &[String],
) -> Option<All> {
    let parse = |pair: &String| {
        let (key, value) = pair.split_once(':')?;
        Some((key.parse().ok()?, value.parse().ok()?))
    };
    pairs.iter().map(parse).collect()
}

/// The run that is rolling a VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Drawn afresh by each run.
    pub token: String,
    /// The run counts as dead once `beat` has stood still for this long.
    pub seconds: u32,
    pub beat: u32,
}

impl Holder {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let [token, seconds, beat] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        // The token becomes part of a file's name.
        let token = Some(token).filter(|token| token.chars().all(|c| c.is_ascii_hexdigit()))?;
        Some(Self { token: token.into(), seconds: seconds.parse().ok()?, beat: beat.parse().ok()? })
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.token, self.seconds, self.beat)
    }
}

/// A volume that `replace` is retiring, or that `sync` has left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retired {
    pub volume_hash: String,
    /// Where it was.
    pub slot: Slot,
    /// Tells it from a later volume of the same name. `None` if its storage did not list it.
    pub stamp: Option<String>,
}

impl Retired {
    pub fn new(volume: &str, slot: Slot, stamps: &BTreeMap<String, String>) -> Self {
        Self { volume_hash: volume_hash(volume), slot, stamp: stamps.get(volume).cloned() }
    }

    /// Whether the volume that has this name now is a later one.
    pub fn is_superseded(&self, volume: &str, stamps: &BTreeMap<String, String>) -> bool {
        self.stamp.is_some() && self.stamp.as_ref() != stamps.get(volume)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':');
        Some(Self {
            volume_hash: parts.next()?.into(),
            slot: parts.next()?.parse().ok()?,
            stamp: parts.next().map(str::to_owned),
        })
    }
}

impl fmt::Display for Retired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.volume_hash, self.slot)?;
        self.stamp.iter().try_for_each(|stamp| write!(f, ":{stamp}"))
    }
}
