//! `-wait` learns a DHCP guest's address from its agent.

use pve_sim::{Effect, Fault, Grant, Version};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::web;

const MAC: &str = "BC:24:11:0A:00:01";

fn lab(version: Version, privilege: &str) -> Lab {
    let lab = Lab::with(|options| {
        let mut acl: Vec<Grant> = options.cluster.least_privileges();
        acl[0].privileges.push(privilege.into());
        (options.version, options.cluster.token_acl) = (version, Some(acl));
    });
    lab.program("ssh", "#!/bin/sh\necho \"$*\" >>dialled; echo 'pvepipe-state: done'");
    lab
}

fn guest(nic: Value) -> Value {
    web(json!({"vmid": 300, "options": {"agent": 1}, "nics": [crate::fixtures::with(nic, json!({"mac": MAC}))]}))
}

/// What an agent reports when the VM's own card has these addresses.
fn interfaces(own: &[&str]) -> Value {
    let addresses = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| json!({"ip-address": text, "prefix": 24})));
    json!([
        {"name": "lo", "hardware-address": "00:00:00:00:00:00", "ip-addresses": addresses(&["127.0.0.1"])},
        {"name": "veth1", "hardware-address": "02:42:00:00:00:02"},
        {"name": "tun0", "ip-addresses": addresses(&["10.8.0.2"])},
        {"name": "docker0", "hardware-address": "02:42:00:00:00:01", "ip-addresses": addresses(&["172.17.0.1"])},
        {"name": "eth0", "hardware-address": MAC.to_lowercase(), "ip-addresses": addresses(own)},
    ])
}

#[test]
fn the_card_is_matched_by_mac_and_the_records_family_is_waited_for() {
    for (version, privilege, nic, first, address) in [
        (Version::V8, "VM.Monitor", json!({"address": "dhcp"}), "fd00::7", "10.0.0.7"),
        (Version::V9, "VM.GuestAgent.Audit", json!({"address6": "auto"}), "10.0.0.7", "fd00::7"),
    ] {
        let lab = lab(version, privilege);
        let early = ["fe80::1%12", "fe80::1", "169.254.0.9", first];
        for (nth, own) in [(2, early.to_vec()), (3, [&early[..], &[address]].concat())] {
            let report = Effect::before(move |sim, _| sim.set_agent(300, Some(interfaces(&own))));
            lab.inject(Fault::on("GET", "*/agent/*", report).nth(nth));
        }
        let run = lab.pipe(&guest(nic.clone()), "pvepipe vms apply -wait").ok().says(&format!("300   {address}"));
        assert_eq!(run.records()[0]["status"]["address"], address);
        assert!(lab.read("dialled").ends_with(&format!("-- {address} sh\n")));

        lab.clear_requests();
        lab.pipe(&guest(nic), "tee web1.json | pvepipe vms plan -wait; pvepipe vms apply web1.json").ok();
        assert!(lab.requests().iter().all(|request| !request.path.contains("/agent/")));
    }
}

#[test]
fn an_agent_that_is_silent_forbidden_or_absent_gives_an_error_and_no_login() {
    let (allowed, forbidden) = (lab(Version::V9, "VM.GuestAgent.Audit"), lab(Version::V9, "VM.Monitor"));
    let wait = "pvepipe vms apply | pve-wait --timeout 2";
    let dhcp = json!({"address": "dhcp"});
    allowed.pipe(&guest(dhcp.clone()), wait).fails("timeout").says("QEMU guest agent is not running");
    forbidden.pipe(&guest(dhcp.clone()), wait).fails("forbidden").says("VM.GuestAgent.Audit");
    allowed.pipe(&web(json!({"name": "web2", "nics": [dhcp.clone()]})), wait).fails("invalid_record").says("agent");
    let without_token = "pvepipe vms apply | env -u PROXMOX_VE_API_TOKEN pve-wait";
    allowed.pipe(&guest(dhcp.clone()), without_token).fails("invalid_record").says("no credentials");
    allowed.set_agent(300, Some(json!({"error": {"class": "CommandNotFound", "desc": "has been disabled"}})));
    allowed.pipe(&guest(dhcp), wait).fails("refused").says("has been disabled");
    assert_eq!(allowed.read("dialled") + &forbidden.read("dialled"), "");
}

#[test]
fn a_node_is_asked_about_one_agent_at_a_time() {
    let lab = lab(Version::V9, "VM.GuestAgent.Audit");
    let records =
        Vec::from_iter((0..4).map(|index| web(json!({"name": format!("w{index}"), "options": {"agent": 1}}))));
    lab.pipe(&json!(records), "pvepipe vms apply | pve-wait --timeout 1").fails("timeout");
    let asked = Vec::from_iter(lab.requests().into_iter().filter(|request| request.path.contains("/agent/")));
    assert!(asked.len() > 4 && asked.windows(2).all(|two| two[0].start_ms + two[0].duration_ms <= two[1].start_ms));
}
