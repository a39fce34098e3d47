//! `upgrade` against the simulator. The guests are a stub: `tests/guests/qfence` runs their side.

use std::thread;

use pvepipe_e2e::{Lab, Run};
use serde_json::{Value, json};

use crate::fixtures::{QFENCE, SITE, forget_in_mark};

/// Logs each call as `VOTER FUNCTION`, keeps its stdin, and runs the script `VOTER.FUNCTION` if there is one.
/// `VOTER.runs` is the ref that the guest would run, where that is not its first.
pub const VOTERS_SSH: &str = r#"#!/usr/bin/env bash
eval "set -- ${!#}" 2>/dev/null
while [[ $# -gt 0 && $1 != pvepipe ]]; do shift; done
voter=$2 function=$3
echo "$voter $function" >>calls
cat >"$voter.$function.stdin"
case $function in
build) printf %s "$5" >"$voter.next" ;;
switch) [ -e "$voter.previous" ] || cat "$voter.runs" >"$voter.previous" 2>/dev/null; mv "$voter.next" "$voter.runs" ;;
esac
[ ! -f "$voter.$function" ] || . "./$voter.$function"
case $function in
keep) rm -f "$voter.previous" ;;
undo) [ ! -e "$voter.previous" ] || mv "$voter.previous" "$voter.runs" ;;
esac
echo done
"#;

const FAILS: &str = "printf 'it went wrong\\nhint: mend it\\n'; exit 1";
const V2: &str = "-var qfence_repo_ref=v2";

fn voters() -> Lab {
    let lab = Lab::default();
    lab.program("ssh", VOTERS_SSH);
    qfence(&lab, "apply").ok();
    lab.take_writes();
    lab.clear_events();
    lab
}

fn qfence(lab: &Lab, line: &str) -> Run {
    lab.sh(&format!("pvepipe qfence {QFENCE} {line}"))
}

fn upgrade(lab: &Lab, options: &str) -> Run {
    lab.write("calls", "");
    qfence(lab, &format!("upgrade -auto-approve -health-timeout 0 {options}"))
}

/// What east, west and the witness run; `-` is their first ref.
fn refs(lab: &Lab) -> String {
    let runs = ["east", "west", "witness"].map(|voter| lab.read(&format!("{voter}.runs")));
    runs.map(|runs| if runs.is_empty() { "-".into() } else { runs }).join(" ")
}

/// The verbs that `status` gives each voter.
fn due(lab: &Lab, options: &str) -> String {
    let verbs = |record: &Value| {
        let notes = record["status"]["notes"].as_array().cloned().unwrap_or_default();
        let mut verbs: Vec<_> = notes.iter().filter_map(|note| note["verb"].as_str()).collect();
        verbs.dedup();
        if verbs.is_empty() { "-".into() } else { verbs.join("+") }
    };
    qfence(lab, &format!("status {options}")).records().iter().map(verbs).collect::<Vec<String>>().join(" ")
}

fn mend(lab: &Lab, script: &str) {
    std::fs::remove_file(lab.path(script)).unwrap();
}

#[test]
fn the_voters_take_turns_behind_quorum_and_then_nothing_differs() {
    let lab = voters();
    let disks = lab.snapshot().volumes;
    assert_eq!(due(&lab, V2), "upgrade upgrade upgrade");
    upgrade(&lab, V2).ok();

    let calls = lab.read("calls");
    let calls: Vec<_> = calls.lines().collect();
    assert_eq!(calls.len(), 3 * 7, "{calls:?}");
    for (turn, voter) in calls.chunks(7).zip(["east", "west", "witness"]) {
        assert!(turn[..2].iter().all(|call| call.ends_with(" check") && !call.starts_with(voter)), "{turn:?}");
        assert_eq!(turn[2..], ["inspect", "build", "switch", "check", "keep"].map(|call| format!("{voter} {call}")));
    }
    assert_eq!(refs(&lab), "v2 v2 v2");
    assert!(lab.events().is_empty() && lab.snapshot().volumes == disks);
    lab.without_writes(|| {
        qfence(&lab, &format!("status {V2}")).ok();
        qfence(&lab, &format!("plan -detailed-exitcode {V2}")).ok();
        qfence(&lab, &format!("apply {V2}")).ok();
        qfence(&lab, &format!("replace {V2}")).ok().says("Nothing to replace");
        upgrade(&lab, V2).ok().says("Nothing to upgrade");
    });
    assert_eq!(lab.read("calls"), "");
    assert_eq!(due(&lab, ""), "upgrade upgrade upgrade");
}

