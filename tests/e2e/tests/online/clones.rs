//! `pve-clone`.

use pve_sim::{Effect, Fault, Grant, Storage, StorageKind, TagAccess, TagPolicy};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{add_nfs, add_template, kill_after, user_data, web, with};

fn calls(lab: &Lab) -> Vec<String> {
    let writes = lab.take_writes().into_iter().filter(|write| write.method == "POST");
    writes.map(|write| write.path.rsplit('/').next().unwrap().into()).collect()
}

#[test]
fn a_template_is_found_by_name_and_a_clone_is_full_unless_linked() {
    let lab = Lab::default();
    add_template(&lab, "pve2", 9100, json!({"name": "zfs", "scsi0": "Storage:base-9100-disk-0,size=3G"}));
    let base = json!({"node": "pve2", "template": "zfs"});
    let records = [
        json!({"name": "full"}),
        json!({"name": "linked", "clone": {"linked": true}}),
        json!({"name": "moved", "clone": {"storage": "local-lvm"}}),
    ];
    lab.pipe(&json!(records.map(|more| with(base.clone(), more))), "pve-clone").ok();
    for (name, volume) in
        [("full", "Storage:vm-"), ("linked", "Storage:base-9100-disk-0/vm-"), ("moved", "local-lvm:vm-")]
    {
        assert!(lab.config(name)["scsi0"].starts_with(volume), "{name}");
    }
}

#[test]
fn another_node_is_reached_directly_on_shared_storage_and_else_by_migration() {
    let lab = Lab::with_cluster(add_nfs);
    add_template(&lab, "pve1", 9100, json!({"scsi0": "nfs:9100/base-9100-disk-0.qcow2,size=3G", "ide2": null}));
    lab.pipe(&web(json!({"name": "direct", "node": "pve2", "template": 9100})), "pve-clone").ok();
    assert_eq!(calls(&lab), ["clone"]);
    lab.pipe(&web(json!({"node": "pve2"})), "pve-clone").ok();
    assert_eq!(calls(&lab), ["clone", "migrate"]);
    assert_eq!([lab.vm("direct").1.node, lab.vm("web1").1.node], ["pve2", "pve2"]);
}

#[test]
fn a_storage_that_only_the_target_has_is_reached_over_one_of_its_kind() {
    let lab = Lab::with_cluster(|cluster| {
        let only_there = |name, kind| Storage { nodes: vec!["pve2".into()], ..Storage::new(name, kind, &["images"]) };
        cluster.storages.extend([only_there("tank", StorageKind::ZfsPool), only_there("files", StorageKind::Dir)]);
    });
    lab.apply(&web(json!({"node": "pve2", "clone": {"storage": "tank"}}))).ok();
    assert!(lab.config("web1")["scsi0"].starts_with("tank:"));
    lab.add_file("pve1", "local:iso/tools.iso", b"iso");
    add_template(&lab, "pve1", 9100, json!({"ide0": "local:iso/tools.iso,media=cdrom"}));
    for (more, why) in [
        (json!({"clone": {"storage": "files"}}), "no dir storage"),
        (json!({"clone": {"linked": true}}), "a linked clone cannot leave"),
        (json!({"template": 9100}), "local ISO"),
    ] {
        lab.without_writes(|| {
            lab.apply(&with(web(json!({"name": "b", "node": "pve2"})), more)).fails("bad_template").says(why)
        });
    }
}

#[test]
fn a_clone_left_on_the_templates_node_is_moved_but_one_that_was_migrated_later_is_followed() {
    let lab = Lab::default();
    let record = web(json!({"node": "pve2", "cores": 3}));
    lab.write("web.json", record.to_string());
    kill_after(&lab, "pvepipe vms apply web.json", "POST", "*/clone");
    lab.apply(&record).ok();
    assert_eq!(lab.events()[0].node, "pve2");
    lab.on_vm("POST", "web1", "/migrate", json!({"target": "pve3", "online": 1, "with-local-disks": 1}));
    let run = lab.apply(&with(record, json!({"tags": ["moved"]}))).ok();
    assert_eq!((run.note("node")["before"].clone(), lab.vm("web1").1.node), (json!("pve3"), "pve3".into()));
    assert!(lab.config("web1")["tags"].contains("moved"));
}

