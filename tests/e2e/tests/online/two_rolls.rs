//! Of two rolls in one stack, the second steps back. One whose client has died does not block the next.

use pve_sim::{Power, Version};
use pvepipe_e2e::{Job, Lab, Signal};
use serde_json::{Value, json};

use crate::fixtures::web;

const ROLL: &str = "pvepipe vms replace -auto-approve -health true";
/// As on another machine, which cannot see this one's lock files.
const ELSEWHERE: &str = "env TMPDIR=/nowhere";
const WAITS: &str = "'touch hooked; for try in $(seq 6000); do [ -e go ] && break; sleep 0.02; done'";

fn stack(user: &str) -> Value {
    json!(["a", "b", "c"].map(|name| web(json!({"name": name, "stack": "s", "cloud_init": {"user": user}}))))
}

/// Three VMs, all of them outdated by `new.json`.
fn outdated_stack() -> Lab {
    let lab = Lab::with(|options| (options.version, options.time_scale) = (Version::V9, 0.001));
    lab.apply(&stack("old")).ok();
    lab.write("new.json", stack("new").to_string());
    lab.clear_events();
    lab
}

#[track_caller]
fn assert_each_was_replaced_once_and_alone(lab: &Lab) {
    let events: Vec<_> = lab.events().iter().map(|event| (event.vmid, event.power)).collect();
    let turn = |name| [Power::Stop, Power::Start].map(|power| (lab.vm(name).0, power));
    let mut turns: Vec<_> = events.chunks(2).collect();
    turns.sort_by_key(|turn| lab.snapshot().vms[&turn[0].0].config["name"].clone());
    assert_eq!(turns, ["a", "b", "c"].map(turn));
    assert!(["a", "b", "c"].iter().all(|name| !lab.config(name)["description"].contains("holder=")));
}

/// Every other pair has a machine each, and every third names different VMs.
fn race(pairs: usize) {
    let mut refused = 0;
    for pair in 0..pairs {
        let lab = outdated_stack();
        let machine = if pair % 2 == 0 { "" } else { ELSEWHERE };
        let targets = if pair % 3 == 2 { ["-target a", "-target b"] } else { ["", ""] };
        let jobs = [format!("{ROLL} new.json {}", targets[0]), format!("{machine} {ROLL} new.json {}", targets[1])]
            .map(|roll| lab.start(&format!("env PVEPIPE_ROLL_TIMEOUT=20 {roll}")));
        let runs = jobs.map(Job::wait).map(|ending| ending.run);
        for run in runs.iter().filter(|run| run.status != Some(0)) {
            assert!(run.stderr.contains("[conflict]"), "{}", run.stderr);
            refused += 1;
        }
        assert!(pair % 3 == 2 || runs.iter().any(|run| run.status == Some(0)), "{runs:#?}");
        lab.sh(&format!("{ROLL} new.json")).ok();
        assert_each_was_replaced_once_and_alone(&lab);
    }
    println!("{pairs} pairs of rolls, in which {refused} rolls stepped back");
}

#[test]
fn of_two_rolls_at_once_never_are_two_vms_down_or_one_replaced_twice() {
    race(3);
}

/// `make test-faults`.
#[test]
#[ignore = "takes minutes"]
fn a_hundred_pairs_of_rolls_do_no_harm() {
    race(100);
}

#[test]
fn a_roll_that_is_alive_is_not_taken_for_halted_whichever_vms_the_second_names() {
    let lab = outdated_stack();
    lab.write("c.json", stack("new")[2].to_string());
    let first = lab.start(&format!("env PVEPIPE_ROLL_TIMEOUT=8 {ROLL} new.json -after {WAITS}"));
    lab.await_file("hooked");
    for second in ["new.json", "new.json -target a", "c.json"] {
        lab.sh(&format!("{ROLL} {second}")).exits(1).says("another roll is at work on a of stack s");
    }
    lab.sh(&format!("{ELSEWHERE} {ROLL} new.json")).fails("conflict").says("waiting up to 8 s");
    lab.write("go", "");
    first.wait().run.ok();
    assert_each_was_replaced_once_and_alone(&lab);
    assert_eq!(lab.sh("ls tmp").ok().stdout, "");
}

#[test]
fn a_dead_roll_is_taken_over_at_once_on_its_machine_and_after_a_wait_on_another() {
    for (machine, waits) in [("", false), (ELSEWHERE, true)] {
        let lab = outdated_stack();
        let first = lab.start(&format!("env PVEPIPE_ROLL_TIMEOUT=1 {ROLL} new.json -after {WAITS}"));
        lab.await_file("hooked");
        first.signal(Signal::KILL);
        first.wait();
        assert_eq!(lab.sh(&format!("{machine} {ROLL} new.json")).ok().stderr.contains("waiting up to"), waits);
        assert_each_was_replaced_once_and_alone(&lab);
    }
}

#[test]
fn a_roll_that_was_taken_for_dead_stops_when_it_wakes() {
    let lab = outdated_stack();
    let first = lab.start(&format!("{ROLL} new.json -before {WAITS}"));
    lab.await_file("hooked");
    let taken_over = lab.config("a")["description"].replace("holder=", "holder=f");
    lab.on_vm("PUT", "a", "/config", json!({"description": taken_over}));
    lab.write("go", "");
    first.wait().run.fails("conflict").says("has taken VM");
    assert_eq!(lab.events(), []);
}
