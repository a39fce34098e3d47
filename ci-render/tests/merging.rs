//! The user's own user-data.

mod support;

use serde_json::{Value, json};
use support::{KEY, config, k3s_node, py_yaml, refusal, rendered, user_data, with_user_data};

const AWKWARD: &str = r#"#cloud-config
mine:
  bare: [0600, 0o600, y, n, yes, No, on, OFF, 1e3, 1.0e+3, 1_000, 0x1F, 0b11, -1, +.5, .inf, -.INF, .nan, ~, null, 1.10]
  more: [52:54:00:12:34:56, 1:30, 2001-12-14, 2001-12-14 21:59:43.10 -5, 2001-12-14t21:59:43Z, a b, 1 - 2, --x, é]
  quoted: ["0600", 'yes', "1e3", "", '~', "<<", "a: b", "\t\u0085\u2028\x7f\0", ' x ', "it's \"so\" \\"]
  empty:
  tagged: [!!str 0600, !!int "7", !!float 1, !!binary aGk=, !!str , !!null ""]
  binary: !!binary |
    aGVs
    bG8=
  0600: octal key
  yes: boolean key
  "no": text key
  "<<": no merge
  ? a key
    on two lines
  : 1
  folded: >
    one
    two

    three
  plain: one
    two

    three
  kept: |+
    text

  stripped: |-
    text
  indented: |2
      four
    two
  script: |
    #!/bin/sh
    	tab # and: more
      
    ---
  base: &base {a: 1, b: &list [0600, x]}
  other: &other {a: 2, c: 3}
  copy: *list
  merged: {b: own, <<: [*base, *other]}
  nested: [[], {}, [[1], {a: [{b: {c: }}]}]]
"#;

fn assert_survives(text: &str) {
    let read = py_yaml(&[text, &user_data(&with_user_data(text))]);
    assert!(!read[0]["mine"].is_null());
    assert_eq!(read[0]["mine"], read[1]["mine"]);
}

#[test]
fn every_value_means_what_it_meant() {
    assert_survives(AWKWARD);
    assert_survives(&format!("mine:\n  ? {}\n  : [1]\n", "k".repeat(2000)));
}

#[test]
fn what_only_yaml_1_1_allows_means_what_it_means_to_cloud_init() {
    for text in [
        "mine: [[su, -, ops, -c, id], [tar, xf, -]]",
        "# é\nmine: [é, -,-, {a: -}, &dash -, *dash, !!str -, '-,', a -]\n",
        "mine: [\"a\"#one\n  , [b]#two\n  ,#three\n  c]",
        "mine: |\n  no line break follows",
        "a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nmine:\n  <<: *a\n  <<: *b\n  z: 3",
    ] {
        assert_survives(text);
    }
}

#[test]
fn a_bare_merge_sign_in_a_command_does_not_spoil_the_seed() {
    assert_eq!(config(&with_user_data("mine: [echo, <<, {a: <<}]"))["mine"], json!(["echo", "<<", {"a": "<<"}]));
}

