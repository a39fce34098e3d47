mod checksums;
mod images;
mod server;

use std::io::Write;

use pvepipe_record::Image;
use tempfile::NamedTempFile;

fn at_url(url: String) -> Image {
    Image { url: Some(url), ..Image::default() }
}

fn file_with(bytes: &[u8]) -> (NamedTempFile, String) {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let path = file.path().to_str().unwrap().to_owned();
    (file, path)
}
