//! Precedence, conversions and checks. The accepted values are those that OpenTofu 1.11 gives.

mod common;

use common::{Folder, one};
use serde_json::json;

#[test]
fn each_source_wins_over_those_before_it() {
    let folder = Folder::new(json!({"x": {"type": "string", "default": "default"}}));
    let x = |arguments: &[&str]| folder.run_with(&[("TF_VAR_x", "environment")], arguments).values()["x"].clone();
    assert_eq!(folder.run(&[]).values()["x"], "default");
    assert_eq!(x(&[]), "environment");
    for file in ["terraform.tfvars", "terraform.tfvars.json", "Z.auto.tfvars", "a.auto.tfvars.json", "b.auto.tfvars"] {
        let text = if file.ends_with("json") { json!({"x": file}).to_string() } else { format!("x = {file:?}") };
        folder.write(file, text);
        assert_eq!(x(&[]), file);
    }
    folder.write("z.tfvars", r#"x = "named""#).write("list", "var-file=z.tfvars\0var=x=a=b\0");
    assert_eq!(x(&[]), "b.auto.tfvars");
    assert_eq!(x(&["--var-file", "z.tfvars", "--var", "x=typed"]), "typed");
    assert_eq!(x(&["--var", "x=typed", "--var-file", "z.tfvars"]), "named");
    assert_eq!(x(&["--arguments", "list"]), "a=b");
}

#[test]
fn a_later_map_replaces_an_earlier_one_and_a_losing_value_is_never_checked() {
    let folder = Folder::new(json!({"m": {"type": "map(number)"}, "n": {"type": "number"}}));
    folder.write("terraform.tfvars", "m = { a = 1 }\nn = var.other");
    assert_eq!(folder.run(&["--var", "m={b=2}", "--var", "n=3"]).values(), json!({"m": {"b": 2}, "n": 3}));
}

#[test]
fn a_typed_string_is_taken_literally() {
    let folder = Folder::new(json!({"x": {"type": "string"}}));
    assert_eq!(folder.run(&["--var", r#"x=["${a}"] "#]).values()["x"], r#"["${a}"] "#);
}

#[test]
fn values_are_converted_as_opentofu_does() {
    for (kind, hcl, value) in [
        ("number", r#""16384""#, json!(16384)),
        ("number", r#""010""#, json!(10)),
        ("number", "1e3", json!(1000)),
        ("number", "10 - 2 * 3 - 1", json!(3)),
        ("number", "-(1) + 1.5 * 1024", json!(1535)),
        ("string", "1.10", json!("1.1")),
        ("string", "true", json!("true")),
        ("string", r#""$${a} %%{b} \u00e9""#, json!("${a} %{b} é")),
        ("string", "<<EOT\n a\\n $HOME\n  EOT", json!(" a\\n $HOME\n")),
        ("string", "<<-EOT\n    a\n  \n      b $${c}\n    EOT", json!("a\n  \n  b ${c}\n")),
        ("string", "<<EOT\nEOT", json!("")),
        ("string", "<<EOT\na\nEOT x\nEOT", json!("a\nEOT x\n")),
        ("string", "<<-EOT\n  EOT.\n    EOT # b\n  EOT", json!("EOT.\n  EOT # b\n")),
        ("list(string)", "[ # <<A\n<<B\nc <<A\nB c\nB\n]", json!(["c <<A\nB c\n"])),
        ("list(string)", "[<<EOT\na\nEOT]", json!(["a\n"])),
        ("bool", r#""1""#, json!(true)),
        ("bool", r#""false""#, json!(false)),
        ("list(number)", r#"[1, "2",]"#, json!([1, 2])),
        ("set(string)", r#"["b", "a", "b", 1]"#, json!(["1", "a", "b"])),
        ("map(string)", "{a-b: 1\n 2 = true}", json!({"2": "true", "a-b": "1"})),
        ("object({a = number, b = optional(bool)})", r#"{a = "1", b = null}"#, json!({"a": 1})),
    ] {
        assert_eq!(one(kind, hcl).values()["x"], value, "{kind} {hcl}");
    }
}

#[test]
fn what_could_be_misread_is_refused() {
    for (kind, hcl, cause) in [
        ("string", "var.other", "refers to another value"),
        ("string", "pve1", "double quotes"),
        ("string", r#"file("key.pub")"#, "calls a function"),
        ("string", r#""${a}""#, "$${"),
        ("string", "<<EOT\n${HOME}\nEOT", "$${"),
        ("string", r#"true ? "a" : "b""#, "is an expression"),
        ("string", "\"open\ny = \"", "past the end of its line"),
        ("string", "<<EOT\nEOT\ny = <<EOT\ntext\nEOT", "heredoc is empty"),
        ("string", "1234567890123456789", "quote it"),
        ("string", "0.1234567890123456789", "quote it"),
        ("string", "1234e56", "quote it"),
        ("string", "[]", "one string"),
        ("number", "1 / 3", "no exact result"),
        ("number", "1 / 0", "no exact result"),
        ("number", r#""16G""#, "without a unit"),
        ("number", r#""NaN""#, "must be a number"),
        ("bool", r#""yes""#, "true or false"),
        ("bool", "1", "true or false"),
        ("list(string)", r#""a""#, "list(string)"),
        ("list(string)", "[null]", "x[0] is null"),
        ("object({memory_mib = optional(number)})", "{memory = 1}", "did you mean `memory_mib`?"),
        ("object({a = number})", "{}", "needs the attribute `a`"),
    ] {
        one(kind, hcl).refused(&["terraform.tfvars:1: error", cause]);
    }
}

#[test]
fn an_undeclared_variable_warns_in_a_file_is_ignored_in_the_environment_and_fails_when_typed() {
    let folder = Folder::new(json!({"memory_mib": {"type": "number", "default": 1}}));
    assert_eq!(folder.run_with(&[("TF_VAR_memory", "2")], &[]).stderr, "");
    folder.run(&["--var", "memory=2"]).refused(&["did you mean `memory_mib`?"]);
    let run = folder.write("terraform.tfvars", "\nmemory = 2").run(&[]);
    assert_eq!(run.values(), json!({"memory_mib": 1}));
    assert!(run.stderr.contains("terraform.tfvars:2: warning") && run.stderr.contains("`memory_mib`?"), "{run:?}");
}

#[test]
fn all_problems_come_at_once_each_with_its_place() {
    let folder = Folder::new(json!({
        "ips": {"type": "list(string)", "format": "ipv4"}, "cores": {"type": "number", "min": 1},
        "mode": {"type": "string", "one_of": ["a", "b"]}, "key": {"type": "string"},
        "range": {"type": "string", "format": "ipv4_range"},
    }));
    folder.write("terraform.tfvars", "# note\nips = [\n\"10.0.0.1\", \"10.0.0.1/24\"]\ncores = 1.5\n");
    folder.write("a.auto.tfvars.json", "{\"//\": \"note\",\n\n\"mode\": \"c\"}");
    folder.run_with(&[("TF_VAR_range", "10.0.0.9-10.0.0.1")], &[]).refused(&[
        "terraform.tfvars:2: error: ips[1] is no IPv4 address",
        "terraform.tfvars:4: error: cores must be a whole number, 1 or more",
        r#"a.auto.tfvars.json:3: error: mode must be one of "a", "b""#,
        "TF_VAR_range: error: range is no range",
        "key (string) is required",
    ]);
}

#[test]
fn null_and_an_empty_optional_value_ask_for_the_default() {
    let folder = Folder::new(json!({
        "a": {"type": "number", "default": 6}, "b": {"type": "string", "default": null, "format": "dns_name"},
        "c": {"type": "string", "default": "text"},
    }));
    let run = folder.write("terraform.tfvars", "a = null\nb = \"\"\nc = \"\"").run(&[]);
    assert_eq!(run.values(), json!({"a": 6, "b": null, "c": ""}));
}

#[test]
fn the_including_schema_wins_and_is_described() {
    let folder = Folder::new(json!({}));
    let base = json!({"variables": {"a": {"type": "bool", "default": true}, "b": {"type": "list(string)"}}});
    let own = json!({"include": ["base"], "variables": {"a": {"type": "number", "default": 2, "description": "Two."}}});
    let run = folder.write("base", base.to_string()).write("schema", own.to_string()).run(&["--describe"]);
    assert!(run.stdout.ends_with("  b  list(string)  required\n  a  number        2\n      Two.\n"), "{run:?}");
    let circle = folder.write("base", r#"{"include": ["schema"]}"#).run(&[]);
    assert!(circle.status == Some(2) && circle.stderr.contains("circle"), "{circle:?}");
}

#[test]
fn a_heredoc_ends_only_at_its_marker_alone() {
    let folder = Folder::new(json!({"x": {"type": "list(string)"}}));
    assert_eq!(folder.run(&["--var", "x=[<<EOT\na\nEOT b\nEOT\n]"]).values()["x"], json!(["a\nEOT b\n"]));
    one("string", "<<EOT\na\nEOT b\nEOT\ny = 'c'").refused(&["terraform.tfvars:5: error", "double quotes"]);
}
