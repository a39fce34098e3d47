use std::io::{Read, Write};

use pvepipe_fetch::{Algorithm, Checksum, Format, check_source, obtain};
use pvepipe_record::{Code, Failure, Image};
use sha2::{Digest, Sha256, Sha512};

use crate::server::{Server, answer, ok, redirect};
use crate::{at_url, file_with};

const DISK: &[u8] = b"QFI\xfbfirst half, second half";
const PACKED: [&[u8]; 4] = [
    include_bytes!("../packed/two-members.gz"),
    include_bytes!("../packed/two-streams.xz"),
    include_bytes!("../packed/two-frames.zst"),
    include_bytes!("../packed/two-streams.bz2"),
];

fn contents(image: &Image, checksum: Option<&Checksum>) -> Result<(Format, Vec<u8>), Failure> {
    let mut local = obtain(image, checksum)?;
    let mut bytes = Vec::new();
    local.file.read_to_end(&mut bytes).unwrap();
    assert_eq!(local.size, bytes.len() as u64);
    Ok((local.format, bytes))
}

fn from_file(bytes: &[u8], checksum: Option<&Checksum>) -> Result<(Format, Vec<u8>), Failure> {
    let (_file, path) = file_with(bytes);
    contents(&Image { path: Some(path), ..Image::default() }, checksum)
}

