//! The names of the files that pvepipe puts on storages. docs/formats.md specifies them.
//!
//! An upload overwrites silently and is not atomic. So no name is used twice, and a name says how long its file must be.

use pvepipe_record::{Image, Record};

const SEED_PREFIX: &str = "pvepipe_";

/// The file name in a volume id such as `local:iso/a.iso`.
pub fn file_name(volume: &str) -> &str {
    volume.rsplit('/').next().unwrap_or(volume)
}

pub fn is_seed(volume: &str) -> bool {
    file_name(volume).starts_with(SEED_PREFIX)
}

/// Whether a setting's value names any seed or snippet of pvepipe's.
pub fn names_a_seed(value: &str) -> bool {
    value.contains(&format!("/{SEED_PREFIX}"))
}

/// Stacks and names hold no `_`, so this is no other VM's prefix.
fn seed_prefix(record: &Record) -> String {
    format!("{SEED_PREFIX}{}_{}_", record.stack(), record.label())
}

/// The VM that a seed or a snippet was made for, going by its name.
pub struct SeedOwner<'a> {
    pub stack: &'a str,
    pub name: &'a str,
    pub vmid: u32,
}

pub fn seed_owner(volume: &str) -> Option<SeedOwner<'_>> {
    let mut parts = file_name(volume).strip_prefix(SEED_PREFIX)?.split('_');
    Some(SeedOwner { stack: parts.next()?, name: parts.next()?, vmid: parts.next()?.parse().ok()? })
}

/// Whether a volume is a seed or a snippet of this record's VM, or of an earlier VM of that name.
pub fn is_seed_of(record: &Record, volume: &str) -> bool {
    let is_by_name =
        seed_owner(volume).is_some_and(|owner| owner.stack == record.stack() && record.goes_by(owner.name));
    is_by_name || record.status.vmid.is_some_and(|vmid| is_seed_for(record, vmid, volume))
}

/// Whether it was made for this very VM, and not for a twin. The VM may have been renamed since.
pub fn is_seed_for(record: &Record, vmid: u32, volume: &str) -> bool {
    seed_owner(volume).is_some_and(|owner| owner.stack == record.stack() && owner.vmid == vmid)
}

pub fn seed(record: &Record, vmid: u32, content_hash: &str, size: usize, nonce: u32) -> String {
    format!("{}{vmid}_{content_hash}_{size}_{nonce:08x}.iso", seed_prefix(record))
}

/// `part` is `user`, `meta` or `network`. A snippet is renamed into place, so it needs no nonce.
pub fn snippet(record: &Record, vmid: u32, content_hash: &str, part: &str) -> String {
    format!("{}{vmid}_{content_hash}_{part}.yaml", seed_prefix(record))
}

pub fn uploaded_image(image: &Image, size: u64, nonce: u32, extension: &str) -> String {
    format!("{}.pvepipe-{size}-{nonce:08x}.{extension}", image.stored_stem())
}

/// Whether a volume is a whole copy of the image. `size` is the listed one, where there is a listing.
pub fn is_image(image: &Image, volume: &str, size: Option<u64>) -> bool {
    let name = file_name(volume);
    let stated_size =
        || name.strip_prefix(&image.stored_stem())?.strip_prefix(".pvepipe-")?.split('-').next()?.parse::<u64>().ok();
    let whole_upload = stated_size().is_some_and(|stated| size.is_none_or(|listed| listed == stated));
    volume == format!("{}:{}/{name}", image.storage(), image.content()) && (name == image.stored_name() || whole_upload)
}

/// Whether a volume has the image's name, or the name of one of its own copies.
pub fn is_any_copy(image: &Image, volume: &str) -> bool {
    is_image(image, volume, None) || own_copy_in(image, volume).is_some()
}

/// The image under the name that this volume has, if that is the name of one of its own copies.
pub fn own_copy_in(image: &Image, volume: &str) -> Option<Image> {
    let rest = file_name(volume).strip_prefix(&image.stored_stem())?.strip_prefix(".pvepipe-")?;
    let is_hash = |hash: &&str| hash.len() == 12 && hash.chars().all(|c| c.is_ascii_hexdigit());
    let copy = image.own_copy(rest.split('.').next().filter(is_hash)?);
    is_image(&copy, volume, None).then_some(copy)
}

/// The stem of the image that a file is a copy of, and whether its name shows that pvepipe put it there.
pub fn image_stem(volume: &str) -> (&str, bool) {
    let name = file_name(volume);
    match name.split_once(".pvepipe-") {
        Some((stem, _)) => (stem, true),
        None => (name.rsplit_once('.').map_or(name, |(stem, _)| stem), false),
    }
}
