//! Reads YAML as JSON values, with their lines. Aliases and merge keys are expanded. No error repeats the text.
//!
//! A bare word is a number only if JSON spells that number the same way. So `no`, `010`, `1e3` and MACs stay text.

use std::collections::HashMap;
use std::io::Read;

use anyhow::{Context, anyhow, bail};
use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Number, Value};

use super::lines::{self, Lines};
use super::text;
use crate::batch::Object;

const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;
/// For all that is kept: the values with their aliases expanded, the anchors, and the paths that lines are noted under.
const MAX_BYTES: usize = 64 << 20;
/// About what a value takes in memory, besides its text.
const BYTES_A_VALUE: usize = 128;

/// The documents that hold anything.
pub fn read(source: impl Read) -> anyhow::Result<Vec<(Value, Lines)>> {
    let text = text::decode(&text::read_bytes(source, MAX_FILE_BYTES)?)?;
    let parser = Parser::new_from_str(&text);
    let mut reader = Reader { parser, anchors: HashMap::new(), lines: Lines::default(), line: 1, bytes: 0 };
    reader.documents().map_err(|cause| anyhow!("line {}: {cause}{}", reader.line, pasting_flaw(&text)))
}

/// Pasted text brings flaws that the parser does not name.
fn pasting_flaw(text: &str) -> &'static str {
    if text.trim_start().starts_with("```") {
        "; take out the ``` lines around the YAML"
    } else if text.contains('\u{a0}') {
        "; the file holds a no-break space, which YAML does not take for a space"
    } else {
        ""
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    lines: Lines,
    line: usize,
    bytes: usize,
}

impl<'a> Reader<'a> {
    fn documents(&mut self) -> anyhow::Result<Vec<(Value, Lines)>> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(documents),
                Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
                event => {
                    let document = self.value(event, "", 0)?;
                    let lines = std::mem::take(&mut self.lines);
                    documents.extend((!document.is_null()).then_some((document, lines)));
                }
            }
        }
    }

    fn next(&mut self) -> anyhow::Result<Event<'a>> {
        match self.parser.next().context("the text ends early")? {
            Ok((event, span)) => {
                self.line = span.start.line();
                Ok(event)
            }
            Err(error) => {
                self.line = error.marker().line();
                Err(anyhow!(error.info()))
            }
        }
    }

    fn value(&mut self, event: Event<'a>, path: &str, depth: usize) -> anyhow::Result<Value> {
        self.spend(path.len(), depth)?;
        self.lines.note(path, self.line);
        let (value, anchor) = match event {
            Event::Alias { anchor_id, .. } => {
                let value = self.anchors.get(&anchor_id).context("an alias stands inside its own anchor")?.clone();
                self.spend_on_copy(&value, depth)?;
                return Ok(value);
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => (scalar(&value, style, tag.as_deref())?, anchor_id),
            Event::SequenceStart { anchor_id, tag: None, .. } => (self.list(path, depth + 1)?, anchor_id),
            Event::MappingStart { anchor_id, tag: None, .. } => (self.map(path, depth + 1)?, anchor_id),
            _ => bail!(UNKNOWN_TAG),
        };
        if anchor != 0 {
            self.spend_on_copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn list(&mut self, path: &str, depth: usize) -> anyhow::Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(items.into()),
                event => items.push(self.value(event, &format!("{path}[{}]", items.len()), depth)?),
            }
        }
    }

    fn map(&mut self, path: &str, depth: usize) -> anyhow::Result<Value> {
        let mut map = Object::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } => return with_merged_keys(map),
                Event::Scalar { value, .. } => value.into_owned(),
                _ => bail!("a key is a list, a map or an alias: put quotes around text that holds {{, [ or *"),
            };
            if map.contains_key(&key) {
                bail!("this key is given twice: join the two, or start the next VM with a dash");
            }
            let path = lines::join(path, &key);
            self.lines.note(&path, self.line);
            let event = self.next()?;
            map.insert(key, self.value(event, &path, depth)?);
        }
    }

    fn spend(&mut self, text_bytes: usize, depth: usize) -> anyhow::Result<()> {
        self.bytes += BYTES_A_VALUE + text_bytes;
        if depth > MAX_DEPTH {
            bail!("nested more than {MAX_DEPTH} levels deep");
        }
        if self.bytes > MAX_BYTES {
            bail!("too large once its aliases are expanded: use `defaults`, or split the file");
        }
        Ok(())
    }

    fn spend_on_copy(&mut self, value: &Value, depth: usize) -> anyhow::Result<()> {
        match value {
            Value::Array(items) => {
                self.spend(0, depth)?;
                items.iter().try_for_each(|item| self.spend_on_copy(item, depth + 1))
            }
            Value::Object(map) => {
                self.spend(map.keys().map(String::len).sum(), depth)?;
                map.values().try_for_each(|item| self.spend_on_copy(item, depth + 1))
            }
            _ => self.spend(value.as_str().map_or(0, str::len), depth),
        }
    }
}

const UNKNOWN_TAG: &str = "an unsupported tag: put quotes around text that starts with !";

/// The map's own keys win over those of `<<`, and there the first map wins.
fn with_merged_keys(mut map: Object) -> anyhow::Result<Value> {
    let sources = match map.shift_remove("<<") {
        None => Vec::new(),
        Some(Value::Array(sources)) => sources,
        Some(source) => vec![source],
    };
    for source in sources {
        let Value::Object(entries) = source else { bail!("`<<` takes a map or a list of maps") };
        for (key, value) in entries {
            map.entry(key).or_insert(value);
        }
    }
    Ok(map.into())
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> anyhow::Result<Value> {
    let says_text = |tag: &Tag| tag.suffix_in_namespace("tag:yaml.org,2002:").is_some_and(|name| name == "str");
    match (tag, style) {
        (Some(tag), _) if !says_text(tag) => bail!(UNKNOWN_TAG),
        (None, ScalarStyle::Plain { implicit: true, .. }) => Ok(Value::Null),
        (None, ScalarStyle::Plain { .. }) => Ok(bare_word(text)),
        _ => Ok(text.into()),
    }
}

fn bare_word(text: &str) -> Value {
    match text {
        "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => match text.parse::<Number>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
    }
}