#[test]
fn a_new_vm_that_has_its_seed_can_still_change_nodes() {
    let lab = Lab::default();
    lab.pipe(&web(user_data("a")), "ci-render | pve-clone | pve-seed").ok();
    lab.apply(&with(web(user_data("a")), json!({"node": "pve2"}))).ok();
    let nodes: Vec<_> = lab.snapshot().files.into_iter().map(|file| file.node.unwrap()).collect();
    assert_eq!(nodes, ["pve2"]);
}

#[test]
fn inherited_onboot_and_protection_wait_for_the_first_start() {
    let lab = Lab::default();
    add_template(
        &lab,
        "pve1",
        9100,
        json!({"onboot": 1, "protection": 1, "description": "From the wiki", "tags": "base;pvepipe-template"}),
    );
    let record = with(web(user_data("a")), json!({"template": 9100}));
    lab.pipe(&record, "pve-clone").ok();
    assert_eq!([&lab.config("web1")["onboot"], &lab.config("web1")["protection"]], ["0", "0"]);
    lab.apply(&record).ok();
    let config = lab.config("web1");
    assert_eq!([&config["onboot"], &config["protection"], &config["tags"]], ["1", "1", "base;pvepipe-default"]);
    assert!(config["description"].starts_with("From the wiki\n\npvepipe:1 "));
}

#[test]
fn a_storage_lock_timeout_is_retried_with_the_same_vmid() {
    let lab = Lab::default();
    let busy = lab.inject(
        Fault::on("POST", "*/clone", Effect::fail_task("cfs-lock 'storage-nfs' error: got lock request timeout"))
            .times(2),
    );
    let vmid = lab.planned_vmid(&web(json!({})));
    lab.pipe(&web(json!({})), "pve-clone").ok();
    assert_eq!((busy.fired(), lab.vm("web1").0), (2, vmid));
}

#[test]
fn at_most_four_clones_run_on_a_node_at_once() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/clone", Effect::HangTask).always());
    let records: Vec<_> = (0..9).map(|index| web(json!({"name": format!("w{index}")}))).collect();
    lab.write("in", json!(records).to_string());
    crate::fixtures::signalled(&lab, "pve-clone <in", "KILL", |kill| Fault::on("GET", "*/tasks", kill).nth(20));
    assert_eq!(lab.take_writes().len(), 4);
}

#[test]
fn the_pool_is_joined_in_the_creating_call_and_another_pool_is_a_note() {
    let lab = Lab::with_cluster(|cluster| {
        cluster.pools = vec!["dev".into(), "prod".into()];
        let mut grants = cluster.least_privileges();
        let on_vms = grants.remove(0);
        grants.extend([Grant::new("/vms", &["VM.Audit", "VM.Clone"]), Grant { path: "/pool/dev".into(), ..on_vms }]);
        cluster.token_acl = Some(grants);
    });
    lab.apply(&web(json!({"pool": "dev"}))).ok();
    assert_eq!(lab.vm("web1").1.pool.as_deref(), Some("dev"));
    assert!(lab.without_writes(|| lab.apply(&web(json!({"pool": "dev"}))).ok()).notes().is_empty());
    let auditor = format!("PROXMOX_VE_API_TOKEN='{}' pve-clone", lab.add_token(vec![Grant::administrator()]));
    let run = lab.without_writes(|| lab.pipe(&web(json!({"pool": "prod"})), &auditor).ok());
    assert_eq!(run.note("pool")["before"], "dev");
}

#[test]
fn tags_are_sent_as_typed_and_do_not_drift_under_any_tag_style() {
    for case_sensitive in [true, false] {
        let lab = Lab::default();
        lab.set_tag_policy(TagPolicy { case_sensitive, ..TagPolicy::default() });
        let record = web(json!({"tags": ["Prod"]}));
        lab.apply(&record).ok();
        assert_eq!(lab.config("web1")["tags"].contains("Prod"), case_sensitive);
        lab.without_writes(|| lab.apply(&record).ok());
    }
}

#[test]
fn a_tag_policy_that_refuses_the_stack_tag_stops_nothing() {
    let lab = Lab::default();
    lab.set_tag_policy(TagPolicy {
        user_allow: TagAccess::List,
        allow_list: vec!["web".into()],
        ..TagPolicy::default()
    });
    let record = web(json!({"tags": ["web"]}));
    lab.apply(&record).ok().says("refuses the stack tag");
    assert_eq!(lab.config("web1")["tags"], "web");
    lab.without_writes(|| lab.apply(&record).ok());
}
