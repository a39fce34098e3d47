//! On a slow link, a flow's stages connect while they wait for their input.

use std::time::Duration;

use pve_sim::{Effect, Fault, Request};
use pvepipe_e2e::{Lab, Run};
use serde_json::json;

use crate::fixtures::web;

const GREETING: &str = "/access/ticket";

/// The stage gets its record once the file `go` exists.
const WAITING_STAGE: &str = "(for _ in $(seq 600); do [[ -e go ]] || sleep 0.1; done; cat web.json) |
    env -u PVEPIPE_WARM_CONNECTIONS PVEPIPE_RUN=1 pve-clone";

fn slow_lab() -> Lab {
    let lab = Lab::with(|options| options.rtt = Duration::from_millis(30));
    lab.write("web.json", web(json!({})).to_string());
    lab
}

#[test]
fn the_work_goes_through_connections_that_were_opened_before_it_came() {
    let lab = slow_lab();
    let stage = lab.spawn(WAITING_STAGE);
    lab.await_calls(GREETING, 8);
    lab.write("go", "");
    assert!(stage.wait_with_output().unwrap().status.success());
    let calls = lab.requests();
    let (greetings, rest) = calls.split_at(calls.iter().position(|request| request.path != GREETING).unwrap());
    let was_open = |call: &Request| greetings.iter().any(|greeting| greeting.connection == call.connection);
    assert!(rest.iter().any(was_open));
}

#[test]
fn a_greeting_that_fails_is_not_repeated_and_ends_nothing() {
    for effect in [Effect::DropBefore, Effect::refuse(401, "authentication failure")] {
        let lab = slow_lab();
        lab.inject(Fault::on("GET", GREETING, effect).always());
        let stage = lab.spawn(WAITING_STAGE);
        lab.await_calls(GREETING, 1);
        lab.write("go", "");
        assert!(stage.wait_with_output().unwrap().status.success());
        assert_eq!(lab.requests().iter().filter(|request| request.path == GREETING).count(), 1);
    }
}

#[test]
fn a_whole_flow_works_with_them_and_none_is_opened_when_the_user_says_so() {
    for (count, greets) in [("''", true), ("0", false)] {
        let lab = slow_lab();
        lab.sh(&format!("PVEPIPE_WARM_CONNECTIONS={count} pvepipe vms apply web.json")).ok();
        assert!(lab.vm("web1").1.running);
        assert_eq!(lab.requests().iter().any(|request| request.path == GREETING), greets);
    }
    slow_lab().sh("PVEPIPE_WARM_CONNECTIONS=many pve-clone <web.json").exits(2).says("a whole number from 0 to 8");
}

#[test]
fn no_greeting_counts_as_a_failed_login() {
    let lab = slow_lab();
    let wrong_token = WAITING_STAGE.replace("PVEPIPE_RUN=1", "PVEPIPE_RUN=1 PROXMOX_VE_API_TOKEN='a@pve!b=wrong'");
    let stage = lab.spawn(&wrong_token);
    lab.await_calls(GREETING, 8);
    assert!(lab.requests().iter().all(|request| request.status == 200));
    lab.write("go", "");
    Run::from(stage.wait_with_output().unwrap()).fails("unauthorized");
}
