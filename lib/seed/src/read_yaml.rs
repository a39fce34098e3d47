//! Reads YAML without deciding what its bare scalars mean, so that they can be written back as they were.
//!
//! Aliases and merge keys are expanded. No error repeats the text, which may hold secrets.

mod dialect;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, anyhow, bail};
use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use crate::yaml::Yaml;

const MAX_DEPTH: usize = 32;
/// With its aliases expanded, and about as it is written out.
const MAX_BYTES: usize = 512 << 10;
const SCALAR_TAGS: [&str; 7] = ["binary", "bool", "float", "int", "null", "str", "timestamp"];

/// `None` for a text without content.
pub fn read(text: &str) -> anyhow::Result<Option<Yaml>> {
    let text = dialect::respell(text)?;
    let mut reader = Reader { parser: dialect::parser(&text), anchors: HashMap::new(), line: 1, bytes: 0 };
    reader.document().map_err(|cause| anyhow!("line {}: {cause}", reader.line))
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Yaml>,
    line: usize,
    bytes: usize,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> anyhow::Result<Option<Yaml>> {
        let mut content = None;
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(content),
                Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
                event => match self.node(event, 0)? {
                    empty if empty.is_null() => {}
                    _ if content.is_some() => bail!("a second document starts here: cloud-init reads one"),
                    node => content = Some(node),
                },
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

    fn node(&mut self, event: Event<'a>, depth: usize) -> anyhow::Result<Yaml> {
        self.spend(2 * depth + 4, depth)?;
        let (node, anchor) = match event {
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).context("an alias stands inside its own anchor")?.clone();
                self.spend_on_copy(&node, depth)?;
                return Ok(node);
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.spend(value.len(), depth)?;
                (scalar(value.into_owned(), style, tag.as_deref())?, anchor_id)
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                tag.map(|tag| standard_tag(&tag, &["seq"])).transpose()?;
                (self.list(depth + 1)?, anchor_id)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                tag.map(|tag| standard_tag(&tag, &["map"])).transpose()?;
                (self.map(depth + 1)?, anchor_id)
            }
            _ => bail!("expected a value"),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn value(&mut self, event: Event<'a>, depth: usize) -> anyhow::Result<Yaml> {
        // PyYAML gives up on the whole document at a bare `<<` that is no key.
        self.node(event, depth).map(|node| if is_merge_key(&node) { Yaml::Text("<<".into()) } else { node })
    }

    fn list(&mut self, depth: usize) -> anyhow::Result<Yaml> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Yaml::List(items)),
                event => items.push(self.value(event, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> anyhow::Result<Yaml> {
        let (mut entries, mut inherited, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } => break,
                event => self.node(event, depth)?,
            };
            let name = key.text().context("a key is a list or a map: put quotes around text that holds { or [")?;
            if !is_merge_key(&key) && !keys.insert(name.to_owned()) {
                bail!("this key is given twice, and cloud-init would drop the first: join the two");
            }
            let event = self.next()?;
            // The first map of a list wins, but the last `<<` of several.
            match self.value(event, depth)? {
                value if !is_merge_key(&key) => entries.push((key, value)),
                Yaml::List(maps) => inherited.extend(maps.into_iter().rev()),
                map => inherited.push(map),
            }
        }
        for map in inherited.into_iter().rev() {
            let Yaml::Map(more) = map else { bail!("`<<` takes a map or a list of maps") };
            entries.extend(more.into_iter().filter(|(key, _)| keys.insert(key.text().unwrap_or_default().into())));
        }
        Ok(Yaml::Map(entries))
    }

    fn spend(&mut self, bytes: usize, depth: usize) -> anyhow::Result<()> {
        self.bytes += bytes;
        if depth > MAX_DEPTH {
            bail!("nested more than {MAX_DEPTH} levels deep");
        }
        if self.bytes > MAX_BYTES {
            bail!("larger than 512 KiB when written out in full");
        }
        Ok(())
    }

    fn spend_on_copy(&mut self, node: &Yaml, depth: usize) -> anyhow::Result<()> {
        self.spend(2 * depth + 4 + node.text().map_or(0, str::len), depth)?;
        let inner = node.entries().iter().flat_map(|(key, value)| [key, value]);
        node.items().iter().chain(inner).try_for_each(|child| self.spend_on_copy(child, depth + 1))
    }
}

fn is_merge_key(node: &Yaml) -> bool {
    matches!(node, Yaml::Bare(text) if text == "<<")
}

fn scalar(text: String, style: ScalarStyle, tag: Option<&Tag>) -> anyhow::Result<Yaml> {
    // Nothing but a string holds any other character, so only these need to stay bare.
    let may_have_a_type = |text: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || "_.:+-~< ".contains(c))
            && (!text.contains(' ') || text.starts_with(|c: char| c.is_ascii_digit()))
            && text.chars().any(|c| c.is_ascii_alphanumeric() || "~<".contains(c))
            && !text.ends_with(':')
    };
    let left_out = matches!(style, ScalarStyle::Plain { implicit: true, .. });
    Ok(match tag {
        Some(tag) => {
            Yaml::Tagged { tag: standard_tag(tag, &SCALAR_TAGS)?, text: if left_out { "".into() } else { text } }
        }
        None if left_out => Yaml::Bare("null".into()),
        None if matches!(style, ScalarStyle::Plain { .. }) && may_have_a_type(&text) => Yaml::Bare(text),
        None => Yaml::Text(text),
    })
}

fn standard_tag(tag: &Tag, known: &[&str]) -> anyhow::Result<String> {
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:").filter(|name| known.contains(&name.as_ref()));
    name.map(String::from).context("an unsupported tag: put quotes around text that starts with !")
}
