//! A flow's `variables.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use pvepipe_record::names;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::formats::Format;
use crate::text;
use crate::types::Type;

const MAX_INCLUDE_DEPTH: usize = 8;

#[derive(Default)]
pub struct Schema {
    pub description: String,
    /// The flow's own verbs, each with a line of help.
    pub verbs: BTreeMap<String, String>,
    /// The file's own first, as written, then those that it includes.
    pub variables: Vec<(String, Variable)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    #[serde(rename = "type")]
    pub kind: Type,
    /// `None` makes the variable required, and `null` optional.
    #[serde(default, deserialize_with = "present")]
    pub default: Option<Value>,
    #[serde(default)]
    pub description: String,
    /// A secret: giving it with `-var` earns a warning, and no saved plan has it.
    #[serde(default)]
    pub sensitive: bool,
    /// The value goes into this environment variable, and not into the JSON.
    pub env: Option<String>,
    /// The rule for each string in the value.
    pub format: Option<Format>,
    #[serde(default)]
    pub one_of: Vec<Value>,
    /// With a bound, each number in the value must also be whole.
    pub min: Option<i64>,
    pub max: Option<i64>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SchemaFile {
    description: String,
    include: Vec<PathBuf>,
    verbs: BTreeMap<String, String>,
    variables: Map<String, Value>,
}

impl Schema {
    pub fn load(path: &Path, library: Option<&Path>) -> anyhow::Result<Self> {
        let mut schema = Self::default();
        schema.add(path, library, 0)?;
        Ok(schema)
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|(known, _)| known == name).map(|(_, variable)| variable)
    }

    fn add(&mut self, path: &Path, library: Option<&Path>, depth: usize) -> anyhow::Result<()> {
        let blame = |cause: String| anyhow!("{}: {cause}", path.display());
        if depth > MAX_INCLUDE_DEPTH {
            return Err(blame("the includes go round in a circle".into()));
        }
        let text = text::read(path).map_err(|flaw| blame(flaw.cause))?;
        let file: SchemaFile = serde_json::from_str(&text).map_err(|error| blame(error.to_string()))?;
        if depth == 0 {
            self.description = file.description;
        }
        for (verb, help) in file.verbs {
            self.verbs.entry(verb).or_insert(help);
        }
        for (name, declaration) in file.variables {
            let variable = Variable::deserialize(declaration).map_err(|error| blame(format!("{name}: {error}")))?;
            if let Some(env) = variable.env.as_deref().filter(|env| names::variable(env).is_err()) {
                return Err(blame(format!("{name}: `{env}` cannot name an environment variable")));
            }
            if self.get(&name).is_none() {
                self.variables.push((name, variable));
            }
        }
        for include in &file.include {
            let beside = path.with_file_name(include);
            let in_library = library.map(|library| library.join(include.strip_prefix("..").unwrap_or(include)));
            self.add(&in_library.filter(|_| !beside.exists()).unwrap_or(beside), library, depth + 1)?;
        }
        Ok(())
    }
}
