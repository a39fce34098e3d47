//! The `locals` of a module's file. Each is worked out when it is first used, so one that nothing uses may hold anything.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use hcl_edit::expr::{Expression, Traversal, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::{Decorated, Span};
use serde_json::Value;

use crate::convert::to_text;
use crate::hcl::{Evaluator, Scope};
use crate::text::{Flaw, LineIndex};

/// How many locals may lead one to the next.
const MAX_CHAIN: usize = 16;
/// For all uses together: a few lines that each use the last one twice would otherwise fill the memory.
const MAX_BYTES: usize = 4 << 20;

pub struct Locals<'a> {
    text: &'a str,
    /// Each with its line.
    declared: HashMap<&'a str, (usize, &'a Expression)>,
    known: RefCell<HashMap<String, Value>>,
    /// Those that are being worked out.
    chain: RefCell<Vec<String>>,
    bytes: Cell<usize>,
}

impl<'a> Locals<'a> {
    pub fn new(body: &'a Body, text: &'a str, lines: &LineIndex) -> Result<Self, Flaw> {
        let mut declared = HashMap::new();
        for local in body.get_blocks("locals").flat_map(|block| block.body.attributes()) {
            let (name, line) = (local.key.as_str(), lines.of(local.span()));
            if declared.insert(name, (line, &local.value)).is_some() {
                return Err(Flaw::at(line, format!("local.{name} is given twice: keep one")));
            }
        }
        Ok(Self { text, declared, known: RefCell::default(), chain: RefCell::default(), bytes: Cell::new(0) })
    }

    pub fn evaluate(&self, expression: &Expression) -> Result<Value, String> {
        Evaluator { text: self.text, locals: Some(self) }.value(expression)
    }

    fn get(&self, name: &str) -> Result<Value, String> {
        if self.bytes.get() > MAX_BYTES {
            return Err("grows beyond 4 MiB through its locals: write the value out".into());
        }
        let known = self.known.borrow().get(name).cloned();
        let value = known.map_or_else(|| self.work_out(name), Ok)?;
        self.bytes.set(self.bytes.get() + value.to_string().len());
        Ok(value)
    }

    fn work_out(&self, name: &str) -> Result<Value, String> {
        let Some(&(line, expression)) = self.declared.get(name) else {
            return Err(format!("uses local.{name}, which this file does not have: no other file's locals are read"));
        };
        if self.chain.borrow().iter().any(|open| open == name) {
            return Err(format!("uses local.{name} again: break the circle"));
        }
        if self.chain.borrow().len() == MAX_CHAIN {
            return Err(format!("is more than {MAX_CHAIN} locals deep: write the value out"));
        }
        self.chain.borrow_mut().push(name.into());
        let outcome = self.evaluate(expression);
        self.chain.borrow_mut().pop();
        let value = outcome.map_err(|cause| format!("uses local.{name} (line {line}), which {cause}"))?;
        self.known.borrow_mut().insert(name.into(), value.clone());
        Ok(value)
    }

    /// One step into the local `name`, of which `value` has been reached.
    fn part(&self, name: &str, value: &Value, step: &TraversalOperator) -> Result<Value, String> {
        let key = match step {
            TraversalOperator::GetAttr(key) => Some(key.as_str().to_owned()),
            TraversalOperator::Index(index) => to_text(&self.evaluate(index)?),
            TraversalOperator::LegacyIndex(index) => Some(index.value().to_string()),
            _ => return Err("holds a splat, which is not worked out: write the list out".into()),
        };
        let part = key.and_then(|key| match value {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => value.get(key),
        });
        part.cloned().ok_or_else(|| format!("asks local.{name} for a key or an index that it does not have"))
    }
}

impl Scope for Locals<'_> {
    fn follow(&self, reference: &Traversal) -> Result<Value, String> {
        let remedy = "write the value out, or give it in a later -var or -var-file";
        match split(reference) {
            Some(("local", name, steps)) => {
                steps.iter().try_fold(self.get(name)?, |value, step| self.part(name, &value, step))
            }
            Some((root @ ("var" | "module" | "data"), name, _)) => {
                Err(format!("refers to {root}.{name}, and only locals are worked out: {remedy}"))
            }
            // This may be a secret that lacks its quotes, so it is not repeated.
            _ => Err(format!("refers to something that is no local: put text in double quotes, {remedy}")),
        }
    }
}

/// `local.sites["dc1"]` as `local`, `sites` and the steps after those.
pub fn split(reference: &Traversal) -> Option<(&str, &str, &[Decorated<TraversalOperator>])> {
    let root = reference.expr.as_variable()?.as_str();
    let (first, steps) = reference.operators.split_first()?;
    let TraversalOperator::GetAttr(name) = first.value() else { return None };
    Some((root, name.as_str(), steps))
}
