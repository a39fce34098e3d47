//! Tells what a file is from its first bytes, since names such as `.img` and `download` say nothing.

use pvepipe_record::{Compression, Failure};

use crate::failed;

pub(crate) const HEAD_BYTES: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Qcow2,
    Raw,
    Vmdk,
}

impl Format {
    /// Also the format's name in `qemu-img`.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Qcow2 => "qcow2",
            Self::Raw => "raw",
            Self::Vmdk => "vmdk",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Disk(Format),
    Packed(Compression),
}

/// Offset, bytes and name. Any of these would otherwise pass for a raw disk, and give a VM that never boots.
const UNUSABLE: [(usize, &[u8], &str); 9] = [
    (0, b"BZh", "packed with bzip2"),
    (0, b"PK\x03\x04", "a zip archive"),
    (0, b"7z\xbc\xaf", "a 7z archive"),
    (257, b"ustar", "a tar archive or an OVA"),
    (0, b"vhdxfile", "a VHDX disk"),
    (0, b"conectix", "a VHD disk"),
    (64, b"\x7f\x10\xda\xbe", "a VDI disk"),
    (0, b"# Disk DescriptorFile", "a VMDK descriptor without its data"),
    (0, b"version https://git-lfs", "a Git LFS pointer"),
];

pub(crate) fn content(head: &[u8]) -> Result<Content, Failure> {
    let found =
        |&&(offset, magic, _): &&(usize, &[u8], &str)| head.get(offset..).is_some_and(|at| at.starts_with(magic));
    match head {
        [] => Err(failed("it is empty")),
        [b'Q', b'F', b'I', 0xfb, ..] => Ok(Content::Disk(Format::Qcow2)),
        [b'K', b'D', b'M', b'V', ..] => Ok(Content::Disk(Format::Vmdk)),
        [0x1f, 0x8b, ..] => Ok(Content::Packed(Compression::Gzip)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Ok(Content::Packed(Compression::Xz)),
        // The second is a skippable frame, which pzstd writes first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Content::Packed(Compression::Zstd)),
        _ => match UNUSABLE.iter().find(found) {
            Some((_, _, kind)) => {
                Err(failed(format!("it is {kind}")).hint("give a qcow2, raw or vmdk image, plain or as gz, xz or zst"))
            }
            None if is_markup(head) => {
                Err(failed("it is a web page, not a disk image").hint("give the address of the file itself"))
            }
            None => Ok(Content::Disk(Format::Raw)),
        },
    }
}

pub(crate) fn is_markup(head: &[u8]) -> bool {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--", "<meta", "<script"]
        .iter()
        .any(|tag| text.starts_with(tag.as_bytes()))
}
