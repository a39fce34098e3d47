//! HA resources, groups and rules, and what the manager does about them.

use crate::client::*;
use pve_sim::{Options, Sim, Version, Vm};
use serde_json::json;

/// With managed VMs from 100 on, running on these nodes.
fn with_managed_vms(version: Version, nodes: &[&str]) -> Sim {
    let sim = Sim::start(options(version));
    for (vmid, node) in (100..).zip(nodes) {
        sim.add_vm(node, vmid, json!({"scsi0": format!("local-lvm:vm-{vmid}-disk-0,size=1G")}), true);
        sim.set_ha(vmid, true);
    }
    sim
}

fn settled(sim: &Sim, vmid: u32) -> Vm {
    sim.settle();
    sim.snapshot().vms[&vmid].clone()
}

#[test]
fn a_new_resource_starts_its_vm_and_takes_over_its_power() {
    for version in VERSIONS {
        let sim = Sim::start(options(version));
        sim.add_vm("pve1", 100, json!({}), false);
        Client::new(&sim).expect("POST /cluster/ha/resources sid=vm:100 => 403 …(/, Sys.Console)");
        let client = Client::administrator(&sim);
        client.expect(
            r#"POST /cluster/ha/resources sid=vm:999 => 500 resource 'vm:999' does not exist in cluster
            POST /cluster/ha/resources sid=vm:100 max_restart=2 => 200
            POST /cluster/ha/resources sid=vm:100 => 500 create resource failed: resource ID 'vm:100' already defined
            GET /cluster/ha/resources => 200 [{"max_restart":2,"sid":"vm:100""#,
        );
        assert!(settled(&sim, 100).running);
        client.expect(
            r#"GET /cluster/resources type=vm => 200 …"hastate":"started"
            GET ~/qemu/100/status/current => 200 …"ha":{"managed":1,"state":"started"}
            POST ~/qemu/100/status/shutdown => task OK…Requesting HA stop"#,
        );
        let vm = settled(&sim, 100);
        assert_eq!((vm.running, vm.ha_request.as_deref()), (false, Some("stopped")));
        client.expect(
            r#"PUT /cluster/ha/resources/vm:100 state=ignored => 200
            GET ~/qemu/100/status/current => 200 …"ha":{"managed":0}
            DELETE ~/qemu/100 => 500 …used in HA resources
            DELETE /cluster/ha/resources/vm:100 => 200
            DELETE /cluster/ha/resources/vm:100 => 500 …not HA managed
            GET /cluster/ha/resources/vm:100 => 500 no such resource 'vm:100'"#,
        );
    }
}

#[test]
fn a_recovered_vm_without_its_disks_is_in_error_until_it_is_disabled() {
    let sim = with_managed_vms(Version::V9, &["pve2"]);
    sim.ha_relocate(100, "pve3");
    let vm = settled(&sim, 100);
    assert_eq!((&*vm.node, vm.running, vm.boots), ("pve3", true, 2));
    sim.switch_off("pve3");
    sim.ha_relocate(100, "pve1");
    assert_eq!(settled(&sim, 100).ha_state.as_deref(), Some("error"));
    Client::administrator(&sim).expect(
        "POST ~/qemu/100/status/start => task command 'ha-manager set…in error state
        PUT /cluster/ha/resources/vm:100 state=stopped => 500 …must be disabled and fixed first
        PUT /cluster/ha/resources/vm:100 state=disabled => 200",
    );
    assert_eq!(settled(&sim, 100).ha_state.as_deref(), Some("stopped"));
}

#[test]
fn a_managed_migration_takes_local_disks_and_drops_the_target_storage() {
    let sim = with_managed_vms(Version::V9, &["pve1"]);
    Client::new(&sim).expect("POST ~/qemu/100/migrate target=pve2 online=1 targetstorage=nfs => task OK…Requesting HA");
    let vm = settled(&sim, 100);
    assert_eq!((&*vm.node, vm.boots), ("pve2", 1));
    assert_eq!(volumes_of(&sim, 100), ["local-lvm:vm-100-disk-0"]);
}

#[test]
fn on_8_a_group_draws_its_vm_back() {
    let sim = with_managed_vms(Version::V8, &["pve1"]);
    let client = Client::administrator(&sim);
    client.expect(
        "GET /cluster/ha/rules => 501
        PUT /cluster/ha/resources/vm:100 group=east => 500 HA group 'east' does not exist
        POST /cluster/ha/groups group=east nodes=pve2:2,pve3:1 restricted=1 => 200
        PUT /cluster/ha/resources/vm:100 group=east => 200
        DELETE /cluster/ha/groups/east => 500 …ha group is used by service 'vm:100'",
    );
    assert_eq!(settled(&sim, 100).node, "pve2");
    let leave = "POST /nodes/pve2/qemu/100/migrate target=pve3 online=1 => task OK";
    client.expect(leave);
    assert_eq!(settled(&sim, 100).node, "pve2");
    client.expect(&format!("PUT /cluster/ha/groups/east nofailback=1 => 200 \n {leave}"));
    assert_eq!(settled(&sim, 100).node, "pve3");
}

#[test]
fn a_negative_rule_parts_its_vms_and_blocks_their_migration() {
    let sim = with_managed_vms(Version::V9, &["pve1", "pve1"]);
    let client = Client::administrator(&sim);
    client.expect(
        "GET /cluster/ha/groups => 500 …ha groups have been migrated to rules
        POST /cluster/ha/rules rule=apart type=resource-affinity affinity=negative resources=vm:100,vm:101 => 200",
    );
    let node = settled(&sim, 100).node;
    assert_ne!(node, "pve1");
    client.expect(&format!(
        r#"GET ~/qemu/101/migrate => 200 …"{node}":{{"blocking-ha-resources":[{{"sid":"vm:100"
        POST ~/qemu/101/migrate target={node} online=1 => task command 'ha-manager migrate…in negative affinity
        DELETE /cluster/ha/resources/vm:100 => 200
        GET /cluster/ha/rules/apart => 200 …"resources":"vm:101"…less than two resources
        DELETE /cluster/ha/resources/vm:101 => 200
        GET /cluster/ha/rules => 200 []"#
    ));
}

#[test]
fn an_invalid_rule_is_a_500_with_its_cause_only_in_the_body() {
    let sim = with_managed_vms(Version::V9, &["pve1"; 5]);
    let client = Client::administrator(&sim);
    client.expect(
        "POST /cluster/ha/rules rule=home type=node-affinity nodes=pve1:2,pve2 resources=vm:999 => 500 …unmanaged resource(s) vm:999
        POST /cluster/ha/rules rule=home type=node-affinity nodes=pve9 resources=vm:100 => 500 …non-existent node(s) pve9
        POST /cluster/ha/rules rule=home type=node-affinity nodes=pve1:2,pve2 resources=vm:100 => 200
        POST /cluster/ha/rules rule=pair type=resource-affinity affinity=positive resources=vm:103,vm:104 => 200",
    );
    let negative = "type=resource-affinity affinity=negative resources";
    let cases = [
        (format!("{negative}=vm:101"), "less than two resources"),
        (format!("{negative}=vm:100,vm:101,vm:102,vm:103,vm:104"), "more resources than available nodes"),
        (format!("{negative}=vm:100,vm:101"), "multiple priorities"),
        (format!("{negative}=vm:103,vm:104"), "with a positive resource affinity rule"),
        ("type=node-affinity nodes=pve3 resources=vm:100".into(), "already used in another node affinity rule"),
    ];
    for (rule, cause) in cases {
        let reply = client.send(&format!("POST /cluster/ha/rules rule=bad {rule}"));
        assert_eq!(reply.status, "500 create ha rule failed: 400 Rule 'bad' is invalid.");
        assert_like(&rule, reply.json()["message"].as_str().unwrap(), &format!("…{cause}"));
    }
}

#[test]
fn no_negative_rule_is_valid_until_the_manager_has_first_run() {
    let sim = Sim::start(Options { time_scale: 5.0, ..options(Version::V9) });
    sim.add_vm("pve1", 100, json!({}), true);
    sim.add_vm("pve2", 101, json!({}), true);
    Client::administrator(&sim).expect(
        "POST /cluster/ha/resources sid=vm:100 => 200
        POST /cluster/ha/resources sid=vm:101 => 200
        POST /cluster/ha/rules rule=apart type=resource-affinity affinity=negative resources=vm:100,vm:101 => 500 …is invalid",
    );
}
