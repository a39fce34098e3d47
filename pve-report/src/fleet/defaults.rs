//! One object with `defaults` and `vms`.

use serde_json::Value;

use crate::batch::{MAX_BYTES, Object};

pub struct Fleet {
    defaults: Object,
    vms: Vec<Value>,
}

/// What is wrong with one of the object's keys.
pub struct Flaw {
    pub key: String,
    pub cause: String,
}

impl Flaw {
    fn new(key: &str, cause: &str) -> Self {
        Self { key: key.into(), cause: format!("`{key}` {cause}") }
    }
}

impl Fleet {
    /// No record has either of these fields.
    pub fn is_meant(object: &Object) -> bool {
        object.contains_key("vms") || object.contains_key("defaults")
    }

    pub fn new(mut object: Object) -> Result<Self, Flaw> {
        let (defaults, vms) = (object.shift_remove("defaults"), object.shift_remove("vms"));
        if let Some(key) = object.keys().find(|key| !key.starts_with("x-")) {
            let cause = "has no place beside `defaults` and `vms`: move it under one of them; \
                         a key that only holds anchors may start with x-";
            return Err(Flaw::new(key, cause));
        }
        let defaults = match defaults {
            None | Some(Value::Null) => Object::new(),
            Some(Value::Object(defaults)) => defaults,
            Some(_) => return Err(Flaw::new("defaults", "must be a map of a record's fields")),
        };
        let vms = match vms {
            Some(Value::Array(vms)) => vms,
            Some(_) => return Err(Flaw::new("vms", "must be a list of VMs, each with its `name`; for none, write []")),
            None => return Err(Flaw::new("defaults", "needs a list `vms` beside it: it holds for no other file")),
        };
        if Value::Object(defaults.clone()).to_string().len().saturating_mul(vms.len()) > MAX_BYTES {
            return Err(Flaw::new("defaults", "comes to more than 32 MiB for all these VMs: split the file"));
        }
        Ok(Self { defaults, vms })
    }

    /// Each VM, with the defaults under it.
    pub fn vms(self) -> impl Iterator<Item = Value> {
        self.vms.into_iter().map(move |vm| merge(Value::Object(self.defaults.clone()), vm))
    }
}

/// Maps are merged key by key, and a `null` takes a default away. Anything else replaces it, a list too.
fn merge(default: Value, own: Value) -> Value {
    match (default, own) {
        (Value::Object(mut defaults), Value::Object(own)) => {
            let mut merged = Object::new();
            for (key, value) in own {
                match defaults.shift_remove(&key) {
                    Some(_) if value.is_null() => {}
                    default => drop(merged.insert(key, merge(default.unwrap_or_default(), value))),
                }
            }
            merged.extend(defaults);
            Value::Object(merged)
        }
        (_, own) => own,
    }
}
