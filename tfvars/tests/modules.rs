//! Variables from a `module` block.

mod common;

use common::Folder;
use serde_json::json;

const SECRET: &str = "5ec2e7";

const TWO_MODULES: &str = r#"
terraform { required_version = ">= 1.6" }
locals {
  net    = "192.0.2"
  hosts  = { east = "${local.net}.1", west = "${local.net}.2" }
  unused = file("missing")
}
module "east" {
  source     = "./voter"
  depends_on = [module.west]
  hosts      = local.hosts
  name       = local.hosts["east"]
  size       = local.sizes[1] * 2
}
module "west" {
  source = "./voter"
  name   = local.hosts.west
}
locals { sizes = [1, 2] }
"#;

fn with_main(text: &str) -> Folder {
    let folder = Folder::new(json!({
        "name": {"type": "string", "default": null}, "size": {"type": "number", "default": 1},
        "hosts": {"type": "map(string)", "default": null},
        "token": {"type": "string", "default": null, "env": "THE_TOKEN", "sensitive": true},
    }));
    folder.write("main.tf", text);
    folder
}

#[test]
fn the_chosen_block_is_read_with_its_locals() {
    let folder = with_main(TWO_MODULES);
    let run = folder.run(&["--var-file", "main.tf", "--module", "east"]);
    assert_eq!(
        run.values(),
        json!({"name": "192.0.2.1", "size": 4, "hosts": {"east": "192.0.2.1", "west": "192.0.2.2"}})
    );
    assert_eq!(run.stderr, "");
    let run =
        folder.bash(r#""$0" schema --arguments <(printf '%s\0' module=west var-file=/dev/fd/5) 5< <(cat main.tf)"#);
    assert_eq!(run.values()["name"], "192.0.2.2");
}

#[test]
fn a_choice_that_is_not_clear_is_refused() {
    let folder = with_main(TWO_MODULES);
    folder.run(&["--var-file", "main.tf"]).refused(&["several modules", "east, west"]);
    folder.run(&["--var-file", "main.tf", "--module", "north"]).refused(&["no module north", "east, west"]);
    folder.run(&["--module", "east"]).refused(&["no file has a module block"]);
}

#[test]
fn what_cannot_be_worked_out_is_named_with_its_line() {
    let levels = (1..16).map(|level| format!("l{level} = [{}]\n", format!("local.l{},", level - 1).repeat(9)));
    let bomb = format!("l0 = 1\n{}", levels.collect::<String>());
    for (argument, locals, cause) in [
        ("name = lower(\"A\")", "", "calls a function"),
        ("name = module.witness.peer", "", "refers to module.witness"),
        ("name = var.other", "", "refers to var.other"),
        ("name = local.a", "", "which this file does not have"),
        ("name = local.a", "a = true ? 1 : 2", "local.a (line 5), which is an expression"),
        ("name = local.a", "a = local.b\nb = local.a", "circle"),
        ("name = local.a.c", "a = { b = 1 }", "does not have"),
        ("name = \"a${local.a}\"", "a = []", "into text"),
        ("name = local.l15", &bomb, "4 MiB"),
        ("for_each = local.a", "", "`for_each`"),
    ] {
        let folder = with_main(&format!("module \"m\" {{\n  {argument}\n}}\nlocals {{\n{locals}\n}}\n"));
        folder.run(&["--var-file", "main.tf"]).refused(&["main.tf:2", cause]);
    }
}

#[test]
fn another_source_may_give_what_the_block_cannot() {
    let folder = with_main("module \"m\" {\n  name = module.other.name\n  size = var.size\n}\n");
    let arguments = ["--var-file", "main.tf", "--var", "name=a"];
    assert_eq!(
        folder.run_with(&[("TF_VAR_size", "3")], &arguments).values(),
        json!({"name": "a", "size": 3, "hosts": null})
    );
    folder.run(&arguments).refused(&["main.tf:3", "TF_VAR_size"]);
}

#[test]
fn the_token_goes_to_the_environment_and_into_no_message() {
    let module =
        |token: &str| with_main(&format!("module \"m\" {{\n  token = {token}\n}}\nlocals {{ a = \"{SECRET}\" }}"));
    let script = module("local.a").run(&["--var-file", "main.tf", "--shell"]).stdout;
    assert_eq!(
        script.lines().filter(|line| line.contains(SECRET)).collect::<Vec<_>>(),
        [format!("export THE_TOKEN={SECRET}")]
    );
    for token in [format!("\"{SECRET}"), format!("x{SECRET}.y"), format!("f(\"{SECRET}\")"), "local.a[local.a]".into()]
    {
        let run = module(&token).run(&["--var-file", "main.tf"]);
        run.refused(&["main.tf:"]);
        assert!(!run.stderr.contains(SECRET), "{run:?}");
    }
}
