//! Files as people save them, secrets, limits, and seeded fuzzing.

mod common;

use common::{Folder, one};
use serde_json::{Value, json};

const HCL: &str = "# é\nname = \"é\" // note\n/* note */ sizes = {\n  a = 1,\n}\ntext = <<-EOT\n  one\n  two\n  EOT\n";
const SECRET: &str = "5ec2e7-5ec2e7";

fn folder() -> Folder {
    Folder::new(json!({
        "name": {"type": "string", "default": null}, "sizes": {"type": "map(number)", "default": null},
        "text": {"type": "string", "default": null}, "key": {"type": "string", "default": null, "format": "ssh_keys"},
        "token": {"type": "string", "default": null, "env": "THE_TOKEN", "sensitive": true},
    }))
}

fn clean_values() -> Value {
    json!({"name": "é", "sizes": {"a": 1}, "text": "one\ntwo\n", "key": null})
}

#[test]
fn every_encoding_and_line_ending_gives_the_clean_result() {
    let folder = folder();
    for clean in [HCL.to_owned(), format!("{:#}", clean_values())] {
        for text in ["\n", "\r\n", "\r"].map(|ending| clean.replace('\n', ending)) {
            for text in [format!("\u{feff}{text}"), text.trim_end().to_owned()] {
                let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
                for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                    assert_eq!(folder.write("f", bytes).run(&["--var-file", "f"]).values(), clean_values(), "{text:?}");
                }
            }
        }
    }
}

