//! Proxmox sends a value as a number or as a string, field by field and version by version.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct Loose(pub Option<String>);

impl<'de> Deserialize<'de> for Loose {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match Value::deserialize(deserializer)? {
            Value::Null => None,
            Value::String(text) => Some(text),
            Value::Bool(flag) => Some(u8::from(flag).to_string()),
            other => Some(other.to_string()),
        }))
    }
}

impl Loose {
    pub fn number<T: std::str::FromStr>(&self) -> Option<T> {
        self.0.as_ref()?.parse().ok()
    }

    pub fn is_on(&self) -> bool {
        self.0.as_deref().is_some_and(|flag| !["", "0"].contains(&flag))
    }
}
