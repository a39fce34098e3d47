//! User-data that is delivered as it is, or beside ours.

mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::{KEY, config, k3s_node, py_yaml, refusal, rendered, run, user_data};

const JINJA: &str = "## template: jinja\n#cloud-config\nruncmd: [echo {{ v1.local_hostname }} é]\n";
const MIME: &str = "Content-Type: multipart/mixed; boundary=\"B\"\nMIME-Version: 1.0\n\n\
    --B\nContent-Type: text/cloud-boothook\n\necho early\n--B\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n--B--\n";

fn verbatim(text: &str) -> Value {
    json!({"name": "web1", "cloud_init": {"verbatim": true, "user_data": text}})
}

/// Each part's type, rule for merging and text, as the library that cloud-init uses reads them.
fn parts(archive: &str) -> Vec<(String, Option<String>, String)> {
    const SCRIPT: &str = "
import email, json, sys
parts = [part for part in email.message_from_string(sys.stdin.buffer.read().decode()).walk() if not part.is_multipart()]
json.dump([[p.get_content_type(), p['Merge-Type'], p.get_payload(decode=True).decode()] for p in parts], sys.stdout)";
    serde_json::from_slice(&run(Command::new("python3").args(["-c", SCRIPT]), archive).stdout).unwrap()
}

#[test]
fn verbatim_user_data_is_neither_read_nor_changed() {
    for text in ["version: v1alpha1\nmachine: {}\n---\nkind: X", "\u{feff}#ps1\r\nnetwork: é\r\n", "network: {}", JINJA]
    {
        assert_eq!(user_data(&verbatim(text)), text);
    }
    let output = support::ci_render(&[], &verbatim("network: {}"));
    assert!(!String::from_utf8_lossy(&output.stdout).contains("notes"));
    assert_ne!(rendered(&verbatim("a\r\n"))["of"], rendered(&verbatim("a\n"))["of"]);
}

#[test]
fn what_verbatim_would_drop_is_refused() {
    for (field, value) in [
        ("user", json!("ops")),
        ("ssh_keys", json!([KEY])),
        ("password_hash", json!("$6$a$b")),
        ("upgrade", json!(false)),
        ("k3s_baseline", json!(true)),
    ] {
        let mut record = verbatim("a");
        record["cloud_init"][field] = value;
        assert!(refusal(&record).contains(&format!("cloud_init.{field}: would not reach the guest")), "{field}");
    }
    let mut mounting = verbatim("a");
    mounting["disks"] = k3s_node()["disks"].take();
    assert!(refusal(&mounting).contains("disks[1].mount: would not reach the guest"));
    assert!(refusal(&verbatim("")).contains("needs `user_data`"));
}

#[test]
fn what_only_the_guest_can_read_goes_before_our_own_part() {
    let include = "#include\nhttps://example.lan/a\n";
    for (text, theirs) in [
        (JINJA, vec![("text/jinja2", JINJA)]),
        (include, vec![("text/x-include-url", include)]),
        (MIME, vec![("text/cloud-boothook", "echo early"), ("text/x-shellscript", "#!/bin/sh")]),
    ] {
        let mut record = k3s_node();
        record["cloud_init"]["user_data"] = format!("\u{feff}{}", text.replace('\n', "\r\n")).into();
        let mut parts = parts(&user_data(&record));
        let (kind, rule, ours) = parts.pop().unwrap();
        assert_eq!(parts.iter().map(|(kind, _, text)| (kind.as_str(), text.as_str())).collect::<Vec<_>>(), theirs);
        assert_eq!(
            (&*kind, rule.as_deref()),
            ("text/cloud-config", Some("dict(no_replace,recurse_list)+list(prepend)"))
        );
        assert_eq!(py_yaml(&[&ours]), [config(&k3s_node())]);
    }
}
