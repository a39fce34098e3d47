//! A flow of the user's adds a stage to the pipeline with one line.

use pvepipe_e2e::Lab;

const WEB: &str = "-var-file web/example.tfvars";
const REPLACE: &str = "replace -auto-approve -target www2 -health true";

/// A lab with a copy of the example flow, to which this line has been added. Its guests have always booted.
fn lab_with_line(line: &str) -> Lab {
    let lab = Lab::default();
    lab.program("ssh", "#!/bin/sh\necho 'pvepipe-state: done'");
    lab.program("log", "#!/bin/sh\ntee -a \"$1\"");
    lab.sh(r#"cp -R "$EXAMPLES/flows/web" ."#).ok();
    lab.write("web/flow.sh", format!("{}\n{line}\n", lab.read("web/flow.sh")));
    lab
}

/// The name and the power of each VM that the stage has seen outside a dry run, since the last look.
fn seen(lab: &Lab) -> String {
    let line = r#"select(.status.dry_run | not) | "\(.name) \(.status.power)""#;
    lab.sh(&format!("touch 'a log'; jq -r '{line}' 'a log' | sort; rm 'a log'")).ok().stdout
}

#[test]
fn a_stage_before_the_start_sees_each_vm_that_is_made_or_rebuilt() {
    let lab = lab_with_line("before_start=(log 'a log')");
    lab.without_writes(|| lab.sh(&format!("pvepipe ./web plan {WEB}")).ok());
    assert_eq!(seen(&lab), "");
    lab.sh(&format!("pvepipe ./web apply {WEB}")).ok();
    assert_eq!(seen(&lab), "www1 stopped\nwww2 stopped\n");
    lab.sh(&format!("pvepipe ./web {REPLACE} {WEB}")).ok();
    assert_eq!(seen(&lab), "www2 stopped\n");
}

#[test]
fn no_vm_starts_when_the_stage_before_the_start_fails() {
    let lab = lab_with_line("before_start=(sh -c 'cat >/dev/null; false')");
    lab.sh(&format!("pvepipe ./web apply {WEB}")).exits(1);
    assert!(lab.events().is_empty(), "{:?}", lab.events());
}

#[test]
fn a_stage_after_the_wait_sees_each_guest_that_has_booted() {
    let lab = lab_with_line("after_wait=(log 'a log')");
    lab.sh(&format!("pvepipe ./web apply {WEB}")).ok();
    assert_eq!(seen(&lab), "www1 running\nwww2 running\n");
    lab.sh(&format!("pvepipe ./web {REPLACE} {WEB}")).ok();
    assert_eq!(seen(&lab), "www2 running\n");
}

#[test]
fn a_roll_halts_when_a_guest_fails_to_boot_whatever_the_stage_after_the_wait_says() {
    let lab = lab_with_line("after_wait=(log 'a log')");
    lab.sh(&format!("pvepipe ./web apply {WEB}")).ok();
    lab.program("ssh", "#!/bin/sh\necho 'pvepipe-state: error'");
    lab.sh(&format!("pvepipe ./web {REPLACE} {WEB}")).fails("command_failed");
}