#[test]
fn it_shows_its_plan_and_asks_before_it_reaches_a_guest() {
    let lab = voters();
    let run = lab.without_writes(|| qfence(&lab, &format!("upgrade {V2}"))).exits(1);
    run.says("to build v2").says("3 to upgrade, one at a time").says("upgrade needs a confirmation");
    qfence(&lab, "upgrade v2 -auto-approve").exits(1).says("give the ref as qfence_repo_ref");
    assert_eq!(lab.read("calls"), "");
}

#[test]
fn a_ref_stays_text() {
    let lab = voters();
    lab.write("ref", "it's\"$(touch${IFS}pwned)`x`é");
    upgrade(&lab, r#"-target qfence-east -var "qfence_repo_ref=$(cat ref)""#).ok();
    assert_eq!(lab.read("east.runs"), lab.read("ref"));
    assert!(!lab.path("pwned").exists());
}

#[test]
fn a_voter_that_fails_goes_back_and_the_rest_are_left() {
    let unhealthy_on_v2 = format!("! grep -qs v2 west.runs || {{ {FAILS}; }}");
    for (script, text) in [("west.build", FAILS), ("west.switch", FAILS), ("west.check", &unhealthy_on_v2)] {
        let lab = voters();
        lab.write(script, text);
        upgrade(&lab, V2).exits(1).says("it went wrong").says("it has the program that it had before");
        assert_eq!(refs(&lab), "v2 - -", "{script}");
        assert_eq!([due(&lab, V2), due(&lab, "")], ["- upgrade upgrade", "upgrade - -"], "{script}");

        mend(&lab, script);
        upgrade(&lab, V2).ok();
        assert!(!lab.read("calls").contains("east build"));
        assert_eq!([refs(&lab), due(&lab, V2)], ["v2 v2 v2", "- - -"]);
    }
}

#[test]
fn a_voter_that_cannot_go_back_counts_as_having_neither_ref_and_can_be_replaced() {
    let lab = voters();
    lab.write("east.switch", FAILS);
    lab.write("east.undo", "exit 255");
    upgrade(&lab, V2).exits(1).says("could not be taken back");
    assert_eq!([due(&lab, V2), due(&lab, "")], ["upgrade upgrade upgrade", "upgrade - -"]);
    qfence(&lab, "replace -auto-approve -health true").ok();
    qfence(&lab, "status").ok();
}

#[test]
fn a_run_that_is_killed_after_the_swap_is_finished_with_whichever_ref_is_wanted_then() {
    for (options, wanted) in [(V2, "v2 v2 v2"), ("", "v1.4.0 - -")] {
        for script in ["east.switch", "east.check", "east.keep"] {
            let lab = voters();
            lab.write(
                script,
                "for try in $(seq 500); do [ -s group ] || sleep 0.01; done; kill -KILL -- -$(cat group)",
            );
            let child = lab.spawn(&format!("pvepipe qfence {QFENCE} upgrade -auto-approve {V2}"));
            lab.write("group", child.id().to_string());
            assert_eq!(child.wait_with_output().unwrap().status.code(), None);
            mend(&lab, script);
            qfence(&lab, &format!("status {options}")).exits(2).says("run upgrade again");
            upgrade(&lab, options).ok();
            assert_eq!([refs(&lab).as_str(), &due(&lab, options)], [wanted, "- - -"], "{script}");
        }
    }
}

#[test]
fn a_keep_that_fails_is_never_undone() {
    let lab = voters();
    lab.write("east.keep", "rm east.previous; exit 255");
    upgrade(&lab, V2).exits(1).says("the keep hook failed");
    assert!(!lab.read("calls").contains("undo"));
    qfence(&lab, "status").exits(2);
}

#[test]
fn nothing_is_built_while_another_voter_is_sick_or_stopped() {
    let lab = voters();
    lab.write("witness.check", FAILS);
    upgrade(&lab, V2).fails("unhealthy").says("qfence-east stays up");
    assert!(!lab.read("calls").contains("build"));
    mend(&lab, "witness.check");
    lab.on_vm("POST", "qfence-witness", "/status/stop", json!({}));
    lab.without_writes(|| upgrade(&lab, V2).exits(1).says("is not running"));
    assert_eq!([lab.read("calls"), due(&lab, "")], ["", "- - sync"]);
}

#[test]
fn targets_are_taken_at_an_unchanged_ref_and_one_that_fails_is_taken_again() {
    let lab = voters();
    let both = "-target qfence-east -target qfence-west";
    lab.write("west.build", FAILS);
    upgrade(&lab, both).exits(1).says("to build v1.4.0, as -target asked");
    mend(&lab, "west.build");
    upgrade(&lab, both).ok();
    assert!(!lab.read("calls").contains("east build"));
    assert_eq!([refs(&lab), due(&lab, "")], ["v1.4.0 v1.4.0 -", "- - -"]);
}

#[test]
fn what_else_has_changed_still_takes_a_replace() {
    let lab = voters();
    let options = format!("{V2} -var 'site_env={{A=\"1\"}}'");
    upgrade(&lab, &options).ok();
    assert_eq!([refs(&lab), due(&lab, &options)], ["v2 v2 v2", "replace replace -"]);
}

#[test]
fn a_mark_from_an_earlier_release_takes_one_apply_with_the_old_ref_first() {
    let lab = voters();
    forget_in_mark(&lab, "qfence-west", &["parts", "keys", "user"]);
    lab.without_writes(|| upgrade(&lab, "").ok().says("Nothing to upgrade"));
    lab.without_writes(|| upgrade(&lab, V2).exits(1).says("apply once with the variables that it was made from"));
    qfence(&lab, "apply").ok();
    upgrade(&lab, V2).ok();
    qfence(&lab, &format!("status {V2}")).ok();
}

#[test]
fn a_private_repository_is_sent_as_a_bundle() {
    let lab = Lab::default();
    lab.program("ssh", VOTERS_SSH);
    lab.sh("git init -qb v2 repo && git -C repo -c user.name=a -c user.email=a@b commit -q --allow-empty -m one").ok();
    let site = |line: &str| {
        lab.sh(&format!(
            r#"export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.$PWD/repo.insteadOf"
            export GIT_CONFIG_VALUE_0=git@code.example.lan:q
            pvepipe site {SITE} -var qfence_repo_private=true -var qfence_repo_url=git@code.example.lan:q {line}"#
        ))
    };
    site("apply").ok();
    site("upgrade -auto-approve -var qfence_repo_ref=v9").exits(1).says("has no branch, tag or commit v9");
    site("status").ok();
    site(&format!("upgrade -auto-approve {V2}")).ok();
    assert!(lab.read("calls").contains("east receive\neast build\n"));
    assert!(lab.sh("git ls-remote east.receive.stdin v2").ok().stdout.ends_with("refs/heads/v2\n"));
}

#[test]
fn two_flows_do_not_upgrade_at_once() {
    let lab = voters();
    lab.write("witness.build", "touch building; for try in $(seq 6000); do [ -e ready ] || sleep 0.02; done");
    thread::scope(|scope| {
        let first = scope.spawn(|| upgrade(&lab, &format!("{V2} -target qfence-witness")));
        lab.await_file("building");
        let second = lab.sh(&format!("pvepipe site {SITE} upgrade -auto-approve {V2}"));
        lab.write("ready", "");
        second.fails("conflict");
        first.join().unwrap().ok();
    });
    assert_eq!(refs(&lab), "- - v2");
}
