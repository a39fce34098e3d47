//! Variables in HCL: literal values and arithmetic, and in a module block its file's `locals`. Any other expression is refused.

use hcl_edit::Span;
use hcl_edit::expr::{BinaryOp, BinaryOperator, Expression, ObjectKey, Traversal, UnaryOperator};
use hcl_edit::parser;
use hcl_edit::structure::{Body, Structure};
use hcl_edit::template::{Element, HeredocTemplate, Strip, Template};
use serde_json::{Map, Value};

use crate::convert::{number, to_number, to_text};
use crate::entry::Entry;
use crate::heredoc::{shield, unshield};
use crate::text::{Flaw, line_at};

/// The parser's time grows with the square of a map's size.
const MAX_PAIRS: usize = 20_000;
/// What floating point holds exactly.
const MAX_DIGITS: usize = 15;

/// Also gives the text that the body's spans refer to.
pub fn body(text: &str) -> Result<(Body, String), Flaw> {
    if let Some((offset, _)) = text.match_indices(['=', ':']).nth(MAX_PAIRS) {
        let cause = format!("more than {MAX_PAIRS} of `=` and `:` in one file: split it");
        return Err(Flaw::at(line_at(text.as_bytes(), offset), cause));
    }
    parse(text, parser::parse_body)
}

pub fn entries(body: &Body, text: &str) -> Result<Vec<Entry>, Flaw> {
    let (mut line, mut counted) = (1, 0);
    let read = |structure: &Structure| {
        let start = structure.span().map_or(counted, |span| span.start.max(counted));
        line += line_at(&text.as_bytes()[counted..], start - counted) - 1;
        counted = start;
        match structure {
            Structure::Attribute(attribute) => {
                let name = attribute.key.as_str().to_owned();
                entry(name, line, Evaluator { text, locals: None }.value(&attribute.value))
            }
            Structure::Block(_) => Err(Flaw::at(line, STRAY_BLOCK)),
        }
    };
    body.iter().map(read).collect()
}

/// A string that has swallowed the lines after it spoils the file, whether it is used or not.
pub fn entry(name: String, line: usize, value: Result<Value, String>) -> Result<Entry, Flaw> {
    match value {
        Err(cause) if cause == OPEN_STRING || cause == EMPTY_HEREDOC => Err(Flaw::at(line, cause)),
        value => Ok(Entry { name, line, value }),
    }
}

/// A value from `-var` or the environment.
pub fn value(text: &str) -> Result<Value, String> {
    let (expression, text) = parse(text.trim(), parser::parse_expr).map_err(|flaw| flaw.cause)?;
    Evaluator { text: &text, locals: None }.value(&expression)
}

/// Also gives the text that the result's spans refer to.
fn parse<T>(text: &str, parser: fn(&str) -> Result<T, parser::Error>) -> Result<(T, String), Flaw> {
    let error = match parser(text) {
        Ok(parsed) => return Ok((parsed, text.into())),
        Err(error) => error,
    };
    // A heredoc may have been ended too early.
    let shielded = shield(text).ok_or_else(|| syntax_flaw(&error))?;
    let parsed = parser(&shielded).map_err(|error| syntax_flaw(&error))?;
    Ok((parsed, shielded))
}

/// The parser's own message quotes the line, which may hold the token.
fn syntax_flaw(error: &parser::Error) -> Flaw {
    let line = error.line();
    let cause = if line.contains(['“', '”', '‘', '’']) {
        "use straight double quotes, not typographic ones"
    } else if line.contains('\u{a0}') {
        "the line holds a no-break space: type a plain one"
    } else if line.contains('\'') && !line.contains('"') {
        "text goes in double quotes, not single ones"
    } else if line.contains(|c: char| (c.is_control() && c != '\t') || "\u{200b}\u{feff}".contains(c)) {
        "the line holds an invisible character, such as a colour code: type it again"
    } else if line.starts_with("export ") {
        "this is a shell's syntax: source the file instead, or write NAME = \"VALUE\""
    } else {
        error.message()
    };
    let place = error.location();
    Flaw::at(place.line(), format!("syntax error in column {}: {cause}", place.column()))
}

const STRAY_BLOCK: &str =
    "a block has no place in a variables file: write NAME = VALUE, or give the file that has the `module` block";
const OPEN_STRING: &str = "a string runs past the end of its line: close its quotes, or use a heredoc (<<EOT)";
const EMPTY_HEREDOC: &str = "a heredoc is empty: write \"\" instead";

/// What an expression may refer to.
pub trait Scope {
    /// The value of `local.NAME`, or of a part of it.
    fn follow(&self, reference: &Traversal) -> Result<Value, String>;
}

pub struct Evaluator<'a> {
    pub text: &'a str,
    /// Only a module's file has any.
    pub locals: Option<&'a dyn Scope>,
}

