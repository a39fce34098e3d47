//! Writes YAML for cloud-init's reader, which follows YAML 1.1.
//!
//! No serde emitter can write a bare scalar back as it was read, and only that keeps the meaning of a user's `0600`,
//! `y` or `1e3`.

use std::fmt::{self, Write};

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Yaml {
    /// A string, whatever it looks like.
    Text(String),
    /// One line without quotes, whose type is the reader's to decide.
    Bare(String),
    /// A scalar with a standard tag, such as `binary`.
    Tagged {
        tag: String,
        text: String,
    },
    List(Vec<Yaml>),
    /// The keys are scalars.
    Map(Vec<(Yaml, Yaml)>),
}

impl Yaml {
    /// A scalar's text.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Bare(text) | Self::Tagged { text, .. } => Some(text),
            Self::List(_) | Self::Map(_) => None,
        }
    }

    /// A list's items; none for anything else.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// A map's entries; none for anything else.
    pub fn entries(&self) -> &[(Self, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Bare(text) if ["~", "null", "Null", "NULL"].contains(&text.as_str()))
    }

    fn is_block(&self) -> bool {
        !self.items().is_empty() || !self.entries().is_empty()
    }

    /// Writes from the cursor to the end of the value's last line. Further lines start at `indent`.
    fn write(&self, out: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let margin = |position| if position == 0 { 0 } else { indent };
        match self {
            Self::List(items) if self.is_block() => items.iter().enumerate().try_for_each(|(position, item)| {
                write!(out, "{:1$}- ", "", margin(position))?;
                item.write(out, indent + 2)
            }),
            Self::Map(entries) if self.is_block() => {
                entries.iter().enumerate().try_for_each(|(position, (key, value))| {
                    write!(out, "{:1$}", "", margin(position))?;
                    key.write_key(out, indent)?;
                    if value.is_block() { write!(out, "\n{:1$}", "", indent + 2) } else { out.write_char(' ') }?;
                    value.write(out, indent + 2)
                })
            }
            Self::Text(text) if indent > 0 && fits_a_literal_block(text) => {
                out.write_str("|\n")?;
                text.lines().try_for_each(|line| writeln!(out, "{:1$}{line}", "", margin(line.len())))
            }
            _ => writeln!(out, "{}", self.inline()),
        }
    }

    fn write_key(&self, out: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let key = match self {
            Self::Text(word) if is_only_a_word(word) => word.clone(),
            _ => self.inline(),
        };
        // Readers look only 1024 characters ahead for the colon.
        if key.len() < 1000 { write!(out, "{key}:") } else { write!(out, "? {key}\n{:indent$}:", "") }
    }

    fn inline(&self) -> String {
        match self {
            Self::Text(text) => quoted(text),
            Self::Bare(text) => text.clone(),
            Self::Tagged { tag, text } => format!("!!{tag} {}", quoted(text)),
            Self::List(_) => "[]".into(),
            Self::Map(_) => "{}".into(),
        }
    }
}

impl fmt::Display for Yaml {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, 0)
    }
}

impl From<&Value> for Yaml {
    fn from(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(map) => Self::Map(map.iter().map(|(k, v)| (Self::Text(k.clone()), v.into())).collect()),
            Value::Null | Value::Bool(_) | Value::Number(_) => Self::Bare(value.to_string()),
        }
    }
}

fn is_only_a_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-'))
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&text)
}

/// YAML 1.1 refuses some characters, and takes others for line breaks.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Scripts stay readable where `|` needs no further indicator to give them back exactly.
fn fits_a_literal_block(text: &str) -> bool {
    !text.starts_with(char::is_whitespace)
        && text.strip_suffix('\n').is_some_and(|body| !body.ends_with(char::is_whitespace))
        && !text.contains(|c| needs_escape(c) && c != '\n' && c != '\t')
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            _ if needs_escape(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out + "\""
}