#[test]
fn a_file_may_be_a_pipe() {
    let run = folder().write("f", HCL).bash(r#""$0" schema --var-file <(cat f)"#);
    assert_eq!(run.values(), clean_values());
}

#[test]
fn a_broken_file_is_named_with_its_line_and_cause() {
    for (bytes, cause) in [
        (&b"\nname = \"caf\xe9\""[..], "not UTF-8"),
        (b"\nname = 'a'", "double quotes"),
        ("\nname = “a”".as_bytes(), "straight double quotes"),
        (b"\n\x1b[0mname = \"a\"", "invisible character"),
        (b"\nexport NAME=a", "shell's syntax"),
        (b"\nvariable \"name\" {}", "a block"),
        (b"name = \"a\"\nname = \"b\"", "redefined"),
        (b"{\"name\": \"a\",\n\"name\": \"b\"}", "already set"),
        (b"{\"sizes\": {\"a\": 1,\n\"a\": 2}}", "already set"),
        (b"{\"name\": \"a\",\n}", "trailing comma"),
        (b"{\n// note\n}", "no comments"),
        (b"{\n\"token\": \"ENC[AES256_GCM,data:x]\"}", "sops -d"),
    ] {
        folder().write("f", bytes).run(&["--var-file", "f"]).refused(&["f:2: error", cause]);
    }
    folder().run(&["--var-file", "absent"]).refused(&["absent: error: cannot be read"]);
}

#[test]
fn a_secret_reaches_only_the_environment() {
    let folder = folder();
    folder.write("terraform.tfvars", format!("token = \"a@b!c={SECRET}'$(x)\"\nname = \"it's `n`\\n\""));
    assert!(!folder.run(&[]).values().to_string().contains(SECRET));
    let run = folder.bash(r#"eval "$("$0" schema --shell)"; printenv THE_TOKEN; echo "$var_name$variables_json""#);
    let json = r#"{"name":"it's `n`\n","sizes":null,"text":null,"key":null}"#;
    assert_eq!(run.stdout, format!("a@b!c={SECRET}'$(x)\nit's `n`\n{json}\n"));
    assert!(folder.run(&["--var", "token=x"]).stderr.contains("process list"));
}

#[test]
fn no_message_repeats_a_secret() {
    let private = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n-----END OPENSSH PRIVATE KEY-----");
    let files = [
        format!("token = a@b!c={SECRET}"),
        format!("token = \"{SECRET}\" stray"),
        format!("token = \"{SECRET}"),
        format!("token = [\"{SECRET}\"]"),
        format!("sizes = \"{SECRET}\""),
        format!("{{\"token\": \"{SECRET}\" 1}}"),
        format!("key = <<EOT\n{private}\nEOT"),
        private.clone(),
    ];
    let typed = [format!("key={private}"), format!("a@b!c={SECRET}"), SECRET.into(), format!("sizes={SECRET}")];
    let from_files = files.iter().map(|text| folder().write("terraform.tfvars", text).run(&[]));
    for run in from_files.chain(typed.iter().map(|var| folder().run(&["--var", var]))) {
        run.refused(&["error"]);
        assert!(!run.stderr.contains("5ec2e7"), "{run:?}");
    }
    folder().run(&["--var", &typed[0]]).refused(&["key is a private key"]);
}

#[test]
fn past_the_limits_comes_a_refusal() {
    for opening in ["[", "(", "{a=", "-", "1+", "\"${", "f(", "a?b:"] {
        one("any", &(opening.repeat(9000) + "1")).refused(&["at most"]);
    }
    let deep = format!("{{\"name\": {}", "[".repeat(100_000));
    folder().write("f", deep).run(&["--var-file", "f"]).refused(&["nested more than"]);
    one("any", &format!("{{{}}}", "a=1,".repeat(20_001))).refused(&["more than 20000"]);
    folder().bash(r#""$0" schema --var-file <(yes)"#).refused(&["larger than 512 KiB"]);
}

#[test]
fn a_damaged_file_gives_values_or_a_message_and_never_the_secret() {
    let mut random = fastrand::Rng::with_seed(1);
    let hcl = format!("{HCL}token = \"{SECRET}\"\n");
    let json = json!({"token": SECRET, "sizes": {"a": 1e3}, "name": "é"}).to_string();
    let pieces = ["\"", "\\", "${", "<<", "-", "[", "}", "\n", "\0", "é", "=", "/*", "9e999", "EOT", "\r", "\u{feff}"];
    let folder = folder();
    for round in 0..400 {
        let mut bytes = [&hcl, &json][round % 2].clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..3));
            bytes.splice(start..end, pieces[random.usize(..pieces.len())].bytes());
        }
        let run = folder.write("f", &bytes).run(&["--var-file", "f"]);
        let explained = run.status == Some(1) && run.stderr.contains("tfvars: f");
        let input = String::from_utf8_lossy(&bytes);
        assert!((run.status == Some(0) || explained) && !run.stderr.contains(SECRET), "{input:?} {run:?}");
    }
}

#[test]
fn any_value_survives_both_syntaxes() {
    let mut random = fastrand::Rng::with_seed(2);
    let folder = Folder::new(json!({"x": {"type": "any"}}));
    for _ in 0..100 {
        let value = json!([any_value(&mut random, 3)]);
        let hcl = format!("{value:#}").replace("${", "$${").replace("%{", "%%{");
        for text in [json!({"x": value}).to_string(), format!("x = {hcl}")] {
            assert_eq!(folder.write("f", &text).run(&["--var-file", "f"]).values()["x"], value, "{text}");
        }
    }
}

fn any_value(random: &mut fastrand::Rng, depth: u8) -> Value {
    let pieces = ["a", " ", "\"", "\\", "\n", "\t", "${a}", "%{b}", "#", "//", "/*", "é", "😀", "'", "<<A", "0"];
    let text = |random: &mut fastrand::Rng| -> String {
        (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    };
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => [Value::Null, true.into(), false.into()][random.usize(..3)].clone(),
        1 => random.i64(-999_999_999_999..999_999_999_999).into(),
        2 | 3 => text(random).into(),
        4 => (0..random.usize(..4)).map(|_| any_value(random, depth - 1)).collect(),
        _ => Value::Object((0..random.usize(..4)).map(|_| (text(random), any_value(random, depth - 1))).collect()),
    }
}