impl Evaluator<'_> {
    pub fn value(&self, expression: &Expression) -> Result<Value, String> {
        match expression {
            Expression::Null(_) => Ok(Value::Null),
            Expression::Bool(flag) => Ok(Value::Bool(**flag)),
            Expression::Number(_) if self.source(expression).matches(char::is_numeric).count() > MAX_DIGITS => {
                Err("is too long a number: if it is text, quote it".into())
            }
            Expression::Number(literal) => number(literal.as_f64().unwrap_or(f64::NAN)),
            Expression::String(_) | Expression::StringTemplate(_) if self.source(expression).contains('\n') => {
                Err(OPEN_STRING.into())
            }
            Expression::String(text) => Ok(Value::String(text.as_str().into())),
            Expression::StringTemplate(template) if self.locals.is_some() => self.interpolated(template),
            Expression::StringTemplate(template) => literal_text(template).map(Value::String),
            Expression::HeredocTemplate(heredoc) => self.heredoc(expression, heredoc).map(Value::String),
            Expression::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Expression::Object(object) => {
                let pairs = object.iter().map(|(key, value)| Ok((self.key(key)?, self.value(value.expr())?)));
                pairs.collect::<Result<Map<_, _>, String>>().map(Value::Object)
            }
            Expression::Parenthesis(inner) => self.value(inner.inner()),
            Expression::UnaryOp(unary) if *unary.operator == UnaryOperator::Neg => number(-self.operand(&unary.expr)?),
            Expression::BinaryOp(binary) => self.arithmetic(binary),
            Expression::Traversal(reference) if let Some(locals) = self.locals => locals.follow(reference),
            Expression::FuncCall(_) if self.locals.is_some() => {
                Err("calls a function, and none is worked out: write the value out, or give it in a later -var".into())
            }
            Expression::Variable(_) | Expression::Traversal(_) => {
                Err("refers to another value, which a variables file cannot: put text in double quotes".into())
            }
            Expression::FuncCall(_) => Err("calls a function, which a variables file cannot: write the value out, \
                or pass it from the shell, as in -var \"NAME=$(cat FILE)\""
                .into()),
            _ => Err(NOT_EVALUATED.into()),
        }
    }

    fn source(&self, expression: &Expression) -> &str {
        expression.span().and_then(|span| self.text.get(span)).unwrap_or_default().trim()
    }

    /// As in OpenTofu, a string that is one `${…}` and nothing else has that value, of whatever type.
    fn interpolated(&self, template: &Template) -> Result<Value, String> {
        let part = |element: &Element| match element {
            Element::Literal(text) => Ok(Value::String(text.as_str().into())),
            Element::Interpolation(inner) if inner.strip == Strip::None => self.value(&inner.expr),
            _ => Err("holds %{…} or ${~…}: write the value out".into()),
        };
        let parts = template.iter().map(part).collect::<Result<Vec<_>, _>>()?;
        if let [only] = &parts[..] {
            return Ok(only.clone());
        }
        let text: Option<String> = parts.iter().map(to_text).collect();
        text.map(Value::String).ok_or("puts a list, a map or null into text: write the value out".into())
    }

    fn heredoc(&self, expression: &Expression, heredoc: &HeredocTemplate) -> Result<String, String> {
        let text = literal_text(&heredoc.template)?;
        // The parser reads on past an end marker that is on the first line.
        if text.lines().next().is_some_and(|first| first.trim() == heredoc.delimiter.as_str()) {
            return Err(EMPTY_HEREDOC.into());
        }
        // It also lets a line of spaces alone set the indentation, so take the text as written and indent it here.
        match self.source(expression).strip_prefix("<<-") {
            Some(rest) => Ok(dedent(value(&format!("<<{rest}"))?.as_str().unwrap_or_default())),
            None => Ok(unshield(&text)),
        }
    }

    fn key(&self, key: &ObjectKey) -> Result<String, String> {
        match key {
            ObjectKey::Ident(name) => Ok(name.as_str().into()),
            ObjectKey::Expression(key) => to_text(&self.value(key)?).ok_or("has a key that is not text".into()),
        }
    }

    fn operand(&self, expression: &Expression) -> Result<f64, String> {
        to_number(&self.value(expression)?).ok_or("does arithmetic on something that is no number".into())
    }

    /// Only where floating point gives exactly the result that OpenTofu, with its longer numbers, would.
    fn arithmetic(&self, binary: &BinaryOp) -> Result<Value, String> {
        let (left, right) = (self.operand(&binary.lhs_expr)?, self.operand(&binary.rhs_expr)?);
        let result = match *binary.operator {
            BinaryOperator::Plus => left + right,
            BinaryOperator::Minus => left - right,
            BinaryOperator::Mul => left * right,
            BinaryOperator::Div => left / right,
            _ => return Err(NOT_EVALUATED.into()),
        };
        let exact = [left, right, result].iter().all(|number| (number * 1024.0).fract() == 0.0);
        if exact { number(result) } else { Err("does arithmetic with no exact result: write the value out".into()) }
    }
}

const NOT_EVALUATED: &str = "is an expression, and only + - * and / are worked out: write the value out";

fn literal_text(template: &Template) -> Result<String, String> {
    let literal = |element: &Element| element.as_literal().map(|text| text.as_str().to_owned());
    let text: Option<String> = template.iter().map(literal).collect();
    text.ok_or("holds ${…} or %{…}: write the value out, or $${ and %%{ for those characters themselves".into())
}

/// As OpenTofu does for `<<-`: blank lines neither count nor change.
fn dedent(text: &str) -> String {
    let is_blank = |line: &str| line.trim().is_empty();
    let indents = text.lines().filter(|line| !is_blank(line));
    let indent = indents.map(|line| line.chars().take_while(|c| c.is_whitespace()).count()).min().unwrap_or(0);
    text.split_inclusive('\n').flat_map(|line| line.chars().skip(if is_blank(line) { 0 } else { indent })).collect()
}
