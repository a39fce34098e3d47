//! Once pvepipe gets a signal to end, nothing that it started goes on, and work that has not begun can be called off.

use pve_sim::{Fault, Power};
use pvepipe_e2e::{Lab, Signal};
use serde_json::json;

use crate::fixtures::{REPLACE_DB, db, lab_with};

const SIGNALS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::HUP];
/// It has a child in the background, and a grandchild in a session of its own whose parent is gone.
const HOOK: &str = "'sleep 100 & (setsid sleep 100 &); touch hooked; sleep 100'";

#[test]
fn a_signal_in_a_hook_ends_the_hook_and_the_roll_and_a_rerun_finishes_it() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL] {
        let lab = Lab::default();
        lab.sh("pvepipe k3s apply -var node_count=2").ok();
        lab.clear_events();
        let roll = "pvepipe k3s replace -var node_count=2 -auto-approve -health true \
            -var image_source=https://images.example.lan/next.qcow2";
        let job = lab.start(&format!("{roll} -before {HOOK}"));
        lab.await_file("hooked");
        let ending = lab.without_writes(|| {
            job.signal(signal);
            job.wait()
        });
        // After SIGKILL they can only be ended once it has exited.
        assert!(ending.signal == Some(signal) && (signal == Signal::KILL || !ending.was_outlived), "{signal:?}");
        lab.sh(roll).ok();
        let powers: Vec<_> = lab.events().iter().map(|event| event.power).collect();
        assert_eq!(powers, [Power::Stop, Power::Start, Power::Stop, Power::Start]);
    }
}

/// Signals each verb after every `stride`th request, with each signal in turn.
fn signal_every(stride: usize) {
    let restart = REPLACE_DB.replace("replace", "restart");
    let verbs = ["pvepipe vms apply db.json", REPLACE_DB, &restart, "pvepipe vms destroy -auto-approve db.json"];
    let (lab, mut count) = (Lab::default(), 0);
    lab.write("db.json", db(json!({})).to_string());
    for (number, command) in verbs.into_iter().chain(["pvepipe vms plan db.json"]).enumerate() {
        for nth in (1..500).step_by(stride) {
            let signal = SIGNALS[count % SIGNALS.len()];
            let ending = lab.signal_at(command, signal, |effect| Fault::at_request(nth, effect));
            assert!(!ending.was_outlived, "{command}, {signal:?} after request {nth}");
            if ending.signal.is_none() {
                ending.run.ok();
                assert!(nth > 1);
                break;
            }
            count += 1;
            assert_eq!(ending.signal, Some(signal));
            // The verb is finished, and then undone if the next try needs that.
            lab.sh(command).ok();
            [(0, verbs[3]), (3, verbs[0])]
                .iter()
                .filter(|(of, _)| *of == number)
                .for_each(|(_, undo)| drop(lab.sh(undo).ok()));
        }
    }
    println!("{count} signals, and nothing outlived one");
}

#[test]
fn a_signal_in_any_verb_leaves_no_process() {
    signal_every(29);
}

/// `make test-faults`.
#[test]
#[ignore = "takes minutes"]
fn a_signal_after_any_request_leaves_no_process() {
    signal_every(1);
}

#[test]
fn a_hook_may_clean_up_and_one_that_ignores_the_signal_is_killed() {
    let lab = lab_with(&db(json!({})));
    let hook = r#"'trap "touch tidied" TERM; (trap "" TERM; touch hooked; sleep 100) & wait'"#;
    let job = lab.start(&format!("{REPLACE_DB} -before {hook}"));
    lab.await_file("hooked");
    job.signal(Signal::TERM);
    assert!(!job.wait().was_outlived && lab.path("tidied").exists());
    assert_eq!(lab.vm("db").1.boots, 1);
}

#[test]
fn pve_roll_by_itself_ends_its_command_too() {
    let lab = lab_with(&db(json!({})));
    let job = lab.start(&format!("pve-roll restart --target db -- sh -c {HOOK} <db.json"));
    lab.await_file("hooked");
    job.signal(Signal::TERM);
    assert!(!job.wait().was_outlived);
}

#[test]
fn under_nohup_a_run_outlives_its_terminal() {
    let lab = lab_with(&db(json!({})));
    let at_the_shutdown = |effect| Fault::on("POST", "*/shutdown", effect);
    lab.signal_at(&format!("nohup {REPLACE_DB}"), Signal::HUP, at_the_shutdown).run.ok();
    assert_eq!(lab.vm("db").1.boots, 2);
}

#[test]
fn a_roll_that_was_interrupted_in_its_first_hook_is_called_off_when_the_edit_is_taken_back() {
    let (replace, edited) =
        ("pvepipe vms replace -auto-approve -health true db.json", json!({"cloud_init": {"user": "bob"}}));
    for (is_taken_back, boots) in [(true, 1), (false, 2)] {
        let lab = lab_with(&db(json!({})));
        lab.write("db.json", db(edited.clone()).to_string());
        let job = lab.start(&format!("{replace} -before {HOOK}"));
        lab.await_file("hooked");
        job.signal(Signal::INT);
        job.wait();
        let before = lab.snapshot().volumes;
        if is_taken_back {
            lab.write("db.json", db(json!({})).to_string());
        }
        let run = lab.sh(replace).ok();
        assert_eq!(
            (run.stderr.contains("is called off"), lab.snapshot().volumes == before),
            (is_taken_back, is_taken_back)
        );
        lab.apply(&db(json!({"tags": ["later"]}))).ok();
        assert_eq!((lab.vm("db").1.boots, lab.config("db")["tags"].contains("later")), (boots, true));
    }
}
