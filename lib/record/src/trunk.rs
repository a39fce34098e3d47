//! The VLANs that a card passes on with their tags.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::lenient;

/// One VLAN, or a range with both its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trunk {
    first: u16,
    last: u16,
}

impl FromStr for Trunk {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let vlan = |text: &str| text.trim().parse().ok().filter(|vlan| (1..=4094).contains(vlan));
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (vlan(first), vlan(last)) {
            (Some(first), Some(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(format!("{text:?} is no VLAN: give one from 1 to 4094, or a range such as \"20-29\"")),
        }
    }
}

impl fmt::Display for Trunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { write!(f, "{first}") } else { write!(f, "{first}-{last}") }
    }
}

impl Serialize for Trunk {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Trunk {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: String = lenient::value(deserializer)?;
        text.parse().map_err(D::Error::custom)
    }
}

impl JsonSchema for Trunk {
    fn schema_name() -> Cow<'static, str> {
        "Trunk".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "string"], "description": "A VLAN, or a range such as 20-29"})
    }
}
