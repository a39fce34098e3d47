//! Property strings, such as `local-lvm:vm-100-disk-0,discard=on,size=8G`.

use std::fmt;

/// Keeps the order, and whatever it does not understand. The value that has no key is stored under its implied one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Props {
    implied: &'static str,
    pairs: Vec<(String, String)>,
}

impl Props {
    pub fn parse(text: &str, implied: &'static str) -> Self {
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let pairs = parts.map(|part| part.split_once('=').unwrap_or((implied, part)));
        Self { implied, pairs: pairs.map(|(key, value)| (key.into(), value.into())).collect() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        match self.pairs.iter_mut().find(|(known, _)| known == key) {
            Some((_, old)) => *old = value.to_string(),
            None => self.pairs.push((key.into(), value.to_string())),
        }
    }

    pub(crate) fn set_or_remove(&mut self, key: &str, value: Option<&str>) {
        match value {
            Some(value) => self.set(key, value),
            None => self.remove(key),
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.pairs.retain(|(known, _)| known != key);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl fmt::Display for Props {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |(index, (key, value)): (usize, (&str, &str))| {
            let bare = index == 0 && key == self.implied && !value.contains('=');
            if bare { value.to_owned() } else { format!("{key}={value}") }
        };
        f.write_str(&self.iter().enumerate().map(part).collect::<Vec<_>>().join(","))
    }
}
