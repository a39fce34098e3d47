//! Converts a value to its declared type, as OpenTofu does, and checks it. Messages never repeat the value.

use std::cmp::Ordering;

use pvepipe_record::suggestion;
use serde_json::{Map, Value};

use crate::schema::Variable;
use crate::types::{Attribute, Type};

/// Below this, jq and floating point hold every whole number exactly.
const LARGEST: f64 = 1e15;

pub fn number(value: f64) -> Result<Value, String> {
    match value {
        _ if value.is_nan() || value.abs() >= LARGEST => Err("is too large a number: if it is text, quote it".into()),
        _ if value.fract() == 0.0 => Ok((value as i64).into()),
        _ => Ok(value.into()),
    }
}

pub fn to_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number: &f64| number.is_finite())
}

pub fn to_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(_) => value.as_f64().filter(|number| number.abs() < LARGEST).map(|number| number.to_string()),
        _ => None,
    }
}

/// The converted value, or everything that is wrong with it.
pub fn convert(name: &str, variable: &Variable, value: &Value) -> Result<Value, Vec<String>> {
    let mut converter = Converter { variable, problems: Vec::new() };
    let value = converter.value(name, &variable.kind, value);
    if converter.problems.is_empty() { Ok(value) } else { Err(converter.problems) }
}

struct Converter<'a> {
    variable: &'a Variable,
    problems: Vec<String>,
}

impl Converter<'_> {
    fn value(&mut self, path: &str, kind: &Type, value: &Value) -> Value {
        let converted = match (kind, value) {
            (Type::Any, _) => Ok(value.clone()),
            (_, Value::Null) => Err("is null: give it a value, or leave it out".into()),
            (Type::String | Type::Number | Type::Bool, _) => primitive(kind, value).and_then(|value| self.check(value)),
            (Type::List(item), Value::Array(items)) => Ok(self.items(path, item, items).into()),
            (Type::Set(item), Value::Array(items)) => Ok(into_set(self.items(path, item, items)).into()),
            (Type::Map(item), Value::Object(pairs)) => Ok(self.map(path, item, pairs)),
            (Type::Object(attributes), Value::Object(pairs)) => Ok(self.object(path, attributes, pairs)),
            (Type::List(_) | Type::Set(_), _) => Err(format!("must be a {kind}, written as [\"a\", \"b\"]")),
            (Type::Map(_) | Type::Object(_), _) => Err(format!("must be of type {kind}, written as {{ key = value }}")),
        };
        converted.unwrap_or_else(|cause| {
            self.problems.push(format!("{path} {cause}"));
            Value::Null
        })
    }

    fn items(&mut self, path: &str, kind: &Type, items: &[Value]) -> Vec<Value> {
        items.iter().enumerate().map(|(index, item)| self.value(&format!("{path}[{index}]"), kind, item)).collect()
    }

    /// Sorted by key, as OpenTofu's maps are, so that the order in the file changes nothing.
    fn map(&mut self, path: &str, kind: &Type, pairs: &Map<String, Value>) -> Value {
        let broken_rules = pairs.keys().filter_map(|key| Some((key, self.variable.format?.check_key(key).err()?)));
        self.problems.extend(broken_rules.map(|(key, rule)| format!("{path}[{key:?}] {rule}")));
        let convert = |(key, item): (&String, _)| (key.clone(), self.value(&format!("{path}[{key:?}]"), kind, item));
        let mut map: Map<_, _> = pairs.iter().map(convert).collect();
        map.sort_keys();
        map.into()
    }

    fn object(&mut self, path: &str, attributes: &[Attribute], pairs: &Map<String, Value>) -> Value {
        let known: Vec<_> = attributes.iter().map(|attribute| attribute.name.as_str()).collect();
        // OpenTofu drops these without a word, and a slip would then leave a VM at its default size.
        for key in pairs.keys().filter(|key| !known.contains(&key.as_str())) {
            let remedy = match suggestion(key, known.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("use {}", known.join(", ")),
            };
            self.problems.push(format!("{path} has no attribute `{key}`: {remedy}"));
        }
        let mut object = Map::new();
        for Attribute { name, kind, optional } in attributes {
            match pairs.get(name).filter(|value| !value.is_null()) {
                Some(value) => drop(object.insert(name.clone(), self.value(&format!("{path}.{name}"), kind, value))),
                None if *optional => {}
                None => self.problems.push(format!("{path} needs the attribute `{name}`")),
            }
        }
        object.into()
    }

    fn check(&self, value: Value) -> Result<Value, String> {
        let Variable { format, one_of, min, max, .. } = self.variable;
        if !one_of.is_empty() && !one_of.contains(&value) {
            let choices: Vec<_> = one_of.iter().map(Value::to_string).collect();
            return Err(format!("must be one of {}", choices.join(", ")));
        }
        if let (Some(format), Some(text)) = (format, value.as_str()) {
            format.check(text)?;
        }
        let within = |whole: i64| min.is_none_or(|min| whole >= min) && max.is_none_or(|max| whole <= max);
        match (min, max) {
            (None, None) => Ok(value),
            _ if !value.is_number() || value.as_i64().is_some_and(within) => Ok(value),
            (Some(min), Some(max)) => Err(format!("must be a whole number from {min} to {max}")),
            (Some(min), None) => Err(format!("must be a whole number, {min} or more")),
            (None, Some(max)) => Err(format!("must be a whole number, {max} or less")),
        }
    }
}

fn primitive(kind: &Type, value: &Value) -> Result<Value, String> {
    match kind {
        Type::Number => number(to_number(value).ok_or("must be a number, without a unit")?),
        Type::Bool => match value.as_str().map(str::trim) {
            Some("true" | "1") => Ok(true.into()),
            Some("false" | "0") => Ok(false.into()),
            _ => value.as_bool().map(Value::Bool).ok_or("must be true or false, in lower case".into()),
        },
        _ => match to_text(value) {
            Some(text) if text.contains('\0') => Err("holds a NUL character".into()),
            text => text.map(Value::String).ok_or("must be one string, in double quotes".into()),
        },
    }
}

fn into_set(mut items: Vec<Value>) -> Vec<Value> {
    items.sort_by(|a, b| match (a, b) {
        (Value::String(a), Value::String(b)) => a.cmp(b),
        _ => a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal).then(a.to_string().cmp(&b.to_string())),
    });
    items.dedup();
    items
}
