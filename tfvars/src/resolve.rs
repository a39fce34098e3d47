//! Decides each variable's value from the assignments, and finds every problem.

use std::collections::HashMap;

use pvepipe_record::suggestion;
use serde_json::{Map, Value};

use crate::convert::convert;
use crate::hcl;
use crate::schema::{Schema, Variable};
use crate::sources::{Assignment, Given, Message, Sources};
use crate::typos::Typos;

/// Enough for any real file; the wrong file altogether should not fill the screen.
const MAX_MESSAGES: usize = 50;

#[derive(Default)]
pub struct Outcome {
    pub values: Map<String, Value>,
    pub warnings: Vec<Message>,
    pub errors: Vec<Message>,
    /// Input that has plainly gone wrong, and that would leave a variable at some other value than was meant.
    pub slips: Vec<Message>,
}

pub fn resolve(schema: &Schema, typos: &Typos, sources: Sources) -> Outcome {
    // What an unreadable file sets is unknown, so nothing can be called missing.
    let all_read = sources.errors.is_empty();
    let mut outcome = Outcome { errors: sources.errors, slips: sources.empty_files, ..Outcome::default() };
    let mut winners = HashMap::new();
    for assignment in &sources.assignments {
        let Assignment { name, place, given } = assignment;
        match (schema.get(name), given) {
            (None, Given::Argument(_)) => outcome.errors.push(Message::new(place, undeclared(schema, typos, name))),
            (None, _) if let Some(meant) = typos.meant(schema, name) => {
                let text = format!("{} If not, take it out", did_you_mean(name, meant));
                outcome.slips.push(Message::new(place, text));
            }
            (None, Given::File(_)) => outcome.warnings.push(Message::new(place, undeclared(schema, typos, name))),
            (None, Given::Environment(_)) => {}
            (Some(variable), _) => {
                if variable.sensitive && matches!(given, Given::Argument(_)) {
                    let text = format!("other users can read {name} in the process list: use a file or TF_VAR_{name}");
                    outcome.warnings.push(Message::new(place, text));
                }
                winners.insert(name, assignment);
            }
        }
    }
    for (name, variable) in &schema.variables {
        let winner = winners.get(name);
        let place = winner.map_or("", |winner| &winner.place);
        match winner.map_or(Ok(None), |winner| given_value(winner, variable)) {
            Err(problems) => outcome.errors.extend(problems.into_iter().map(|text| Message::new(place, text))),
            Ok(given) => match given.or_else(|| variable.default.clone()) {
                Some(value) => drop(outcome.values.insert(name.clone(), value)),
                None if all_read => outcome.errors.push(Message::new(place, missing(name, variable))),
                None => {}
            },
        }
    }
    shorten(&mut outcome.warnings);
    shorten(&mut outcome.errors);
    shorten(&mut outcome.slips);
    outcome
}

/// `None` asks for the default: that is what `null` means, and `""` for an optional variable.
fn given_value(assignment: &Assignment, variable: &Variable) -> Result<Option<Value>, Vec<String>> {
    let name = &assignment.name;
    let value = match &assignment.given {
        Given::File(value) => value.clone(),
        Given::Environment(None) => Err("is not UTF-8".into()),
        Given::Environment(Some(text)) | Given::Argument(text) if variable.kind.is_primitive() => {
            Ok(Value::String(text.replace("\r\n", "\n").trim_end_matches('\r').into()))
        }
        Given::Environment(Some(text)) | Given::Argument(text) => hcl::value(text).map_err(|_| {
            let kind = &variable.kind;
            format!(
                "must be a {kind} in HCL, inside the shell's single quotes: '[\"a\", \"b\"]' or '{{ key = \"a\" }}'"
            )
        }),
    };
    match value.map_err(|cause| vec![format!("{name} {cause}")])? {
        Value::Null => Ok(None),
        value if value == "" && variable.default == Some(Value::Null) => Ok(None),
        value => convert(name, variable, &value).map(Some),
    }
}

fn undeclared(schema: &Schema, typos: &Typos, name: &str) -> String {
    match suggestion(name, schema.variables.iter().map(|(known, _)| known.as_str())) {
        Some(meant) if !typos.is_another_flows(name) => did_you_mean(name, meant),
        _ => format!("this flow has no variable `{name}`: its --help lists them"),
    }
}

fn did_you_mean(name: &str, meant: &str) -> String {
    format!("this flow has no variable `{name}`: did you mean `{meant}`?")
}

fn missing(name: &str, variable: &Variable) -> String {
    let kind = &variable.kind;
    format!("{name} ({kind}) is required: set it in terraform.tfvars, a -var-file, -var or TF_VAR_{name}")
}

fn shorten(messages: &mut Vec<Message>) {
    if messages.len() > MAX_MESSAGES {
        let more = messages.split_off(MAX_MESSAGES).len();
        messages.push(Message::new("", format!("and {more} more")));
    }
}
