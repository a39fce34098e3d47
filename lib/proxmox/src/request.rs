//! What a caller builds a request from: its parameters, and the segments of its path.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub type Params = BTreeMap<String, String>;

/// Escapes text for use as one part of a path.
pub fn segment(text: &str) -> String {
    const KEPT: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':').remove(b'@').remove(b'!');
    utf8_percent_encode(text, KEPT).to_string()
}
