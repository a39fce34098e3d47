//! Paths as a file means them: from its own folder, or with `~/` from the user's.

use std::env;
use std::path::{Path, PathBuf};

use pvepipe_record::{Code, Failure};
use serde_json::Value;

use crate::batch::Object;

pub struct Folder(PathBuf);

/// Not so stdin or a pipe, also under a name such as `/dev/stdin`.
pub fn is_in_a_folder(file: &str) -> bool {
    let is_a_stream = file == "-" || file == "/dev/stdin" || file.starts_with("/dev/fd/");
    !is_a_stream && Path::new(file).is_file()
}

impl Folder {
    /// The file's folder, or else the working one. An image's path is hashed into marks, so the folder is spelled the same
    /// from wherever the file is named.
    pub fn of(file: &str) -> Self {
        let parent = Path::new(file).parent().filter(|_| is_in_a_folder(file));
        let folder = Path::new(".").join(parent.unwrap_or(Path::new("")));
        Self(folder.canonicalize().unwrap_or(folder))
    }

    /// `field` is the one that holds the path.
    pub fn resolve(&self, field: &str, path: &str) -> Result<PathBuf, Failure> {
        let homeless = || {
            Failure::new(Code::InvalidRecord, format!("{field}: starts with ~/, and there is no home folder"))
                .hint("set HOME, or write the path out")
        };
        let whole = match path.strip_prefix("~/") {
            Some(rest) => env::home_dir().ok_or_else(homeless)?.join(rest),
            None => self.0.join(path),
        };
        // This drops each `./`.
        Ok(whole.components().collect())
    }

    /// Makes the paths in `image` and `cdrom` absolute, as later tools do not know this folder.
    pub fn anchor_images(&self, record: &mut Object) -> Result<(), Failure> {
        for (field, key) in [("image", "path"), ("image", "checksum"), ("cdrom", "path"), ("cdrom", "checksum")] {
            let Some(Value::String(text)) = record.get_mut(field).and_then(|image| image.get_mut(key)) else {
                continue;
            };
            if !text.is_empty() && (key == "path" || names_a_sums_file(text)) {
                *text = self.resolve(&format!("{field}.{key}"), text)?.to_string_lossy().into_owned();
            }
        }
        Ok(())
    }
}

/// A checksum may also be a URL, or a digest with or without its algorithm in front.
fn names_a_sums_file(checksum: &str) -> bool {
    let digits = checksum.rsplit(':').next().unwrap_or_default().trim();
    !checksum.contains("://") && !digits.chars().all(|c| c.is_ascii_hexdigit())
}
