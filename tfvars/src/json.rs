//! Variables in JSON, each with its line. As in OpenTofu, a repeated key is an error and `"//"` is a comment.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::entry::Entry;
use crate::text::Flaw;

pub fn entries(text: &str) -> Result<Vec<Entry>, Flaw> {
    if !text.trim_start().starts_with('{') {
        return Err(Flaw::at(1, r#"expected one JSON object, such as {"NAME": "VALUE"}, with nothing before it"#));
    }
    let line = Cell::new(1);
    let mut parser = serde_json::Deserializer::from_reader(Lines { rest: text.as_bytes(), line: &line });
    let entries = parser.deserialize_map(TopLevel { line: &line }).and_then(|entries| parser.end().map(|()| entries));
    entries.map_err(|error| Flaw::at(error.line().max(1), explain(&error)))
}

fn explain(error: &serde_json::Error) -> String {
    match error.to_string().split(" at line ").next().unwrap_or_default() {
        "recursion limit exceeded" => "values are nested more than 127 levels deep".into(),
        "trailing comma" => "JSON allows no trailing comma: remove it".into(),
        "key must be a string" => "expected a key in double quotes (JSON has no comments)".into(),
        "trailing characters" => "there is more after the object's end (JSON has no comments)".into(),
        cause => format!("syntax error in column {}: {cause}", error.column()),
    }
}

/// Counts the lines that the parser, which takes a byte at a time, has read.
struct Lines<'a> {
    rest: &'a [u8],
    line: &'a Cell<usize>,
}

impl Read for Lines<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.rest.read(buffer)?;
        self.line.update(|line| line + buffer[..length].iter().filter(|&&byte| byte == b'\n').count());
        Ok(length)
    }
}

struct TopLevel<'a> {
    line: &'a Cell<usize>,
}

impl<'de> Visitor<'de> for TopLevel<'_> {
    type Value = Vec<Entry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Entry>, A::Error> {
        let (mut entries, mut names) = (Vec::new(), std::collections::HashSet::new());
        while let Some(name) = map.next_key::<String>()? {
            if name != "//" && !names.insert(name.clone()) {
                return Err(A::Error::custom(REPEATED));
            }
            entries.push(Entry { name, line: self.line.get(), value: Ok(map.next_value::<Strict>()?.0) });
        }
        entries.retain(|entry| entry.name != "//");
        Ok(entries)
    }
}

const REPEATED: &str = "this key is already set: keep one";

/// A value whose objects repeat no key.
struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StrictVisitor).map(Self)
    }
}

struct StrictVisitor;

macro_rules! scalars {
    ($($visit:ident $kind:ty,)*) => {
        $(fn $visit<E: Error>(self, value: $kind) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    scalars! { visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str, }

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Strict>().transpose()).map(|item| Ok(item?.0)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = pairs.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(A::Error::custom(REPEATED));
            }
            object.insert(key, pairs.next_value::<Strict>()?.0);
        }
        Ok(Value::Object(object))
    }
}
