//! A cluster that is not well: a clear error in bounded time, and never "absent, so create".

use pve_sim::{Effect, Fault, Grant};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{imported, signalled, user_data, web, with};

const IMPATIENT: &str = "export PVEPIPE_RETRY_TIMEOUT=1 PVEPIPE_LOCK_TIMEOUT=0.3 PVEPIPE_TASK_TIMEOUT=30";

#[test]
fn an_offline_node_blocks_only_what_could_be_on_it() {
    for is_nameless in [false, true] {
        let lab = Lab::default();
        lab.apply(&json!([web(json!({})), web(json!({"name": "far", "node": "pve3", "stack": "far", "vmid": 300}))]))
            .ok();
        if is_nameless {
            lab.set_long_offline("pve3")
        } else {
            lab.set_offline("pve3", true)
        }
        let apply = format!("{IMPATIENT}; pvepipe vms apply");
        lab.pipe(&json!([web(json!({"tags": ["x"]})), web(json!({"name": "web2"}))]), &apply).ok();
        let recreated = web(json!({"name": "far", "stack": "far"}));
        lab.without_writes(|| {
            lab.pipe(&recreated, &apply)
                .fails("node_offline")
                .says("node pve3 is offline, and its VM 300 could be far");
            lab.pipe(&recreated, &format!("{IMPATIENT}; pve-vm destroy")).fails("node_offline");
            lab.pipe(&web(json!({"name": "web3", "node": "pve3"})), &apply).fails("node_offline");
        });
    }
}

#[test]
fn without_quorum_reads_work_and_writes_say_why_they_do_not() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    lab.set_quorum(false);
    lab.apply(&web(json!({}))).ok();
    for record in [web(json!({"name": "web2"})), web(json!({"cores": 8}))] {
        lab.apply(&record).fails("no_quorum");
    }
    let auditor = format!("PROXMOX_VE_API_TOKEN='{}' pve-check", lab.add_token(vec![Grant::administrator()]));
    lab.pipe(&web(json!({"cores": 8})), &auditor).fails("no_quorum");
}

#[test]
fn a_full_storage_is_named_before_and_during_the_work() {
    let lab = Lab::default();
    lab.set_full("pve1", "local-lvm", true);
    lab.without_writes(|| lab.apply(&web(json!({}))).fails("no_space").says("local-lvm"));
    lab.pipe(&web(json!({})), "pve-clone").fails("no_space");
    lab.set_full("pve1", "local", true);
    lab.pipe(&imported(json!({})), "pve-image").fails("no_space");
}

#[test]
fn a_backup_does_not_hold_up_a_read_and_is_waited_for_by_a_write() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let vmid = lab.vm("web1").0;
    lab.set_lock(vmid, Some("backup"));
    lab.without_writes(|| {
        lab.apply(&web(json!({}))).ok();
        for verb in ["apply", "destroy -auto-approve"] {
            lab.pipe(&web(json!({"cores": 8})), &format!("{IMPATIENT}; pvepipe vms {verb}"))
                .fails("locked")
                .says(&format!("qm unlock {vmid}"));
        }
    });
    lab.inject(Fault::on("GET", "*/pending", Effect::after(move |sim, _| sim.set_lock(vmid, None))).nth(3));
    lab.pipe(&web(json!({"cores": 8})), "pve-vm ensure").ok();
    assert_eq!(lab.config("web1")["cores"], "8");
}

#[test]
fn a_task_that_never_ends_is_named_when_the_time_is_up() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/clone", Effect::HangTask));
    lab.pipe(&web(json!({})), "PVEPIPE_TASK_TIMEOUT=0.3 pve-clone").fails("timeout").says(":qmclone:9000:");
}

#[test]
fn ctrl_c_ends_the_flow_and_names_the_tasks_that_go_on() {
    let lab = Lab::default();
    lab.write("web.json", web(json!({})).to_string());
    lab.inject(Fault::on("POST", "*/clone", Effect::HangTask));
    let (run, _) = signalled(&lab, "exec pvepipe vms apply web.json", "INT", |interrupt| {
        Fault::on("GET", "*/status", interrupt).nth(5)
    });
    assert_ne!(run.says("interrupted; Proxmox carries on with the task UPID:pve1:").status, Some(0));
}

#[test]
fn an_endpoint_that_nobody_answers_is_given_up_on() {
    let lab = Lab::default();
    lab.proxy_down_for(std::time::Duration::from_secs(600));
    lab.pipe(&web(json!({})), &format!("{IMPATIENT}; pve-clone")).fails("unreachable");
}

#[test]
fn a_task_whose_worker_did_not_start_is_asked_for_again() {
    let lab = Lab::default();
    let refusal = || Effect::refuse(500, "got no worker upid - start worker failed");
    for (method, path) in [("POST", "*/clone"), ("PUT", "*/resize"), ("POST", "*/config"), ("POST", "*/start")] {
        lab.inject(Fault::on(method, path, refusal()));
    }
    lab.inject(Fault::on("POST", "*/upload", refusal()).times(2));
    lab.apply(&with(web(user_data("nginx")), json!({"disks": [{"size_gib": 20}]}))).ok();
    assert_eq!(lab.take_writes().iter().filter(|request| request.status == 500).count(), 6);
    assert!(lab.vm("web1").1.running);
}
