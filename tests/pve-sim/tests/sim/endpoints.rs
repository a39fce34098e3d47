//! An endpoint for each node, and nodes that drop out.

use crate::client::*;
use pve_sim::{Effect, Fault, GIB, Grant};
use serde_json::json;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::TcpStream;

#[test]
fn each_node_has_its_own_certificate_and_takes_any_ticket() {
    let sim = start();
    sim.add_user("ops@pve", "secret", vec![Grant::administrator()]);
    let login = Client::new(&sim).data("POST /access/ticket username=ops@pve password=secret");
    let cookie = format!("Cookie: PVEAuthCookie={}\r\n", login["ticket"].as_str().unwrap());
    let mut fingerprints = BTreeSet::new();
    for endpoint in sim.endpoints() {
        let mut connection = Connection::to_port(&sim, endpoint.port);
        let status = connection.send("GET /cluster/status", &cookie, b"").json();
        let local = status["data"].as_array().unwrap().iter().find(|row| row["local"] == 1).unwrap();
        assert_eq!(local["name"], endpoint.node);
        let certificate = &connection.0.get_ref().conn.peer_certificates().unwrap()[0];
        let digest = hex::encode_upper(ring::digest::digest(&ring::digest::SHA256, certificate));
        assert_eq!(endpoint.fingerprint.replace(':', ""), digest);
        fingerprints.insert(digest);
    }
    assert_eq!(fingerprints.len(), 4);
    let upid = Client::new(&sim).via("pve2").data("POST ~/qemu/9000/clone newid=100");
    assert_like("clone", upid.as_str().unwrap(), "UPID:pve1:");
}

#[test]
fn a_node_that_is_switched_off_loses_its_port_its_tasks_and_its_guests() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({}), true);
    let (first, second) = (Client::new(&sim), Client::new(&sim).via("pve2"));
    let mut open = Connection::open(&sim);
    assert_eq!(open.send("GET /version", &first.auth, b"").status, "200 OK");
    sim.inject(Fault::on("POST", "*/clone", Effect::HangTask));
    let upid = first.data("POST ~/qemu/9000/clone newid=101");
    sim.settle();

    sim.switch_off("pve1");
    assert_eq!(open.send("GET /version", &first.auth, b"").status, "");
    assert_eq!(TcpStream::connect(("127.0.0.1", sim.port())).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    second.expect("GET ~/qemu => 595 \n POST /nodes/pve2/qemu vmid=102 => task OK");
    sim.switch_off("pve3");
    second.expect("POST /nodes/pve2/qemu vmid=103 => 500 cluster not ready - no quorum?");

    sim.switch_on("pve1");
    assert_like("clone", &first.task_outcome(upid.as_str().unwrap()), "task unexpected status");
    let vms = sim.snapshot().vms;
    assert_eq!((vms[&100].running, &*vms[&101].config["lock"]), (false, "clone"));
}

#[test]
fn a_write_is_done_and_its_answer_goes_down_with_the_node() {
    let sim = start();
    sim.inject(Fault::on("POST", "*/qemu", Effect::SwitchOffAfter).via("pve2"));
    Client::new(&sim).expect("POST ~/qemu vmid=100 => task OK");
    Client::new(&sim).via("pve2").expect("POST /nodes/pve2/qemu vmid=101 name=web => dropped");
    sim.settle();
    assert_eq!(sim.snapshot().named("web").len(), 1);
    assert_eq!(sim.requests().last().map(|request| (&*request.node, request.status)), Some(("pve2", 0)));
    Client::new(&sim).expect("GET /nodes/pve2/qemu => 595");
}

#[test]
fn a_node_that_is_cut_off_serves_old_lists_and_refuses_writes() {
    let sim = start();
    let (alone, majority) = (Client::new(&sim), Client::new(&sim).via("pve2"));
    sim.set_cut_off("pve1", true);
    majority.expect("GET ~/qemu => 595 \n POST /nodes/pve2/qemu vmid=100 => task OK");
    alone.expect(
        r#"GET /cluster/nextid => 200 "100"
        GET /nodes/pve2/qemu => 595
        GET ~/qemu/9000/config => 200
        PUT ~/qemu/9000/config cores=1 => 500 …Permission denied
        POST ~/qemu vmid=101 => 500 cluster not ready - no quorum?"#,
    );
    sim.set_cut_off("pve1", false);
    alone.expect("GET /cluster/nextid => 200 \"101\" \n PUT ~/qemu/9000/config cores=1 => 200");
}

#[test]
fn running_vms_take_up_their_nodes_memory() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"memory": 4096}), true);
    sim.add_vm("pve1", 101, json!({"memory": 4096}), false);
    let nodes = Client::administrator(&sim).data("GET /cluster/resources type=node");
    assert_eq!((&nodes[0]["mem"], &nodes[1]["mem"]), (&json!(6 * GIB), &json!(2 * GIB)));
}
