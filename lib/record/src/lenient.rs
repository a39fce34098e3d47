//! Numbers and booleans may be quoted, as `jq --arg` and many exporters leave them.

use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn value<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<T, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
        Value::Bool(flag) => flag.to_string(),
        _ => return Err(D::Error::custom("expected a single value, not a list or an object")),
    };
    let expected = if "true".parse::<T>().is_ok() { "true or false" } else { "a whole number that is not negative" };
    text.trim().parse().map_err(|_| D::Error::custom(format!("expected {expected}, found {text:?}")))
}

pub fn some<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<Option<T>, D::Error> {
    value(deserializer).map(Some)
}

/// Gives a type with `FromStr` and `Display` the JSON form of a string.
macro_rules! as_string {
    ($type:ty, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.trim().parse().map_err(serde::de::Error::custom)
            }
        }
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "description": $description})
            }
        }
    };
}
pub(crate) use as_string;
