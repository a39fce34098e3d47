//! Tells what a file is. Its first bytes decide, since names such as `.img` and `download` say nothing.

use pvepipe_record::{Compression, Failure, Image, Purpose};

use crate::failure::failed;

/// Reaches past an ISO's signature, which lies deepest.
pub(crate) const HEAD_BYTES: u64 = 33 << 10;
const ISO_SIGNATURE: (usize, &[u8]) = (32769, b"CD001");
/// A disc with UDF alone has this in the same place.
const UDF_SIGNATURE: (usize, &[u8]) = (32769, b"BEA01");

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

/// A kind of file that would otherwise pass for a raw disk, and give a VM that never boots.
struct Unusable {
    kind: &'static str,
    /// An offset, and the bytes there.
    signature: (usize, &'static [u8]),
    /// Only those that no usable file has. A `.vhd` of fixed size, for one, is a raw disk with a footer.
    extensions: &'static [&'static str],
    hint: &'static str,
}

const UNPACK: &str = "unpack it yourself, and give the result's `path`; only gz, xz, zst and bz2 are unpacked for you";
const CONVERT: &str = "convert it with `qemu-img convert -O qcow2`, and give the result's `image.path`";
const OTHER_FILE: &str = "give a qcow2, raw or vmdk image, plain or as gz, xz, zst or bz2";
const RESTORE: &str = "restore it with `qmrestore`, make it a template, and name that in `template`";

#[rustfmt::skip]
const UNUSABLE: [Unusable; 14] = [
    Unusable { kind: "packed with lz4", signature: (0, b"\x04\x22\x4d\x18"), extensions: &["lz4"], hint: UNPACK },
    Unusable { kind: "packed with lzip", signature: (0, b"LZIP"), extensions: &["lz"], hint: UNPACK },
    Unusable { kind: "packed with lzop", signature: (0, b"\x89LZO"), extensions: &["lzo"], hint: UNPACK },
    Unusable { kind: "a zip archive", signature: (0, b"PK\x03\x04"), extensions: &["zip"], hint: UNPACK },
    Unusable { kind: "a 7z archive", signature: (0, b"7z\xbc\xaf"), extensions: &["7z"], hint: UNPACK },
    Unusable { kind: "a RAR archive", signature: (0, b"Rar!\x1a"), extensions: &["rar"], hint: UNPACK },
    Unusable {
        kind: "a tar archive or an OVA",
        signature: (257, b"ustar"),
        extensions: &["tar", "tgz", "txz", "tbz", "tbz2", "ova"],
        hint: UNPACK,
    },
    Unusable { kind: "a VHDX disk", signature: (0, b"vhdxfile"), extensions: &["vhdx"], hint: CONVERT },
    Unusable { kind: "a VHD disk", signature: (0, b"conectix"), extensions: &[], hint: CONVERT },
    Unusable { kind: "a VDI disk", signature: (64, b"\x7f\x10\xda\xbe"), extensions: &["vdi"], hint: CONVERT },
    Unusable {
        kind: "a VMDK descriptor without its data",
        signature: (0, b"# Disk DescriptorFile"),
        extensions: &[],
        hint: CONVERT,
    },
    Unusable { kind: "a Proxmox backup", signature: (0, b"VMA\0"), extensions: &["vma"], hint: RESTORE },
    Unusable { kind: "a SquashFS file system", signature: (0, b"hsqs"), extensions: &[], hint: OTHER_FILE },
    Unusable {
        kind: "a Git LFS pointer",
        signature: (0, b"version https://git-lfs"),
        extensions: &[],
        hint: "fetch the file itself, with `git lfs pull`",
    },
];

impl Unusable {
    fn refusal(&self) -> Failure {
        failed(format!("it is {}", self.kind)).hint(self.hint)
    }
}

pub(crate) fn content(image: &Image, head: &[u8]) -> Result<Content, Failure> {
    let has = |(offset, bytes): (usize, &[u8])| head.get(offset..).is_some_and(|rest| rest.starts_with(bytes));
    match head {
        [] => Err(failed("it is empty")),
        [b'Q', b'F', b'I', 0xfb, ..] => disk(image, Format::Qcow2),
        [b'K', b'D', b'M', b'V', ..] => disk(image, Format::Vmdk),
        [b'B', b'Z', b'h', ..] => Ok(Content::Packed(Compression::Bzip2)),
        [0x1f, 0x8b, ..] => Ok(Content::Packed(Compression::Gzip)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Ok(Content::Packed(Compression::Xz)),
        // The second is a skippable frame, which pzstd writes first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Content::Packed(Compression::Zstd)),
        _ => match UNUSABLE.iter().find(|unusable| has(unusable.signature)) {
            Some(unusable) => Err(unusable.refusal()),
            None if is_markup(head) => {
                Err(failed("it is a web page, not a disk image").hint("give the address of the file itself"))
            }
            None if has(ISO_SIGNATURE) => check_iso_is_meant(image).map(|()| Content::Disk(Format::Raw)),
            None if has(UDF_SIGNATURE) => Ok(Content::Disk(Format::Raw)),
            None => disk(image, Format::Raw),
        },
    }
}

/// For a file that is no ISO.
fn disk(image: &Image, format: Format) -> Result<Content, Failure> {
    match image.purpose {
        Purpose::Disk => Ok(Content::Disk(format)),
        Purpose::Cdrom => Err(not_an_iso()),
    }
}

fn not_an_iso() -> Failure {
    failed("it is not an ISO").hint("give the installer's .iso file; a disk image goes in `image`")
}

/// Refuses a source whose name alone shows that [`content`] would refuse it.
pub(crate) fn check_name(image: &Image) -> Result<(), Failure> {
    let name = image.source_name().to_ascii_lowercase();
    let unpacked = match name.rsplit_once('.') {
        Some((stem, _)) if image.compression().is_some() => stem,
        _ => &name,
    };
    let Some((_, extension)) = unpacked.rsplit_once('.') else { return Ok(()) };
    match UNUSABLE.iter().find(|unusable| unusable.extensions.contains(&extension)) {
        Some(unusable) => Err(unusable.refusal()),
        None if extension == "iso" => check_iso_is_meant(image),
        None if image.purpose == Purpose::Cdrom && ["qcow2", "vmdk"].contains(&extension) => Err(not_an_iso()),
        None => Ok(()),
    }
}

/// Some ISOs boot as a disk too, so the record may say that it wants one that way.
fn check_iso_is_meant(image: &Image) -> Result<(), Failure> {
    let is_named_raw = image.file_name.as_deref().is_some_and(|name| name.to_ascii_lowercase().ends_with(".raw"));
    if image.purpose == Purpose::Cdrom || is_named_raw {
        return Ok(());
    }
    Err(failed("it is an ISO, such as an installer, not a disk image").hint(
        "give the publisher's cloud image (qcow2 or raw), or give an installer in `cdrom`; \
         if this ISO is meant to be the disk, give it an `image.file_name` that ends in .raw",
    ))
}

pub(crate) fn is_markup(head: &[u8]) -> bool {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--", "<meta", "<script"]
        .iter()
        .any(|tag| text.starts_with(tag.as_bytes()))
}
