//! Injected faults, and a sick cluster.

use crate::client::*;
use pve_sim::{Effect, Fault, Sim, Version};
use serde_json::json;
use std::time::Duration;

#[test]
fn each_effect_on_a_clone() {
    let page = Effect::Raw { status: 302, headers: vec![("location".into(), "/login".into())], body: b"<html>".into() };
    let cases = [
        (Effect::refuse(595, "Connection refused"), "595 Connection refused", None),
        (Effect::DropBefore, "dropped", None),
        (page, "302 Found", None),
        (Effect::fail_task("disk on fire"), "task clone failed: disk on fire", None),
        (Effect::DropAfter, "dropped", Some("")),
        (Effect::time_out_after(), "596 Connection timed out", Some("")),
        (Effect::WarnTask("odd".into()), "task WARNINGS: 1…WARN: odd", Some("")),
        (Effect::KillTask, "task unexpected status", Some("clone")),
    ];
    for (effect, outcome, lock) in cases {
        let sim = start();
        let (before, fault) = (sim.snapshot(), sim.inject(Fault::on("POST", "/nodes/*/clone", effect)));
        Client::new(&sim).expect(&format!("POST ~/qemu/9000/clone newid=100 => {outcome}"));
        sim.settle();
        let after = sim.snapshot();
        assert_eq!(after.vms.get(&100).map(|vm| vm.config.get("lock").map_or("", |lock| lock)), lock, "{outcome}");
        assert_eq!((after == before, fault.fired()), (lock.is_none(), 1), "{outcome}");
    }
}

#[test]
fn failed_tasks_clean_up() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"scsi0": "local-lvm:vm-100-disk-0,size=1G"}), false);
    let before = sim.snapshot();
    sim.inject(Fault::on("*", "*", Effect::fail_task("boom")).always());
    Client::new(&sim).expect(
        "POST ~/qemu vmid=101 scsi0=local-lvm:1 => task unable to create VM 101 - boom
        POST ~/qemu/100/config scsi1=local-lvm:1 => task boom
        PUT ~/qemu/100/resize disk=scsi0 size=2G => task boom
        POST ~/qemu/100/migrate target=pve2 => task migration aborted…boom
        POST ~/qemu/100/status/start => task boom
        DELETE ~/qemu/100 => task boom
        GET ~/tasks errors=1 vmid=100 limit=1 => 200 …qmdestroy
        GET /cluster/tasks => 200 …qmdestroy…qmcreate",
    );
    assert_eq!(sim.snapshot(), before);
}

#[test]
fn faults_strike_the_requests_that_they_name() {
    let sim = start();
    sim.inject(Fault::on("GET", "*/config", Effect::refuse(503, "Busy")).with_param("current", "*").nth(2).times(2));
    sim.inject(Fault::at_request(7, Effect::DropBefore));
    for query in ["current=1", "", "current=1", "", "current=1", "current=1", ""] {
        Client::new(&sim).send(&format!("GET ~/qemu/9000/config {query}"));
    }
    assert_eq!(
        sim.requests().iter().map(|request| request.status).collect::<Vec<_>>(),
        [200, 200, 503, 200, 503, 200, 0]
    );
}

#[test]
fn a_callback_plays_a_stranger() {
    let sim = start();
    let edit = Effect::before(|sim, request| {
        sim.admin("PUT", &request.path, json!({"cores": 7})).unwrap();
        sim.settle();
    });
    sim.inject(Fault::on("PUT", "*/config", edit));
    let digest = Client::new(&sim).data("GET ~/qemu/9000/config")["digest"].take();
    Client::new(&sim).expect(&format!(
        "PUT ~/qemu/9000/config cores=1 digest={} => 500 checksum mismatch",
        digest.as_str().unwrap()
    ));
    assert_eq!((&*sim.snapshot().vms[&9000].config["cores"], sim.requests().len()), ("7", 2));
}

#[test]
fn a_sick_cluster() {
    let sim = Sim::start(pve_sim::Options { time_scale: 0.2, ..options(Version::V9) });
    let client = Client::new(&sim);
    sim.add_vm("pve2", 100, json!({"name": "web", "tags": "t"}), true);
    sim.set_offline("pve2", true);
    client.expect(
        r#"GET /nodes/pve2/qemu/100/config => 595
        GET /cluster/resources => 200 …"status":"running","name":"web"…"node":"pve2","level":"","status":"offline""#,
    );
    sim.set_long_offline("pve2");
    client.expect(r#"GET /cluster/resources => 200 …"vmid":100,"node":"pve2","status":"unknown","tags":"t"}"#);
    sim.set_full("pve1", "Storage", true);
    client.expect("GET ~/storage/Storage/status => 200 …\"avail\":0 \n POST ~/qemu vmid=101 scsi0=Storage:1 => task …out of space");
    sim.set_quorum(false);
    client.expect("POST ~/qemu vmid=101 => 500 cluster not ready - no quorum? \n PUT ~/qemu/9000/config cores=1 => 500 …Permission denied");
    sim.set_lock(9000, Some("backup"));
    client.expect("PUT ~/qemu/9000/config cores=1 => 500 VM is locked (backup) \n DELETE ~/qemu/9000 => task VM is locked (backup)");
    sim.proxy_down_for(Duration::from_secs(3600));
    client.expect("GET /version => dropped");
    sim.proxy_down_for(Duration::ZERO);
    client.expect("GET /version => 200");
}
