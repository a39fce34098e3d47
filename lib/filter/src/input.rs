//! Reads JSON objects as they arrive: one, an array of them, JSON Lines, or one after another.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{anyhow, bail};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::Deserialize;
use serde_json::{Map, Value};

pub const MAX_RECORD_BYTES: usize = 1 << 20;
pub const MAX_RECORDS: usize = 100_000;

/// Far beyond any record, and small enough that one parsed record stays within a few MiB.
pub const MAX_VALUES: usize = 20_000;

/// An iterator over the objects of a stream. After an error it ends.
pub struct Objects<R> {
    source: Counted<BufReader<DecodeReaderBytes<R, Vec<u8>>>>,
    place: Place,
    count: usize,
    is_blank: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    ArrayStart,
    AfterItem,
    Ended,
}

impl<R: Read> Objects<R> {
    /// A byte order mark is dropped, and UTF-16 that has one is read too.
    pub fn new(reader: R) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        Self {
            source: Counted { inner: BufReader::new(decoded), line: 1, bytes: 0 },
            place: Place::Top,
            count: 0,
            is_blank: true,
        }
    }

    /// Whether there has been nothing but white space so far. An empty array is something.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// How many bytes the last object took.
    pub(crate) fn last_size(&self) -> usize {
        self.source.bytes
    }

    fn advance(&mut self) -> anyhow::Result<Option<Map<String, Value>>> {
        loop {
            self.source.bytes = 0;
            let next = self.source.peek_past_space()?;
            self.is_blank &= next.is_none();
            self.place = match (self.place, next) {
                (Place::Ended, _) | (Place::Top, None) => return Ok(None),
                (_, None) => bail!("the input ends inside an array: did an earlier stage die?"),
                (Place::Top | Place::ArrayStart, Some(b'{')) => return self.object().map(Some),
                (Place::Top, Some(b'[')) | (Place::AfterItem, Some(b',')) => Place::ArrayStart,
                (Place::ArrayStart | Place::AfterItem, Some(b']')) => Place::Top,
                (Place::AfterItem, _) => bail!("expected `,` or `]` after a record"),
                (_, Some(b'/' | b'#')) => bail!("JSON has no comments: remove this one"),
                _ => bail!(r#"expected a JSON object, such as {{"name": "web1", "node": "pve1"}}"#),
            };
            self.source.inner.consume(1);
        }
    }

    fn object(&mut self) -> anyhow::Result<Map<String, Value>> {
        self.count += 1;
        if self.count > MAX_RECORDS {
            bail!("more than {MAX_RECORDS} records: split the input");
        }
        if self.place == Place::ArrayStart {
            self.place = Place::AfterItem;
        }
        let object = Map::deserialize(&mut serde_json::Deserializer::from_reader(&mut self.source))
            .map_err(|error| anyhow!(explain(error)))?;
        if object.values().map(count_values).sum::<usize>() > MAX_VALUES {
            bail!("a record holds more than {MAX_VALUES} values");
        }
        Ok(object)
    }
}

pub(crate) fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(object) => object.values().map(count_values).sum(),
        _ => 0,
    }
}

fn explain(error: serde_json::Error) -> String {
    let text = error.to_string();
    // serde counts lines from the start of this object, and ours count from the start of the input.
    match text.split(" at line ").next().unwrap_or_default() {
        _ if error.is_eof() => "the input ends inside a record: did an earlier stage die?".into(),
        "recursion limit exceeded" => "a record is nested more than 127 levels deep".into(),
        "trailing comma" => "JSON allows no trailing comma: remove it".into(),
        "key must be a string" => "expected a key in double quotes (JSON has no comments)".into(),
        "invalid unicode code point" => "the text is not UTF-8: save it as UTF-8".into(),
        cause => cause.into(),
    }
}

impl<R: Read> Iterator for Objects<R> {
    type Item = anyhow::Result<Map<String, Value>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.place == Place::Ended {
            return None;
        }
        let item = self.advance().map_err(|cause| anyhow!("line {}: {cause}", self.source.line)).transpose();
        if !matches!(item, Some(Ok(_))) {
            self.place = Place::Ended;
        }
        item
    }
}

/// Counts lines for messages, and stops an object that is too large before it is in memory.
struct Counted<R> {
    inner: R,
    line: usize,
    bytes: usize,
}

impl<R: BufRead> Counted<R> {
    fn peek_past_space(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.inner.fill_buf()?.first().copied() {
                // Joined files leave a byte order mark between two records.
                Some(byte @ (b' ' | b'\t' | b'\r' | b'\n' | 0xEF | 0xBB | 0xBF)) => {
                    self.line += usize::from(byte == b'\n');
                    self.inner.consume(1);
                }
                other => return Ok(other),
            }
        }
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.bytes += length;
        self.line += buffer[..length].iter().filter(|&&byte| byte == b'\n').count();
        if self.bytes > MAX_RECORD_BYTES {
            return Err(io::Error::other("a record is larger than 1 MiB"));
        }
        Ok(length)
    }
}
