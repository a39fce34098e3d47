//! `pve-check`.

use pve_sim::{Bridge, BridgeKind, Content, Grant, Storage, StorageKind};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{QFENCE, add_template, grants, imported, user_data, web, with};

#[test]
fn every_problem_is_reported_at_once_with_its_remedy_and_nothing_is_written() {
    let lab = Lab::with_cluster(|cluster| cluster.storages[0].content = vec!["backup".into(), "vztmpl".into()]);
    lab.add_vm(
        "pve2",
        300,
        json!({"name": "plain", "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "ipconfig0": "ip=10.1.0.5/24"}),
        true,
    );
    add_template(&lab, "pve1", 9100, json!({"ide2": null}));
    lab.set_long_offline("pve3");
    let cases = [
        (web(json!({"name": "a-good"})), vec!["blocked"]),
        (with(imported(user_data("x")), json!({"name": "b"})), vec!["storage_content", "storage_content"]),
        (
            web(json!({"name": "c", "template": 9999, "nics": [{"bridge": "vmbr9"}], "disks": [{"storage": "tank"}]})),
            vec!["no_such_template", "no_such_storage", "no_such_bridge"],
        ),
        (web(json!({"name": "d", "template": 300})), vec!["bad_template"]),
        (web(json!({"name": "e", "template": 9100, "cloud_init": {"user": "ops"}})), vec!["bad_template"]),
        (web(json!({"name": "f", "nics": [{"address": "10.1.0.5/24"}]})), vec!["address_taken"]),
        (web(json!({"name": "g", "node": "pve3"})), vec!["node_offline"]),
        (web(json!({"name": "h", "node": "pve7"})), vec!["no_such_node"]),
        (
            web(json!({"name": "i", "options": {"affinity": "0-3", "hostpci0": "0000:01:00", "startup": "order=1"}})),
            vec!["forbidden"; 3],
        ),
    ];
    let records = json!(cases.iter().map(|(record, _)| record).collect::<Vec<_>>());
    let run = lab.without_writes(|| lab.apply(&records).exits(1));
    assert_eq!(run.codes(), cases.into_iter().flat_map(|(_, codes)| codes).collect::<Vec<_>>());
    run.says("pvesm set local --content backup,vztmpl,import")
        .says("pvesm set local --content backup,vztmpl,iso")
        .says("belongs to VM 300 (plain)")
        .says("only root can set `affinity`")
        .says("mapping=NAME")
        .says("--privs Sys.Modify; pveum acl modify / ");
}

#[test]
fn records_that_clash_with_one_another_are_refused() {
    let addressed = |name, vlan: u16| web(json!({"name": name, "nics": [{"address": "10.1.0.5/24", "vlan": vlan}]}));
    let lab = Lab::default();
    lab.pipe(&json!([addressed("a", 1), addressed("b", 2)]), "pve-check").ok();
    lab.pipe(&json!([addressed("a", 1), addressed("b", 1)]), "pve-check").fails("address_taken");
    lab.pipe(&json!([addressed("a", 1), addressed("b", 1)]), "pve-check --allow address_taken").ok().says("warning");
    lab.pipe(&json!([addressed("a", 1), addressed("a", 2)]), "pve-check").fails("invalid_record");
}

#[test]
fn the_address_of_a_vm_that_was_seeded_by_iso_is_seen_too() {
    let lab = Lab::default();
    lab.sh("pvepipe k3s apply -var node_count=1").ok();
    lab.sh("pvepipe k3s plan -var node_count=1 -var stack=other").fails("address_taken");
}

#[test]
fn ovs_bridges_and_vnets_count_as_bridges() {
    let lab = Lab::with_cluster(|cluster| {
        cluster.nodes[0]
            .bridges
            .extend([Bridge::new("ovs", BridgeKind::Ovs), Bridge::new("lan1", BridgeKind::Vnet { zone: "z".into() })]);
    });
    lab.apply(&web(json!({"nics": [{"bridge": "ovs", "vlan": 5}, {"bridge": "lan1"}]}))).ok();
    assert!(
        lab.config("web1")["net0"].ends_with("bridge=ovs,tag=5") && lab.config("web1")["net1"].ends_with("bridge=lan1")
    );
}

#[test]
fn thin_space_and_overcommitted_memory_only_warn() {
    let lab = Lab::with_cluster(|cluster| {
        cluster.storages.push(Storage { capacity_gib: 10, ..Storage::new("small", StorageKind::LvmThin, &["images"]) });
        cluster.token_acl = Some(vec![Grant::administrator()]);
    });
    let hungry =
        |name, mib| web(json!({"name": name, "memory_mib": mib, "disks": [{"storage": "small", "size_gib": 8}]}));
    lab.pipe(&json!([hungry("a", 200_000), hungry("b", 200_000)]), "pve-check")
        .ok()
        .says("these records take 16.0 GiB")
        .says("of memory free");
    lab.pipe(&hungry("a", 300_000), "pve-check").fails("no_memory");
}

#[test]
fn only_the_privileges_that_the_writes_need_are_asked_for() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let auditor =
        format!("PROXMOX_VE_API_TOKEN='{}' pvepipe vms plan", lab.add_token(vec![Grant::new("/vms", &["VM.Audit"])]));
    lab.pipe(&web(json!({})), &auditor).ok();
    lab.pipe(&web(json!({"memory_mib": 4096})), &auditor).fails("forbidden").says("lacks VM.Config.Memory on /vms [");
}

#[test]
fn a_leftover_cloud_init_volume_is_found() {
    let lab = Lab::default();
    let volume = format!("local-lvm:vm-{}-cloudinit", lab.planned_vmid(&web(json!({}))));
    lab.set_content("pve1", &volume, Content::CloudInit);
    lab.pipe(&web(json!({})), "pve-check").fails("vmid_taken").says(&format!("pvesm free {volume}"));
}

#[test]
fn the_printed_role_is_enough_to_apply_replace_and_destroy() {
    for (flow, options, target) in [
        ("k3s", "", "k3s-dev-2"),
        ("qfence", QFENCE, "qfence-west"),
        ("template", "-var target_node=pve2 -var template_vm_id=9100 -var template_name=t", ""),
    ] {
        let lab = Lab::default();
        let commands = lab.sh(&format!("unset PROXMOX_VE_ENDPOINT; pvepipe {flow} role {options}")).ok().stdout;
        assert!(!commands.contains("Sys.Modify") && !commands.contains("Audit,Sys"));
        let replace = if target.is_empty() {
            "true".into()
        } else {
            format!("pvepipe {flow} replace -target {target} -health true -auto-approve {options}")
        };
        let token = lab.add_token(grants(&commands));
        lab.sh(&format!("export PROXMOX_VE_API_TOKEN='{token}'; pvepipe {flow} apply {options}; {replace}; pvepipe {flow} destroy -auto-approve {options}")).ok();
        assert!(lab.snapshot().vms.len() == 1 && lab.requests().iter().all(|request| request.status != 403));
    }
}

#[test]
fn a_likely_slip_that_would_still_work_gets_a_warning() {
    let lab = Lab::default();
    let checked = |address: &str| {
        lab.pipe(&web(json!({"nics": [{"address": address, "gateway": "10.0.1.1"}]})), "pve-check").ok().stderr
    };
    assert!(checked("10.0.0.5/24").contains("the gateway 10.0.1.1 is outside 10.0.0.0/24"));
    assert_eq!((checked("10.0.0.5/16"), checked("10.0.0.5/32")), (String::new(), String::new()));
    lab.apply(&web(json!({}))).ok();
    lab.pipe(&web(json!({"node": "pve9"})), "pve-check").ok().says("the cluster has no node pve9");
}

#[test]
fn a_slip_is_reported_once_without_a_guess_between_equals_and_an_empty_file_is_named() {
    let lab = Lab::default();
    let run = lab.apply(&json!([web(json!({"node": "pve"})), web(json!({"name": "web2", "node": "pve"}))]));
    assert!(!run.fails("no_such_node").says("error: as for web1").stderr.contains("did you mean"));
    lab.sh(": >none.json; pvepipe vms plan none.json").ok().says("none.json holds no records");
}

#[test]
fn every_target_that_matches_nothing_is_named() {
    let run = Lab::default().pipe(&web(json!({})), "pvepipe vms records -target x -target y").exits(1);
    run.says("the target x matches nothing").says("the target y matches nothing");
}
