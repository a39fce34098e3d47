//! Variables from the arguments of a `module` block, in a file of OpenTofu's configuration.

use hcl_edit::Span;
use hcl_edit::structure::{Attribute, Block, Body};

use crate::entry::Entry;
use crate::hcl;
use crate::locals::{self, Locals};
use crate::text::{Flaw, LineIndex};

/// These are for OpenTofu itself, and say nothing of the VMs.
const META_ARGUMENTS: [&str; 4] = ["source", "version", "providers", "depends_on"];

pub struct Choice<'a> {
    /// The block to read. A file with only one needs none.
    pub name: Option<&'a str>,
    /// Whether an earlier source has set a variable.
    pub is_set: &'a dyn Fn(&str) -> bool,
}

/// Blocks other than `module` and `locals` are passed over.
pub fn entries(body: &Body, text: &str, choice: Choice) -> Result<Vec<Entry>, Flaw> {
    let lines = LineIndex::new(text);
    if let Some(stray) = body.attributes().next() {
        let cause = "this stands outside the module block: move it in, or into a file of variables";
        return Err(Flaw::at(lines.of(stray.span()), cause));
    }
    let block = choose(body, choice.name, &lines)?;
    if let Some(inner) = block.body.blocks().next() {
        return Err(Flaw::at(lines.of(inner.span()), "a module takes no block: write NAME = VALUE"));
    }
    let locals = Locals::new(body, text, &lines)?;
    let mut entries = Vec::new();
    for attribute in block.body.attributes() {
        let (name, line) = (attribute.key.as_str(), lines.of(attribute.span()));
        let value = match name {
            "count" | "for_each" => {
                return Err(Flaw::at(line, format!("`{name}` is not worked out: write one module block for each")));
            }
            _ if META_ARGUMENTS.contains(&name) => continue,
            _ if is_handed_on(attribute) && (choice.is_set)(name) => continue,
            _ if is_handed_on(attribute) => {
                Err(format!("is var.{name}, which nothing has set: set TF_VAR_{name}, or give it in another file"))
            }
            _ => locals.evaluate(&attribute.value),
        };
        entries.push(hcl::entry(name.into(), line, value)?);
    }
    Ok(entries)
}

/// `token = var.token` only hands on what the environment or a file of variables gives.
fn is_handed_on(attribute: &Attribute) -> bool {
    let reference = attribute.value.as_traversal().and_then(locals::split);
    matches!(reference, Some(("var", name, [])) if name == attribute.key.as_str())
}

fn choose<'a>(body: &'a Body, wanted: Option<&str>, lines: &LineIndex) -> Result<&'a Block, Flaw> {
    let all: Vec<_> = body.get_blocks("module").collect();
    let names = all.iter().map(|block| name_of(block)).collect::<Vec<_>>().join(", ");
    let candidates: Vec<_> = all.into_iter().filter(|block| wanted.is_none_or(|name| name_of(block) == name)).collect();
    match (&candidates[..], wanted) {
        ([only], _) => Ok(only),
        ([_, second, ..], Some(name)) => {
            Err(Flaw::at(lines.of(second.span()), format!("a second module is called {name}: rename one")))
        }
        (_, Some(name)) => Err(Flaw::whole(format!("has no module {name}: give -module one of {names}"))),
        (_, None) => Err(Flaw::whole(format!("has several modules: choose with -module, one of {names}"))),
    }
}

fn name_of(block: &Block) -> &str {
    block.labels.first().map_or("", |label| label.as_str())
}