#[test]
fn random_text_survives_as_key_and_as_value() {
    const PIECES: [&str; 30] = [
        "\n", "\n", "\n", " ", "  ", "\t", "\r", "#", ":", "-", "---", "|", "'", "\"", "\\", "$(x)", "{", "*", "0",
        "1", "no", "a", "é", "🙂", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "\u{7f}", "\u{ffff}",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || (0..random.usize(0..8)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>();
    let mine: Vec<_> = (0..2000).map(|_| json!({text(): [text(), text() + "\n"]})).collect();
    // JSON is YAML, but for these characters.
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    let source = "\u{85}\u{2028}\u{feff}\u{7f}\u{ffff}".chars().fold(json!({"mine": mine}).to_string(), escape);
    assert_eq!(config(&with_user_data(&source))["mine"], json!(mine));
}

#[test]
fn random_bare_words_keep_their_types() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut word =
        || (0..random.usize(1..6)).map(|_| char::from(random.choice(*b"0018.:_-+ey").unwrap())).collect::<String>();
    let words = (0..3000).map(|_| word()).filter(|word| word != "-" && !word.ends_with(':'));
    assert_survives(&words.fold("mine:\n".to_owned(), |text, word| text + "- " + &word + "\n"));
}

#[test]
fn a_file_from_windows_gives_the_same_seed() {
    for text in [AWKWARD, "#!/bin/sh\necho hi\n"] {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(rendered(&with_user_data(&from_windows)), rendered(&with_user_data(text)));
    }
}

fn node_with(text: &str) -> Value {
    let mut node = k3s_node();
    node["cloud_init"]["user_data"] = text.into();
    node
}

#[test]
fn lists_are_joined_with_ours_first() {
    let text =
        "runcmd: [mine]\nbootcmd: [early]\nwrite_files: [{path: /a}]\nssh_authorized_keys: [k]\nuser: {shell: sh}";
    let (alone, merged) = (config(&k3s_node()), config(&node_with(text)));
    let added =
        json!({"runcmd": "mine", "bootcmd": "early", "write_files": {"path": "/a"}, "ssh_authorized_keys": "k"});
    for (key, item) in added.as_object().unwrap() {
        assert_eq!(merged[key], json!([alone[key].as_array().unwrap().clone(), vec![item.clone()]].concat()));
    }
    assert_eq!(merged["user"], json!({"name": "debian", "shell": "sh"}));
}

#[test]
fn empty_keys_and_agreeing_values_take_nothing_away() {
    for text in ["", "#cloud-config\n", "---\nruncmd:\nwrite_files: ~\n...\n", "user: debian"] {
        assert_eq!(user_data(&node_with(text)), user_data(&k3s_node()), "{text}");
    }
}

#[test]
fn a_users_list_does_not_drop_the_account_that_gets_the_keys() {
    let record = json!({"name": "a", "cloud_init": {"ssh_keys": [KEY], "user_data": "users: [{name: alice}]"}});
    assert_eq!(config(&record)["users"], json!(["default", {"name": "alice"}]));
}

#[test]
fn our_defaults_give_way() {
    let merged = config(&with_user_data("fqdn: www.example.lan\nmanage_etc_hosts: false"));
    assert_eq!(
        json!([merged["hostname"], merged["fqdn"], merged["manage_etc_hosts"]]),
        json!([null, "www.example.lan", false])
    );
}

#[test]
fn a_script_runs_after_our_commands() {
    let script = "#!/bin/bash\necho \"$(date)\" 'é'\n";
    let merged = config(&node_with(script));
    let file = merged["write_files"].as_array().unwrap().iter().find(|file| file["content"] == script).unwrap();
    assert_eq!(file["permissions"], "0700");
    assert_eq!(merged["runcmd"].as_array().unwrap().iter().nth_back(2), Some(&json!([file["path"]])));
}

#[test]
fn what_cannot_be_merged_is_refused_with_its_cause() {
    let bomb =
        (1..40).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    for (text, cause) in [
        ("user: {name: other}", "`user.name` contradicts"),
        ("user: other", "`user` contradicts"),
        ("runcmd: reboot", "write it as a list"),
        ("write_files: [{path: /etc/modules-load.d/k3s.conf}]", "writes /etc/modules-load.d/k3s.conf"),
        ("write_files: [{path: /etc/fstab}]", "replaces /etc/fstab"),
        ("mounts: [[vdb, /var/lib/longhorn/]]", "mounts /var/lib/longhorn"),
        ("swap: {size: auto}", "turns off"),
        ("cloud_final_modules: [phone-home]", "leaves out scripts_user"),
        ("a: 1\nb: 2\na: 3", "line 3: this key is given twice"),
        ("a: 1\n---\nb: 2", "a second document"),
        ("a: 1\nb: [", "line 2"),
        ("a: [-]\nb: [-, }", "line 2"),
        (&format!("a: [{}]", "-, ".repeat(300)), "put quotes around"),
        ("```yaml\na: 1\n```", "take out the ``` lines"),
        ("a:\u{a0}1\nb: 2", "no-break space"),
        ("a:\n\t- 1", "spaces, not tabs"),
        ("a: !vault x", "unsupported tag"),
        ("a: {{ x }}", "put quotes around"),
        ("a: &a [*a]", "inside its own anchor"),
        (&format!("a: {}{}", "[".repeat(40), "]".repeat(40)), "levels deep"),
        (&bomb, "larger than 512 KiB"),
        ("user-data.yaml", "not a file's name"),
        ("## template: jinja\na: 1", "Jinja"),
        ("#includes the web tier\npackages: [nginx]", "an include file"),
        ("#cloud-boothook\necho", "a boothook"),
        ("Content-Type: multipart/mixed", "MIME"),
    ] {
        let said = refusal(&node_with(text));
        assert!(said.contains(cause), "{text}: {said}");
    }
}

#[test]
fn plain_passwords_are_refused_without_being_shown() {
    for text in [
        "password: hunter2",
        "chpasswd: {list: [\"root:hunter2\"]}",
        "chpasswd:\n  list: |\n    a:RANDOM\n    root:hunter2\n",
        "chpasswd: {users: [{name: a, password: hunter2}]}",
        "chpasswd: {users: [{name: a, password: $6$a$hunter2, type: text}]}",
        "users: [default, {name: a, plain_text_passwd: hunter2}]",
        "users: {a: {plain-text-passwd: hunter2}}",
        "user: {name: a, passwd: hunter2}",
        "x: &x {password: hunter2}\n<<: *x",
        "system_info: {default_user: {plain_text_passwd: hunter2}}",
    ] {
        let said = refusal(&with_user_data(text));
        assert!(said.contains("openssl passwd -6") && !said.contains("hunter2"), "{text}: {said}");
    }
    let hashed =
        "password: $6$a$b\nchpasswd: {list: [\"a:R\"]}\nusers: [{name: a, passwd: \"*\", hashed_passwd: $y$j$a$b}]";
    assert_eq!(config(&with_user_data(hashed))["password"], "$6$a$b");
}
