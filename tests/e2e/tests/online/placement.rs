//! Lists of nodes, `spread` and HA, and the inventory of a fleet.

use std::collections::BTreeMap;

use pve_sim::{Grant, Version};
use pvepipe_e2e::{KEY, Lab};
use serde_json::{Value, json};

use crate::fixtures::{add_nfs, edited, grants, lab_after, vms, web, with_role_for};

const FLEET: &str = r#""$EXAMPLES/vms/fleet.yaml""#;

#[test]
fn the_example_fleet_comes_up_evenly_and_ansible_reads_it() {
    let lab = Lab::default();
    lab.sh(&format!("mkdir .ssh; echo '{KEY}' >.ssh/id_ed25519.pub")).ok();
    let nodes = |verb| -> Vec<_> {
        let records = lab.sh(&format!("pvepipe vms {verb} {FLEET}")).ok().records();
        records.iter().map(|record| record["status"]["node"].clone()).collect()
    };
    assert_eq!(nodes("plan"), nodes("apply"));

    let mut counts = BTreeMap::new();
    for vm in lab.snapshot().vms.into_values().filter(|vm| vm.running) {
        let group = vm.config["name"].trim_end_matches(char::is_numeric).to_owned();
        *counts.entry(group).or_insert(BTreeMap::new()).entry(vm.node).or_insert(0) += 1;
    }
    let on_each = |count| json!({"pve1": count, "pve2": count, "pve3": count});
    assert_eq!(json!(counts), json!({"db": on_each(1), "web": on_each(4), "worker": on_each(5)}));
    lab.sh(&format!("pvepipe vms status {FLEET}")).ok();

    let read = lab.sh(r#"LC_ALL=C.UTF-8 ansible-inventory -i "$(command -v pve-inventory)" --list"#).ok();
    let inventory: Value = serde_json::from_str(&read.stdout).unwrap();
    let sizes = ["stack_shop", "tag_web", "node_pve2"].map(|group| inventory[group]["hosts"].as_array().unwrap().len());
    assert_eq!((sizes, read.stderr.as_str()), ([30, 12, 10], ""));
    let host = &inventory["_meta"]["hostvars"]["db1"];
    assert_eq!([&host["ansible_host"], &host["ansible_user"]], ["10.0.0.11", "ops"]);
}

#[test]
fn a_vm_on_any_listed_node_is_where_it_should_be() {
    let lab = lab_after(&web(json!({})));
    vms(&lab, "status", &web(json!({"node": ["pve2", "pve1"]}))).ok();
    vms(&lab, "sync -auto-approve", &web(json!({"node": ["pve2", "pve3"]}))).ok();
    assert_eq!(lab.vm("web1").1.node, "pve2");
}

#[test]
fn a_slip_in_a_list_of_nodes_is_refused() {
    let lab = Lab::default();
    lab.without_writes(|| lab.apply(&web(json!({"node": ["pve1", "pev2"]}))).fails("no_such_node"));
}

fn pair_under_ha() -> Value {
    let one = |name| {
        web(json!({"name": name, "node": ["pve1", "pve2"], "spread": "web", "ha": true, "clone": {"storage": "nfs"}}))
    };
    json!([one("web1"), one("web2")])
}

#[test]
fn ha_takes_the_vms_on_both_versions_and_keeps_a_group_apart_on_9() {
    for version in [Version::V8, Version::V9] {
        let lab = Lab::with(|options| {
            options.version = version;
            add_nfs(&mut options.cluster);
        });
        vms(&lab, "apply", &pair_under_ha()).ok();
        lab.settle();
        assert!(["web1", "web2"].iter().all(|name| lab.vm(name).1.ha_request.as_deref() == Some("started")));
        if version == Version::V9 {
            let rules = lab.admin("GET", "/cluster/ha/rules", Value::Null).unwrap();
            assert_eq!(rules[0]["affinity"], "negative");
            assert!(rules[0]["resources"].as_str().unwrap().contains(&format!("vm:{}", lab.vm("web2").0)));
        }
        lab.without_writes(|| vms(&lab, "apply", &pair_under_ha()).ok());
        vms(&lab, "destroy -auto-approve", &pair_under_ha()).ok();
        assert_eq!(lab.admin("GET", "/cluster/ha/resources", Value::Null).unwrap(), json!([]));
    }
}

#[test]
fn a_shutdown_waits_until_ha_has_noticed_its_vm() {
    let lab = lab_after(&web(json!({"clone": {"storage": "nfs"}})));
    let record = web(json!({"ha": true, "clone": {"storage": "nfs"}}));
    let login = with_role_for(&lab, &record);
    let stopped = lab.pipe(&record, &format!("({login}; pve-vm ha | pve-vm stop --shutdown-timeout 1)")).ok();
    assert!(!stopped.stdout.contains("did not shut down"), "{}", stopped.stdout);
}

#[test]
fn a_vm_stays_where_ha_put_it_and_leaves_ha_by_sync() {
    let lab = lab_after(&pair_under_ha());
    lab.ha_relocate(lab.vm("web1").0, "pve3");
    lab.settle();
    lab.without_writes(|| vms(&lab, "sync -auto-approve", &pair_under_ha()).ok());
    let without = edited(pair_under_ha(), "/1/ha", json!(false));
    assert_eq!(vms(&lab, "status", &without).exits(2).note("ha")["verb"], "sync");
    vms(&lab, "sync -auto-approve", &without).ok();
    assert!(!lab.vm("web2").1.ha);
    vms(&lab, "status", &without).ok();
}

#[test]
fn no_rule_is_left_with_one_vm() {
    let rules = |lab: &Lab| lab.admin("GET", "/cluster/ha/rules", Value::Null).unwrap();
    let without = edited(pair_under_ha(), "/1/ha", json!(false));
    for verb in ["sync -auto-approve", "destroy -auto-approve -target web2"] {
        let lab = lab_after(&pair_under_ha());
        vms(&lab, verb, &without).ok();
        assert_eq!(rules(&lab), json!([]), "{verb}");
    }

    let lab = lab_after(&pair_under_ha());
    lab.admin("DELETE", &format!("/cluster/ha/resources/vm:{}", lab.vm("web2").0), Value::Null).unwrap();
    assert_eq!(vms(&lab, "status", &without).exits(2).note("ha rule")["verb"], "apply");
    vms(&lab, "apply", &without).ok();
    assert_eq!(rules(&lab), json!([]));
}

#[test]
fn ha_is_refused_for_a_local_disk_and_its_privilege_goes_only_to_those_who_use_it() {
    let lab = Lab::default();
    lab.without_writes(|| vms(&lab, "apply", &web(json!({"ha": true}))).fails("not_shared"));
    let role = |record| lab.pipe(&record, "pvepipe vms role").ok().stdout;
    assert!(role(web(json!({"ha": true}))).contains("Sys.Console") && !role(web(json!({}))).contains("Sys.Console"));
    let reaches_the_nodes =
        |grant: &Grant| grant.propagate && grant.privileges.iter().any(|name| name == "Sys.Console");
    assert!(!grants(&role(web(json!({"ha": true})))).iter().any(reaches_the_nodes));
}

#[test]
fn leaving_ha_shows_the_rules_of_the_vm_and_touches_no_other() {
    let other = edited(edited(pair_under_ha(), "/0/stack", json!("other")), "/1/stack", json!("other"));
    let lab = lab_after(&other);
    lab.admin("DELETE", &format!("/cluster/ha/resources/vm:{}", lab.vm("web2").0), Value::Null).unwrap();
    let rules = || lab.admin("GET", "/cluster/ha/rules", Value::Null).unwrap();
    let before = rules();
    let pair = edited(edited(pair_under_ha(), "/0/name", json!("a")), "/1/name", json!("b"));
    vms(&lab, "apply", &pair).ok();
    vms(&lab, "sync -auto-approve", &edited(pair, "/1/ha", json!(false))).ok().says("loses this VM");
    assert_eq!((rules().as_array().unwrap().len(), &rules()[0]["rule"]), (1, &before[0]["rule"]));
}

#[test]
fn status_sees_a_resource_or_a_rule_that_is_switched_off() {
    let lab = lab_after(&pair_under_ha());
    let rule = lab.admin("GET", "/cluster/ha/rules", Value::Null).unwrap()[0]["rule"].as_str().unwrap().to_owned();
    lab.admin("PUT", &format!("/cluster/ha/rules/{rule}"), json!({"type": "resource-affinity", "disable": 1})).unwrap();
    lab.admin("PUT", &format!("/cluster/ha/resources/vm:{}", lab.vm("web1").0), json!({"state": "ignored"})).unwrap();
    let run = vms(&lab, "status", &pair_under_ha()).exits(2);
    assert_eq!([&run.note("ha")["verb"], &run.note("ha rule")["verb"]], ["edit", "edit"]);
}

#[test]
fn a_vm_under_ha_gets_no_local_disk_later() {
    let record = web(json!({"ha": true, "clone": {"storage": "nfs"}}));
    let lab = lab_after(&record);
    let added =
        edited(record.clone(), "/disks", json!([{"interface": "virtio1", "storage": "local-lvm", "size_gib": 1}]));
    let moved = edited(record, "/clone/storage", json!("local-lvm"));
    lab.without_writes(|| {
        vms(&lab, "apply", &added).fails("not_shared");
        vms(&lab, "sync -auto-approve", &moved).exits(1).says("[not_shared]");
    });
}

/// HA cannot start a VM on a node that lacks its ISO.
#[test]
fn a_vm_under_ha_gets_no_local_iso_unasked() {
    let cloud_init = json!({"user": "admin", "seed": {"storage": "local"}});
    let record = web(json!({"ha": true, "clone": {"storage": "nfs"}, "cloud_init": cloud_init}));
    let renamed = edited(edited(record.clone(), "/name", json!("shop1")), "/renamed_from", json!("web1"));
    let lab = lab_after(&record);
    lab.without_writes(|| vms(&lab, "sync -auto-approve", &renamed).exits(1).says("[not_shared]"));
    let tie = "keeps shop1 from migrating";
    vms(&lab, "sync -auto-approve -allow not_shared", &renamed).ok().says(tie);
    vms(&lab, "status", &renamed).ok().says(tie);

    let lab = lab_after(&record);
    let run = vms(&lab, "sync -auto-approve", &edited(renamed, "/cloud_init/seed/storage", json!("nfs"))).ok();
    assert!(!run.stderr.contains(tie) && lab.config("shop1").values().any(|value| value.starts_with("nfs:iso/")));
}

#[test]
fn status_says_how_to_get_a_vm_back_that_ha_has_given_up_on() {
    let record = web(json!({"node": "pve2", "template": 9000}));
    let lab = lab_after(&record);
    let vmid = lab.vm("web1").0;
    lab.set_ha(vmid, true);
    lab.set_offline("pve2", true);
    lab.ha_relocate(vmid, "pve3");
    lab.settle();
    lab.set_offline("pve2", false);
    let run = vms(&lab, "status", &record).exits(2).says(&format!("ha-manager set vm:{vmid} --state disabled"));
    assert!(run.note("ha")["verb"] == "edit" && !run.stderr.contains("somebody stopped it"), "{}", run.stderr);
}
