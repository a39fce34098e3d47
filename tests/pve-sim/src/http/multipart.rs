//! An upload's body, read as fussily as pveproxy reads it. A proper parser would accept what Proxmox does not.

use crate::error::{Outcome, die};
use crate::model::{Blob, Config, Intake};

const LONGEST_PREAMBLE: usize = 64 * 1024;
/// Held back from the file, as the closing delimiter lies within it.
const TAIL: usize = 512;

pub(super) struct Multipart {
    delimiter: String,
    buffer: Vec<u8>,
    params: Config,
    file: Option<Intake>,
}

fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack.windows(needle.len()).position(|window| window == needle)
}

impl Multipart {
    /// `params` are those of the query string.
    pub fn new(boundary: &str, params: Config) -> Self {
        Self { delimiter: format!("--{boundary}"), buffer: Vec::new(), params, file: None }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Outcome<()> {
        self.buffer.extend_from_slice(bytes);
        if self.file.is_none() {
            self.read_preamble()?;
        }
        if let Some(file) = &mut self.file {
            let ready = self.buffer.len().saturating_sub(TAIL);
            file.push(&self.buffer[..ready]);
            self.buffer.drain(..ready);
        }
        Ok(())
    }

    fn read_preamble(&mut self) -> Outcome<()> {
        let header = find(&self.buffer, b"; filename=\"");
        let Some(end) = header.and_then(|at| Some(at + find(&self.buffer[at..], b"\r\n\r\n")? + 4)) else {
            if self.buffer.len() > LONGEST_PREAMBLE {
                die!("upload failed");
            }
            return Ok(());
        };
        let preamble = String::from_utf8_lossy(&self.buffer[..end]).into_owned();
        let parts: Vec<&str> = preamble.split(&format!("{}\r\n", self.delimiter)).skip(1).collect();
        let Some((file, mut fields)) = parts.split_last() else { die!("upload failed") };
        // Each field is sought in turn, and whatever comes before it is silently dropped.
        for name in ["content", "checksum-algorithm", "checksum"] {
            let disposition = format!("Content-Disposition: form-data; name=\"{name}\"");
            if let Some(at) = fields.iter().position(|part| part.contains(&disposition)) {
                let value = fields[at].split_once("\r\n\r\n").map_or("", |(_, value)| value.trim());
                self.params.insert(name.into(), value.into());
                fields = &fields[at + 1..];
            }
        }
        let names = file
            .strip_prefix("Content-Disposition: form-data; name=\"")
            .and_then(|rest| rest.split_once("\"; filename=\""));
        let Some((field, rest)) = names.filter(|_| fields.is_empty()) else { die!("upload failed") };
        if field != "filename" {
            die!("wrong field name '{field}' for file upload, expected 'filename'");
        }
        self.params.insert("filename".into(), rest.split('"').next().unwrap_or_default().trim().into());
        self.file = Some(Intake::new(self.params.get("checksum-algorithm").map(String::as_str).as_slice()));
        self.buffer.drain(..end);
        Ok(())
    }

    /// Everything up to the closing delimiter is the file, later fields included.
    pub fn finish(self) -> Outcome<(Config, Blob)> {
        let (Some(mut file), Some(end)) = (self.file, find(&self.buffer, format!("{}--", self.delimiter).as_bytes()))
        else {
            die!("upload failed");
        };
        let last = &self.buffer[..end];
        file.push(last.strip_suffix(b"\r\n").or(last.strip_suffix(b"\n")).unwrap_or(last));
        Ok((self.params, file.finish()))
    }
}
