//! What goes to stdout: the values as JSON or for a shell, or the schema for people.

use pvepipe_record::names;
use serde_json::{Map, Value};

use crate::convert::to_text;
use crate::schema::Schema;

/// Without the variables that belong in the environment.
pub fn json(schema: &Schema, values: &Map<String, Value>) -> String {
    let mut values = values.clone();
    values.retain(|name, _| schema.get(name).is_some_and(|variable| variable.env.is_none()));
    Value::Object(values).to_string()
}

/// `variables_json`, the same without secrets as `public_variables_json`, `var_NAME` for each simple value, and an
/// `export` for each one that belongs in the environment.
pub fn shell(schema: &Schema, values: &Map<String, Value>) -> anyhow::Result<String> {
    let quote = |text: &str| shlex::try_quote(text).map(String::from);
    let mut lines = vec![format!("variables_json={}", quote(&json(schema, values))?)];
    let mut public = values.clone();
    public.retain(|name, _| schema.get(name).is_some_and(|variable| !variable.sensitive));
    lines.push(format!("public_variables_json={}", quote(&json(schema, &public))?));
    for (name, variable) in &schema.variables {
        match (&variable.env, values.get(name).and_then(to_text)) {
            (Some(env), Some(text)) => lines.push(format!("export {env}={}", quote(&text)?)),
            (None, text) if variable.kind.is_primitive() && names::variable(name).is_ok() => {
                lines.push(format!("var_{name}={}", quote(&text.unwrap_or_default())?));
            }
            _ => {}
        }
    }
    Ok(lines.join("\n"))
}

pub fn description(schema: &Schema) -> String {
    let mut text = format!("{}\n", schema.description);
    if !schema.verbs.is_empty() {
        text += "\nVerbs of its own:\n";
        text.extend(schema.verbs.iter().map(|(verb, help)| format!("  {verb:<10} {help}\n")));
    }
    let mut variables: Vec<_> = schema.variables.iter().collect();
    variables.sort_by_key(|(_, variable)| variable.default.is_some());
    let names = variables.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    let kinds = variables.iter().map(|(_, variable)| variable.kind.to_string().len()).max().unwrap_or_default();
    text += "\nVariables, with type and default:\n";
    for (name, variable) in variables {
        let default = match (&variable.default, &variable.env) {
            (None, _) => "required".into(),
            (Some(Value::Null), Some(env)) => format!("${env}"),
            (Some(Value::Null), None) => "none".into(),
            (Some(value), _) => value.to_string(),
        };
        text += &format!("  {name:<names$}  {:<kinds$}  {default}\n", variable.kind.to_string());
        text.extend(variable.description.lines().map(|line| format!("      {line}\n")));
    }
    text
}
