//! A list or a map that knows whether the record gave it.
//!
//! `"tags": []` asks `sync` to take our tags off, while a record without `tags` leaves them as they are.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::default::is_default;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Given<T> {
    items: T,
    is_empty_on_purpose: bool,
}

impl<T: Default + PartialEq> Given<T> {
    pub fn is_given(&self) -> bool {
        !is_default(self)
    }
}

impl<T> From<T> for Given<T> {
    fn from(items: T) -> Self {
        Self { items, is_empty_on_purpose: false }
    }
}

impl<Item, T: FromIterator<Item>> FromIterator<Item> for Given<T> {
    fn from_iter<Items: IntoIterator<Item = Item>>(items: Items) -> Self {
        T::from_iter(items).into()
    }
}

impl<T> Deref for Given<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.items
    }
}

impl<T> DerefMut for Given<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.items
    }
}

impl<'a, Item> IntoIterator for &'a Given<Vec<Item>> {
    type Item = &'a Item;
    type IntoIter = std::slice::Iter<'a, Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

impl<T: Serialize> Serialize for Given<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.items.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de> + Default + PartialEq> Deserialize<'de> for Given<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = T::deserialize(deserializer)?;
        Ok(Self { is_empty_on_purpose: is_default(&items), items })
    }
}

impl<T: JsonSchema> JsonSchema for Given<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
