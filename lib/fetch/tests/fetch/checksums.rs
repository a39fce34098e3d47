use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pvepipe_fetch::{Algorithm, Checksum, checksum, stated_checksum};
use pvepipe_record::{Code, Failure, Image};

use crate::server::{Server, answer, ok};
use crate::{at_url, file_with};

fn resolve(given: &str) -> Result<Option<Checksum>, Failure> {
    checksum(&Image { checksum: Some(given.into()), ..at_url("http://127.0.0.1/my%20disk.img?x=1".into()) })
}

/// OURS, OTHER and LONG stand for digests.
fn digits(text: &str) -> String {
    text.replace("OURS", &"aB".repeat(32)).replace("OTHER", &"0".repeat(64)).replace("LONG", &"c".repeat(128))
}

fn in_sums(text: &str) -> Result<Option<Checksum>, Failure> {
    let (_file, path) = file_with(digits(text).as_bytes());
    resolve(&path)
}

fn ours() -> Result<Option<Checksum>, Failure> {
    Ok(Some(Checksum { algorithm: Algorithm::Sha256, hex: "ab".repeat(32) }))
}

#[test]
fn a_digest_may_be_given_outright() {
    assert_eq!(checksum(&Image::default()), Ok(None));
    for given in ["OURS", " OURS\n", "sha256:OURS", "SHA-256: OURS"] {
        assert_eq!(resolve(&digits(given)), ours(), "{given}");
    }
    assert_eq!(resolve(&digits("sha512:LONG")).unwrap().unwrap().algorithm, Algorithm::Sha512);
    for given in ["sha512:OURS", "sha3-256:OURS", "OURS0", "d41d8cd98f00b204e9800998ecf8427e"] {
        assert_eq!(resolve(&digits(given)).unwrap_err().code, Code::InvalidRecord, "{given}");
    }
}

#[test]
fn sums_files_are_read_in_every_common_form() {
    for text in [
        "OTHER  my disk.img.sig\nOURS  my disk.img\nOTHER  not my disk.img\n",
        "\u{feff}OURS *my disk.img\r\nOTHER *b\r\n",
        "OTHER  old/my disk.img\nOURS  ./my disk.img",
        "OURS\t/build/my disk.img",
        "MD5 (my disk.img) = 00\nSHA3-256 (my disk.img) = OTHER\nSHA256 (my disk.img) = OURS",
        "SHA2-256(my disk.img)= OURS",
        "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n# my disk.img: 5 bytes\nSHA256 (my disk.img) = OURS\n\
         -----BEGIN PGP SIGNATURE-----\n\niQIz=\n-----END PGP SIGNATURE-----\n",
        "OURS\n",
        "OURS  -\n",
    ] {
        assert_eq!(in_sums(text), ours(), "{text}");
    }
    assert_eq!(in_sums("OURS  my disk.img\nLONG  my disk.img").unwrap().unwrap().algorithm, Algorithm::Sha512);
    let utf16: Vec<u8> = digits("\u{feff}OURS  my disk.img\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(resolve(&file_with(&utf16).1), ours());
}

#[test]
fn a_file_about_one_image_counts_whatever_it_calls_the_image() {
    for text in [
        "OURS  disk-Build7.img\n",
        "# disk-20260101.img: 5 bytes\nSHA256 (disk-20260101.img) = OURS\n",
        "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\nOURS  disk-Build7.img\n-----BEGIN PGP SIGNATURE-----\n",
        "SHA2-256(stdin)= OURS",
        "(stdin)= OURS",
        "sha256:OURS",
    ] {
        assert_eq!(in_sums(text), ours(), "{text}");
    }
    assert_eq!(in_sums("OURS  b7.img\nLONG  b7.img").unwrap().unwrap().algorithm, Algorithm::Sha512);
}

#[test]
fn a_heading_tells_which_hash_the_lines_below_it_are() {
    let text =
        "# BLAKE2B HASH\nLONG  my disk.img\n# SHA256 HASH\nOURS  my disk.img\n# BLAKE2S HASH\nOTHER  my disk.img";
    assert_eq!(in_sums(text), ours());
}

#[test]
fn sums_files_are_read_as_other_systems_save_them() {
    for text in [
        "OTHER  b.img\rOURS  my disk.img\r",
        "OTHER *out\\b.img\r\nOURS *out\\my disk.img\r\n",
        "Algorithm  Hash  Path\n---------  ----  ----\nSHA256  OTHER  C:\\b.img\nSHA256  OURS  C:\\my disk.img\n",
    ] {
        assert_eq!(in_sums(text), ours(), "{text}");
    }
    let utf16: Vec<u8> = digits("\u{feff}OURS  my disk.img\n").encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(resolve(&file_with(&utf16).1), ours());
}

#[test]
fn the_folder_tells_files_of_one_name_apart() {
    let sums = digits("OTHER  ./disk.img\nOTHER  ./arm64/disk.img\nOURS  ./amd64/disk.img");
    let server = Server::answering(vec![ok(sums.as_bytes())]);
    let image = Image {
        checksum: Some(format!("{}/13/SHA256SUMS?from=a/b", server.url)),
        ..at_url(format!("{}/13/amd64/disk.img?x=1", server.url))
    };
    assert_eq!(checksum(&image), ours());
}

#[test]
fn a_stated_checksum_needs_no_network() {
    let server = Server::answering(vec![ok(digits("OURS").as_bytes())]);
    let (_file, path) = file_with(digits("OURS  disk.img").as_bytes());
    let stated = |given: &str| {
        stated_checksum(&Image { checksum: Some(given.into()), ..at_url(format!("{}/disk.img", server.url)) })
    };
    assert_eq!(Ok(stated(&digits("sha256:OURS"))), ours());
    assert_eq!(Ok(stated(&path)), ours());
    assert_eq!(stated(&format!("{path}.absent")), None);
    assert_eq!(stated(&format!(" {}/SHA256SUMS", server.url)), None);
    assert!(server.requests().is_empty());
}

#[test]
fn a_sums_file_that_does_not_settle_it_is_refused() {
    for (text, cause) in [
        ("OURS  another.img\nOTHER  a third.img", "no SHA-256 or SHA-512 for my disk.img"),
        ("OURS\nOTHER", "different digests"),
        ("# BLAKE2B HASH\nLONG  my disk.img", "no SHA-256"),
        ("", "no SHA-256"),
        ("OURS  a/my disk.img\nOTHER  b/my disk.img", "different digests"),
        ("<html>OURS  my disk.img", "web page"),
        (&"x".repeat(5 << 20), "larger than 4 MiB"),
    ] {
        let failure = in_sums(text).unwrap_err();
        assert!(failure.message.contains(cause), "{cause}: {failure}");
    }
}

#[test]
fn a_sums_file_may_be_at_a_url() {
    let server = Server::answering(vec![ok(digits("OURS  my disk.img").as_bytes()), answer("403 No", b"")]);
    let url = format!("{}/SHA256SUMS?signature=s3cret", server.url);
    assert_eq!(resolve(&url), ours());
    let expected = format!("the SUMS file {}/SHA256SUMS: the server answered 403 Forbidden", server.url);
    assert_eq!(resolve(&url).unwrap_err().message, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn no_other_line_of_a_sums_file_changes_the_digest(
        noise in "(OTHER|LONG|SHA256|my|\\.img|x|é|[ \t\r\n()=*./#-]){0,16}",
    ) {
        prop_assert_eq!(in_sums(&format!("{noise}\nOURS  my disk.img\n{noise}")), ours());
    }
}
