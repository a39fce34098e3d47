//! The reports, word for word.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

#[derive(Debug)]
struct Run {
    status: i32,
    records: Vec<Value>,
    report: String,
}

fn run(arguments: &str, input: impl ToString) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pve-report"));
    command.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let records = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    Run { status: output.status.code().unwrap(), records, report: String::from_utf8(output.stderr).unwrap() }
}

fn names(run: &Run) -> Vec<&str> {
    run.records.iter().map(|record| record["name"].as_str().unwrap()).collect()
}

fn did(name: &str, action: &str) -> Value {
    json!({"name": name, "status": {"changes": [{"action": action, "setting": "vm", "effect": "now"}]}})
}

fn changed() -> Value {
    json!({"name": "db", "nics": [{"address": "10.0.0.5/24"}], "status": {
        "vmid": 101, "node": "pve2", "preview": {"cores": "2"},
        "changes": [
            {"action": "set", "setting": "memory", "before": "2048", "after": "4096", "effect": "restart"},
            {"action": "set", "setting": "tags", "after": "a\u{1b}[2J", "effect": "now"}],
        "notes": [{"setting": "image", "message": "built from another image", "before": "old", "after": "new",
            "effect": "replace", "hint": "run replace"}]}})
}

const CHANGED: &str = "\
~ db (VM 101 on pve2), in stack default
    ~ memory  2048 -> 4096  (on restart)
    + tags    a [2J  (now)
    note: image: built from another image  (on replace)
          old -> new
          hint: run replace

";

#[test]
fn a_plan_shows_each_setting_and_when_it_takes_effect() {
    let run = run("plan", json!([did("web", "create"), {"name": "idle"}, changed()]));
    assert_eq!(
        run.report,
        format!("{CHANGED}+ web, in stack default\n    + vm  create\n\n1 to add, 1 to change, 0 to destroy\n")
    );
    assert_eq!((run.status, names(&run)), (0, vec!["db", "idle", "web"]));
    assert_eq!(run.records[0]["status"].get("preview"), None);
}

#[test]
fn a_summary_ends_with_a_table() {
    let table = "\
NAME  NODE  VMID  ADDRESS   RESULT
db    pve2  101   10.0.0.5  changed, needs a restart
old   -     -     -         destroyed

0 added, 1 changed, 1 destroyed
";
    assert_eq!(run("summary", json!([did("old", "destroy"), changed()])).report, format!("{CHANGED}{table}"));
}

#[test]
fn a_dry_run_is_never_summed_up_as_done() {
    let mut record = did("web", "create");
    record["status"]["dry_run"] = true.into();
    let report = run("summary", record).report;
    assert!(report.contains("1 to add") && report.contains("nothing was changed"), "{report}");
}

#[test]
fn only_changes_count_for_the_detailed_exit_code_and_an_error_wins() {
    let noted = json!({"name": "a", "status": {"notes": [{"setting": "seed", "message": "differs"}]}});
    let failed = json!({"name": "b", "status": {"error": {"tool": "t", "code": "locked", "message": "is locked"}}});
    assert_eq!(run("plan --detailed-exitcode", &noted).status, 0);
    assert_eq!(run("plan --detailed-exitcode", changed()).status, 3);
    let run = run("plan --detailed-exitcode", json!([changed(), failed]));
    assert_eq!(run.status, 1);
    assert!(run.report.starts_with("! b, in stack default\n    error: is locked [locked]\n"), "{run:?}");
    assert!(run.report.ends_with("0 to add, 1 to change, 0 to destroy, 1 failed\n"), "{run:?}");
}

#[test]
fn a_roll_is_due_only_for_a_vm_that_it_would_take_down() {
    let idle = run("plan --detailed-exitcode --due replace", did("a", "transfer"));
    assert_eq!((idle.status, idle.report.as_str()), (0, "Nothing to replace.\n"));
    let due = run("plan --detailed-exitcode --due replace", json!([did("a", "transfer"), did("b", "replace")]));
    assert!(due.status == 3 && due.report.ends_with("1 to replace, one at a time\n"), "{due:?}");
    assert_eq!(run("plan --detailed-exitcode --due destroy", did("a", "remove")).status, 3);
}

#[test]
fn a_replace_names_the_disks_that_it_wipes() {
    let mut record = did("a", "replace");
    record["disks"] = json!([{"interface": "virtio1"}, {"interface": "virtio2", "wipe_on_replace": true}]);
    assert!(run("plan --due replace", record).report.contains("- loses what is on its root disk and virtio2\n"));
}

#[test]
fn a_note_that_repeats_a_change_is_left_out() {
    let mut record = changed();
    record["status"]["notes"] = json!([
        {"setting": "memory", "message": "is pending", "before": "2048", "after": "4096", "effect": "restart"},
        {"setting": "image", "message": "differs", "after": "new"}]);
    let report = run("plan", record).report;
    assert!(!report.contains("pending") && report.contains("differs\n          wanted: new\n"), "{report}");
}

#[test]
fn a_broken_pipeline_gets_no_count() {
    for (arguments, input, status) in [("plan --failed", "", 1), ("summary", r#"{"name": "a"} {"na"#, 2)] {
        let run = run(arguments, input);
        assert!(run.status == status && run.report.contains("is incomplete") && !run.report.contains("0 "), "{run:?}");
    }
}

#[test]
fn records_sort_as_people_count_and_keep_what_is_theirs() {
    let input = json!([{"name": "n10", "meta": {"id": 9007199254740993_u64}}, {"name": "n2"}, {"name": "m"}]);
    let run = run("records", &input);
    assert_eq!(names(&run), ["m", "n2", "n10"]);
    assert_eq!(run.records[2], input[0]);
}

#[test]
fn one_bad_record_or_target_lets_none_through() {
    for (arguments, second, cause) in [
        ("records", json!({"name": "a"}), "two records name the VM a"),
        ("records", json!({"name": "b", "corse": 2}), "did you mean `cores`?"),
        ("records --target a --target c", json!({"name": "b"}), "the target c matches nothing"),
    ] {
        let run = run(arguments, json!([{"name": "a"}, second]));
        assert!(run.status == 1 && run.records.is_empty() && run.report.contains(cause), "{run:?}");
    }
}

#[test]
fn a_fresh_record_forgets_its_last_run_but_not_its_cluster_or_that_it_is_dry() {
    let mut record = did("a", "create");
    record["status"]["endpoint"] = "https://pve:8006".into();
    let run = run("records --fresh --dry-run --stack s", json!([record, {"name": "a", "stack": "t"}]));
    assert_eq!(
        run.records,
        [
            json!({"name": "a", "stack": "s", "status": {"endpoint": "https://pve:8006", "dry_run": true}}),
            json!({"name": "a", "stack": "t", "status": {"dry_run": true}})
        ]
    );
}

#[test]
fn off_a_terminal_progress_is_plain_lines() {
    let lines = "pve-disk: a: importing\npve-disk: a: error: no space\n";
    assert_eq!(run("progress", lines).report, lines);
}
