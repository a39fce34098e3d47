//! Bridges the gap between our parser, which follows YAML 1.2, and cloud-init's PyYAML, which follows 1.1.
//!
//! A port of libyaml would close it, but refuses other text that works, such as `[::1]`.

use anyhow::anyhow;
use granit_parser::{ErrorKind, Options, Parser, StrInput};

/// Each costs a pass over the text.
const MAX_RESPELLINGS: usize = 256;

pub fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    Parser::new_from_str_with_options(text, options)
}

/// Spells what only PyYAML accepts so that both read it alike. The parser finds each place, and no line moves.
pub fn respell(text: &str) -> anyhow::Result<String> {
    let mut text = text.to_owned();
    for _ in 0..=MAX_RESPELLINGS {
        let Some(error) = parser(&text).find_map(Result::err) else { return Ok(text) };
        let (typed, accepted) = match error.kind() {
            // As in `[tar, xf, -]`.
            ErrorKind::PlainScalarStartsWithDashFlowIndicator => ("-", "'-'"),
            ErrorKind::CommentNotSeparated => ("#", " #"),
            _ => return Ok(text),
        };
        let is_there = |&offset: &usize| text.get(offset..).is_some_and(|rest| rest.starts_with(typed));
        let Some(offset) = error.marker().byte_offset().filter(is_there) else { return Ok(text) };
        text.replace_range(offset..offset + typed.len(), accepted);
    }
    Err(anyhow!("too many bare dashes: put quotes around each - in a [list], and a space before each # of a comment"))
}
