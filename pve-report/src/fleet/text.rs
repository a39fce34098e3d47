//! From a file's bytes to text. No error quotes them, as they may be a secret.

use std::io::Read;

use anyhow::{anyhow, bail};

pub fn read_bytes(source: impl Read, most: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(most as u64 + 1).read_to_end(&mut bytes).map_err(|error| anyhow!("cannot be read: {error}"))?;
    if bytes.len() > most {
        bail!("is larger than {} KiB", most >> 10);
    }
    Ok(bytes)
}

/// UTF-8, or UTF-16 with a byte order mark. Every line then ends in LF.
pub fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        let before = text.split(['\0', char::REPLACEMENT_CHARACTER]).next().unwrap_or_default();
        bail!("line {}: the text is not UTF-8: save it as UTF-8", 1 + before.matches('\n').count());
    }
    let text = pvepipe_record::text::without_bom_and_cr(&text);
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}
