//! From a file's bytes, as editors and shells save them, to plain text.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use pvepipe_record::text::without_bom_and_cr;

pub const MAX_FILE_BYTES: usize = 512 << 10;

/// What is wrong with a text. It never quotes the text, which may hold a secret.
#[derive(Debug, PartialEq)]
pub struct Flaw {
    pub line: Option<usize>,
    pub cause: String,
}

impl Flaw {
    pub fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    pub fn whole(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }

    pub fn place(&self, file: &str) -> String {
        self.line.map_or(file.into(), |line| format!("{file}:{line}"))
    }
}

/// Reads once, from start to end, so that the file may be a pipe.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Flaw> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(Flaw::whole(format!("cannot be read: {error}"))),
        Ok(length) if length > MAX_FILE_BYTES => Err(Flaw::whole("is larger than 512 KiB: split it")),
        Ok(_) => Ok(bytes),
    }
}

pub fn read(path: &Path) -> Result<String, Flaw> {
    decode(&read_bytes(path)?)
}

/// UTF-8 or UTF-16, with or without a byte order mark; every line then ends in LF, in heredocs too.
fn decode(bytes: &[u8]) -> Result<String, Flaw> {
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => utf16(bytes, UTF_16LE)?,
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => utf16(bytes, UTF_16BE)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = line_at(bytes, error.utf8_error().valid_up_to());
            Flaw::at(line, "the text is not UTF-8: save it as UTF-8")
        })?,
    };
    let text = without_bom_and_cr(&text);
    let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
    if let Some(offset) = text.find('\0') {
        return Err(Flaw::at(line_at(text.as_bytes(), offset), "holds a NUL character: save it as UTF-8 text"));
    }
    Ok(text)
}

fn utf16(bytes: &[u8], encoding: &'static Encoding) -> Result<String, Flaw> {
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.map(String::from).ok_or_else(|| Flaw::whole("is neither UTF-8 nor whole UTF-16: save it as UTF-8"))
}

pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// The offsets at which a text's lines end, for looking up many places.
pub struct LineIndex(Vec<usize>);

impl LineIndex {
    pub fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    /// The line on which a span starts.
    pub fn of(&self, span: Option<Range<usize>>) -> usize {
        let start = span.map_or(0, |span| span.start);
        1 + self.0.partition_point(|&end| end < start)
    }
}