fn from_server(server: &Server) -> Result<(Format, Vec<u8>), Failure> {
    contents(&at_url(format!("{}/disk.img?signature=s3cret", server.url)), None)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_bytes_tell_the_format() {
    for (bytes, format) in [(DISK, Format::Qcow2), (b"KDMV\x01", Format::Vmdk), (b"\xeb\x63\x90", Format::Raw)] {
        assert_eq!(from_file(bytes, None), Ok((format, bytes.to_vec())));
    }
}

#[test]
fn every_member_is_unpacked_though_the_name_shows_no_compression() {
    for packed in PACKED {
        assert_eq!(from_server(&Server::answering(vec![ok(packed)])), Ok((Format::Qcow2, DISK.to_vec())));
    }
}

#[test]
fn an_archive_that_is_cut_short_or_damaged_is_refused() {
    for packed in PACKED {
        let mut damaged = packed.to_vec();
        damaged[packed.len() - 6] ^= 1;
        for bytes in (1..20).map(|missing| &packed[..packed.len() - missing]).chain([&damaged[..]]) {
            let failure = from_file(bytes, None).expect_err(&format!("{bytes:x?}"));
            assert!(failure.message.contains("cannot unpack"), "{failure}");
        }
    }
}

#[test]
fn runs_of_zeros_survive_as_holes() {
    let disk = [vec![0; 1 << 20], vec![7; 1000], vec![0; (1 << 20) - 1000]].concat();
    assert!(from_file(&gzip(&disk), None) == Ok((Format::Raw, disk)));
}

#[test]
fn the_checksum_is_that_of_the_file_as_served() {
    for served in [DISK, PACKED[1]] {
        let sha256 = Checksum { algorithm: Algorithm::Sha256, hex: hex::encode(Sha256::digest(served)) };
        let sha512 = Checksum { algorithm: Algorithm::Sha512, hex: hex::encode(Sha512::digest(served)) };
        for checksum in [sha256, sha512] {
            assert_eq!(from_file(served, Some(&checksum)).unwrap().1, DISK);
            assert_eq!(from_file(PACKED[0], Some(&checksum)).unwrap_err().code, Code::ChecksumMismatch);
        }
    }
}

#[test]
fn what_is_no_disk_is_refused_by_name() {
    let tar = [&[b'a'; 257][..], b"ustar"].concat();
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (&gzip(b""), "empty"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><title>Log in</title>", "web page"),
        (b"<?xml version='1.0'?><Error/>", "web page"),
        (&gzip(&tar), "tar archive"),
        (&gzip(PACKED[0]), "packed twice"),
        (&installer(), "an ISO"),
        (&gzip(&installer()), "an ISO"),
        (b"\x04\x22\x4d\x18\x64", "lz4"),
        (b"VMA\0\0\0\0\x01", "a Proxmox backup"),
        (b"hsqs\x01", "SquashFS"),
    ] {
        let (_file, path) = file_with(bytes);
        let checked = check_source(&Image { path: Some(path), ..Image::default() });
        let downloaded = from_server(&Server::answering(vec![ok(bytes)]));
        for failure in [checked.unwrap_err(), from_file(bytes, None).unwrap_err(), downloaded.unwrap_err()] {
            assert!(failure.code == Code::ImageFailed && failure.message.contains(cause), "{cause}: {failure}");
        }
    }
}

fn installer() -> Vec<u8> {
    [&[0; 32768][..], b"\x01CD001\x01"].concat()
}

#[test]
fn an_iso_is_a_disk_when_its_file_name_says_so() {
    let server = Server::answering(vec![ok(&installer())]);
    let image = at_url(format!("{}/live.iso", server.url));
    assert!(obtain(&image, None).unwrap_err().remedy().contains("`image.file_name` that ends in .raw"));
    let as_disk = Image { file_name: Some("live.raw".into()), ..image };
    assert!(contents(&as_disk, None) == Ok((Format::Raw, installer())));
}

#[test]
fn a_url_that_names_no_disk_is_refused_before_the_download() {
    let server = Server::answering(vec![ok(DISK)]);
    let named = |name: &str| at_url(format!("{}/{name}?signature=s3cret", server.url));
    for (name, cause) in [
        ("a.ISO", "an ISO"),
        ("a.iso.xz", "an ISO"),
        ("a.tar.bz2", "a tar archive"),
        ("a.ova", "an OVA"),
        ("a.zip", "a zip archive"),
        ("a.tar.gz", "a tar archive"),
        ("a.tgz", "a tar archive"),
        ("a.vhdx.zst", "a VHDX disk"),
    ] {
        for failure in [check_source(&named(name)).unwrap_err(), obtain(&named(name), None).unwrap_err()] {
            assert!(failure.message.contains(cause) && !failure.message.contains("s3cret"), "{name}: {failure}");
        }
    }
    // A VHD of fixed size is a raw disk with a footer.
    for name in ["a.qcow2", "a.raw.xz", "a.img.bz2", "a.iso.qcow2", "a.vhd", "star.gz", "download"] {
        assert_eq!(check_source(&named(name)), Ok(()), "{name}");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_check_reads_only_the_start_of_a_file() {
    let large = gzip(&[DISK, &[7; 1 << 20]].concat());
    for bytes in PACKED.into_iter().chain([DISK, &large[..large.len() - 9]]) {
        let (_file, path) = file_with(bytes);
        assert_eq!(check_source(&Image { path: Some(path), ..Image::default() }), Ok(()));
    }
}

#[test]
fn a_path_that_is_no_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for (path, cause) in
        [(folder.path().join("absent"), "cannot read it"), (folder.path().into(), "it is not a regular")]
    {
        let path = path.to_str().unwrap();
        let image = Image { path: Some(path.into()), ..Image::default() };
        let failure = obtain(&image, None).unwrap_err();
        assert_eq!(check_source(&image), Err(failure.clone()));
        assert!(failure.message.starts_with(&format!("{path}: {cause}")), "{failure}");
    }
}

#[test]
fn redirects_are_followed_and_no_encoding_is_asked_for() {
    let mirror = Server::answering(vec![redirect("/final"), ok(DISK)]);
    let front = Server::answering(vec![redirect(&format!("{}/mirror", mirror.url))]);
    assert_eq!(from_server(&front).unwrap().1, DISK);
    assert!(front.requests()[0].starts_with("GET /disk.img?signature=s3cret "));
    assert!(mirror.requests()[1].starts_with("GET /final ") && !mirror.requests()[1].contains("gzip"));
}

#[test]
fn faults_that_pass_are_ridden_out() {
    let cut_short = ok(DISK)[..ok(DISK).len() - 5].to_vec();
    let server = Server::answering(vec![answer("503 Busy", b""), cut_short, ok(DISK)]);
    assert_eq!(from_server(&server).unwrap().1, DISK);
}

#[test]
fn failures_are_bounded_and_never_show_the_query() {
    let cases = [
        (answer("404 Gone", b"no"), "404 Not Found", 1),
        (answer("206 Partial", DISK), "206 Partial Content", 1),
        (answer("503 Busy", b""), "503 Service Unavailable (tried 4 times)", 4),
        (ok(DISK)[..ok(DISK).len() - 5].to_vec(), "closed before the end (tried 4 times)", 4),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n".to_vec(), "closed before the end", 4),
        (redirect("/again?signature=s3cret"), "too many redirects", 11),
        (redirect("/a b?signature=s3cret"), "valid", 1),
    ];
    std::thread::scope(|scope| {
        for (answer, cause, requests) in cases {
            scope.spawn(move || {
                let server = Server::answering(vec![answer]);
                let message = from_server(&server).unwrap_err().message;
                assert!(message.starts_with(&format!("{}/disk.img: ", server.url)), "{message}");
                assert!(message.contains(cause) && !message.contains("s3cret"), "{cause}: {message}");
                assert_eq!(server.requests().len(), requests, "{cause}");
            });
        }
    });
}
