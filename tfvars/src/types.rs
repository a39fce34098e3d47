//! Types, spelled as in OpenTofu.

use std::fmt;

use hcl_edit::expr::{Expression, FuncCall};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Object(Vec<Attribute>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub name: String,
    pub kind: Type,
    pub optional: bool,
}

impl Type {
    /// `-var` and the environment give these as plain text, and all others as HCL.
    pub fn is_primitive(&self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Bool)
    }

    fn from_expression(expression: &Expression) -> Option<Self> {
        if let Some(word) = expression.as_variable() {
            let words = [("any", Self::Any), ("string", Self::String), ("number", Self::Number), ("bool", Self::Bool)];
            return words.into_iter().find(|(known, _)| *known == word.as_str()).map(|(_, kind)| kind);
        }
        let (name, argument) = call(expression.as_func_call()?)?;
        let inner = || Self::from_expression(argument).map(Box::new);
        match name {
            "list" => inner().map(Self::List),
            "set" => inner().map(Self::Set),
            "map" => inner().map(Self::Map),
            "object" => {
                let attributes = argument.as_object()?.iter().map(|(key, value)| {
                    let optional = value.expr().as_func_call().and_then(call).filter(|(name, _)| *name == "optional");
                    let kind = Self::from_expression(optional.map_or(value.expr(), |(_, inner)| inner))?;
                    Some(Attribute { name: key.as_ident()?.as_str().into(), kind, optional: optional.is_some() })
                });
                attributes.collect::<Option<_>>().map(Self::Object)
            }
            _ => None,
        }
    }
}

fn call(call: &FuncCall) -> Option<(&str, &Expression)> {
    Some((call.name.name.as_str(), call.args.get(0).filter(|_| call.args.len() == 1)?))
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = hcl_edit::parser::parse_expr(text.trim()).ok();
        parsed.as_ref().and_then(Self::from_expression).ok_or(format!(
            "`{text}` is no type: use string, number, bool, any, list(T), set(T), map(T) or object({{a = optional(T)}})"
        ))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any"),
            Self::String => f.write_str("string"),
            Self::Number => f.write_str("number"),
            Self::Bool => f.write_str("bool"),
            Self::List(item) => write!(f, "list({item})"),
            Self::Set(item) => write!(f, "set({item})"),
            Self::Map(item) => write!(f, "map({item})"),
            Self::Object(_) => f.write_str("object"),
        }
    }
}
