//! `replace`, `restart`, `destroy -target` and `prune`: a node leaves only where its cluster can spare it.

use pve_sim::{Effect, Fault};
use serde_json::json;

use super::*;

#[test]
fn all_three_servers_are_replaced_with_never_two_down_and_the_data_stays() {
    let site = Site::running(ONE_AGENT);
    site.on("k3s-dev-1", "k3s kubectl create configmap written-before");
    site.control("pod k3s-dev-2 web");
    let (before, hash) = (site.cluster(), site.mark("k3s-dev-1"));
    // A dead agent holds nothing up.
    site.switch_off(AGENT);
    site.on_vm("POST", AGENT, "/status/stop", json!({}));
    site.take_steps();
    site.yes(&format!("replace {ALL_SERVERS}")).ok();

    site.assert_whole();
    let (after, steps) = (site.cluster(), site.take_steps());
    assert_eq!(after["objects"]["configmaps"], json!(["written-before"]));
    assert!(
        after["members"]
            .as_array()
            .unwrap()
            .iter()
            .all(|member| !before["members"].as_array().unwrap().contains(member))
    );
    assert_eq!(hosts_of(&steps, "stop"), ["k3s-dev-2", "k3s-dev-3", "k3s-dev-1"]);
    assert_eq!(hosts_of(&steps, "backup").len(), 1);
    for server in SERVERS {
        let turn =
            ["backup".into(), format!("drain {server}"), format!("{server} stop"), format!("delete node {server}")];
        let places = turn.into_iter().chain([format!("{server} install")]).map(|step| place(&steps, &step));
        assert!(places.is_sorted(), "{steps:#?}");
        assert!(!steps[place(&steps, &format!("delete node {server}"))].starts_with(server), "another server confirms");
        assert_eq!(site.mark(server), hash);
        assert!(site.on(server, &format!("cat {DROP_INS}/52-*")).starts_with("server:"));
    }
}

#[test]
fn k3s_is_stopped_for_good_before_its_node_is_deleted() {
    let site = Site::running("");
    site.control("deaf k3s-dev-2");
    site.unchanged(|| {
        site.yes("replace -target k3s-dev-2").exits(1).says("would join again unless it is stopped first")
    });
    site.control("hearing k3s-dev-2");

    // SSH fails only after the drain.
    site.hook("after", "[[ $* != *drain* ]] || control deaf k3s-dev-2");
    site.yes("replace -target k3s-dev-2").fails("unreachable");
    assert!(site.take_steps().iter().all(|step| !step.contains("delete node")));
    site.control("hearing k3s-dev-2");

    // The roll halts once the node has left, and the VM then reboots.
    site.hook("after", "[[ $* != *'delete node'* ]] || kill -KILL 0");
    site.yes("replace -target k3s-dev-2");
    site.unhook("after");
    site.until("its member gone", |world| world["clusters"][0]["members"].as_array().unwrap().len() == 2);
    site.control("reboot k3s-dev-2");
    assert_eq!(site.on("k3s-dev-2", "systemctl is-active k3s || true"), "inactive\n");
    site.k3s("apply").fails("k3s_refused").says("has left the cluster");
    assert_eq!(site.world()["starts"]["k3s-dev-2"], 1);
    site.yes("replace -target k3s-dev-2").ok();
    site.assert_whole();
}

#[test]
fn a_dead_server_that_is_still_listed_as_ready_keeps_the_others_up_and_is_not_drained() {
    let site = Site::running("");
    site.switch_off("k3s-dev-3");
    let conditions = &site.cluster()["nodes"]["k3s-dev-3"]["status"]["conditions"];
    assert!(conditions.as_array().unwrap().iter().any(|it| it["type"] == "Ready" && it["status"] == "True"));
    for verb in ["replace", "restart", "destroy"] {
        let run = site.unchanged(|| site.yes(&format!("{verb} -target k3s-dev-2")));
        run.exits(1).says("k3s-dev-2 stays up, as k3s-dev-3 is not healthy");
    }
    // In one roll with the dead one, the plan passes, and its own turn refuses it.
    site.yes("replace -target k3s-dev-2 -target k3s-dev-3").fails("unhealthy").says("k3s-dev-2 stays up");
    site.take_steps();
    site.yes("replace -target k3s-dev-3").ok();
    assert!(site.take_steps().iter().all(|step| !step.contains("drain")));
    site.assert_whole();
}

#[test]
fn a_server_is_not_removed_at_the_cost_of_quorum_and_a_restart_says_that_the_api_will_be_away() {
    let site = Site::running("node_count = 1");
    site.release(NEXT_MINOR);
    site.unchanged(|| site.yes("replace -target k3s-dev-1").exits(1).says("[k3s_no_quorum]").says("Restore a backup"));
    site.yes("restart -target k3s-dev-1 -after 'control reboot k3s-dev-1'").ok().says("the API will be away");
    site.yes(&format!("upgrade -var k3s_version={NEXT_MINOR}")).ok().says("the API will be away");

    site.set("node_count = 2");
    let two = format!("-var k3s_version={NEXT_MINOR}");
    site.k3s(&format!("apply {two}")).ok();
    for verb in ["replace", "destroy"] {
        site.unchanged(|| site.yes(&format!("{verb} {two} -target k3s-dev-2")).exits(1).says("1 of 2 etcd members"));
    }
}

#[test]
fn replace_lists_the_local_volumes_and_stops_if_the_backup_fails() {
    let site = Site::running("");
    site.control("volume k3s-dev-2 uploads");
    site.control("volume k3s-dev-3 elsewhere");
    let asked = site.unchanged(|| site.k3s("replace -target k3s-dev-2")).exits(1).says("needs a confirmation");
    assert!(!asked.says("the local-path volume pvc-uploads of default/uploads").stderr.contains("elsewhere"));

    for fault in ["snapshot-fails", "snapshot-vanishes"] {
        site.control(&format!("{fault} k3s-dev-1"));
        site.without_writes(|| site.yes("replace -target k3s-dev-2").fails("k3s_failed").says("there is no backup"));
        assert_eq!(site.take_steps(), ["k3s-dev-1 backup"]);
        site.control("mend k3s-dev-1");
    }
    assert_eq!(site.sh("ls -A k3s-dev.backups").ok().stdout, "");

    // A volume that has come since the confirmation is not lost unasked.
    site.hook("after", "[[ $2 != backup ]] || control volume k3s-dev-2 newer");
    site.yes("replace -target k3s-dev-2").fails("conflict").says("pvc-newer");
    assert_eq!(hosts_of(&site.take_steps(), "stop"), [""; 0]);
}

#[test]
fn a_drain_that_hangs_names_the_pods_lifts_its_cordon_and_deletes_nothing() {
    let site = Site::running("");
    site.control("pod k3s-dev-2 database-0 blocked");
    site.control("pod k3s-dev-2 log-shipper daemon");
    site.clear_events();
    for verb in ["replace", "restart", "destroy"] {
        let run = site.yes(&format!("{verb} -target k3s-dev-2 {IMPATIENT}")).fails("k3s_failed");
        assert!(!run.says("could not be drained of default/database-0").stderr.contains("log-shipper"));
        site.assert_whole();
    }
    assert!(site.take_steps().iter().all(|step| !step.contains("delete node") && !step.ends_with(" stop")));
    assert!(site.events().is_empty());
    site.k3s("status").ok();
}

#[test]
fn restart_drains_lifts_only_its_own_cordon_and_waits_for_longhorn() {
    let site = Site::running("");
    site.on("k3s-dev-1", "k3s kubectl cordon k3s-dev-3");
    site.control("longhorn data degraded");
    site.unchanged(|| site.yes("restart -target k3s-dev-2").exits(1).says("Longhorn lacks a replica of data"));
    site.control("longhorn data healthy");

    let after = r#"-after 'control reboot "$PVEPIPE_NAME"; echo "after $PVEPIPE_NAME" >>hooks'"#;
    let hooks = format!(r#"{after} -before 'echo "before $PVEPIPE_NAME" >>hooks'"#);
    // Longhorn rebuilds its replica only on a node that is not cordoned.
    site.hook(
        "after",
        "[[ $* != *'drain k3s-dev-2'* ]] || control longhorn data degraded
        [[ $* != *'uncordon k3s-dev-2'* ]] || touch \"$HOME/uncordoned\"
        [[ $* != *longhorn* || ! -e $HOME/uncordoned ]] || control longhorn data healthy",
    );
    site.yes(&format!("restart -target k3s-dev-2 -target k3s-dev-3 {hooks}")).ok();
    assert_eq!(site.read("hooks"), "before k3s-dev-2\nafter k3s-dev-2\nbefore k3s-dev-3\nafter k3s-dev-3\n");
    let nodes = &site.cluster()["nodes"];
    assert!(nodes["k3s-dev-2"]["spec"]["unschedulable"] != true && nodes["k3s-dev-3"]["spec"]["unschedulable"] == true);
    site.on("k3s-dev-1", "k3s kubectl uncordon k3s-dev-3");
    site.assert_whole();
}

#[test]
fn a_replace_that_starts_over_takes_the_node_out_again() {
    let site = Site::running("");
    let fails_on_the_new = "-health-timeout 0 -health 'test $PVEPIPE_NAME != k3s-dev-2'";
    site.yes(&format!("replace -target k3s-dev-2 {fails_on_the_new}")).fails("unhealthy");
    site.yes("replace -target k3s-dev-2 -again").ok();
    assert_eq!(hosts_of(&site.take_steps(), "stop"), ["k3s-dev-2", "k3s-dev-2"]);
    site.assert_whole();
}

#[test]
fn destroy_and_prune_leave_the_cluster_first_and_refuse_without_the_version() {
    let five = r#"node_ips = ["192.168.1.50", "192.168.1.51", "192.168.1.52", "192.168.1.40", "192.168.1.41"]"#;
    let site = Site::running(&format!("{five}\nnode_count = 5\n{ONE_AGENT}"));
    let forgetful = [
        "replace -target k3s-dev-2",
        "restart -target k3s-dev-2",
        "destroy -target k3s-dev-2",
        "prune -var node_count=3",
    ];
    for line in forgetful {
        site.unchanged(|| site.without_k3s(&format!("{line} -auto-approve")).exits(1).says("with k3s_version set"));
    }
    let all_but_one = format!("destroy {ALL_SERVERS} -target k3s-dev-4");
    site.unchanged(|| site.yes(&all_but_one).exits(1).says("keep two healthy servers"));

    site.yes(&format!("destroy -target {AGENT}")).ok().says("1 destroyed");
    site.set(five);
    site.yes("prune").ok().says("2 destroyed");
    assert_eq!(hosts_of(&site.take_steps(), "stop"), [AGENT, "k3s-dev-4", "k3s-dev-5"]);
    site.assert_whole();
    let cluster = site.cluster();
    assert_eq!((cluster["nodes"].as_object().unwrap().len(), cluster["secrets"].as_array().unwrap().len()), (3, 3));

    site.without_k3s("destroy -auto-approve").ok().says("3 destroyed");
    assert_eq!(site.take_steps(), [""; 0]);
}

#[test]
fn a_restart_that_was_cut_off_before_the_shutdown_asks_the_others_again() {
    let site = Site::running("");
    let shutdown = format!("/nodes/proxmox/qemu/{}/status/shutdown", site.vm("k3s-dev-2").0);
    site.inject(Fault::on("POST", &shutdown, Effect::refuse(403, "Permission check failed")));
    site.yes("restart -target k3s-dev-2").fails("command_failed");
    site.switch_off("k3s-dev-3");
    site.clear_events();
    // The flow's plan would refuse it first.
    let roll = "pve-roll restart --target k3s-dev-2 --service pve-k3s -- sh -c 'pve-vm stop | pve-vm start'";
    site.k3s(&format!("records | {roll}")).fails("unhealthy").says("k3s-dev-2 stays up");
    assert!(site.events().is_empty());
}

#[test]
fn a_vm_that_was_destroyed_by_hand_comes_back_the_way_that_status_says() {
    let site = Site::running("");
    site.sh("pve-vm list --name k3s-dev-3 | pve-vm destroy").ok();
    site.switch_off("k3s-dev-3");
    site.k3s("status").exits(2).says("destroy -target k3s-dev-3, then apply");
    site.without_k3s("status").exits(2).says("is in a k3s cluster, which was not looked at");
    site.yes("destroy -target k3s-dev-3").ok();
    site.k3s("apply").ok();
    site.assert_whole();
}

#[test]
fn sync_needs_no_health_command_and_moves_no_server_while_another_is_dead() {
    let site = Site::running("");
    site.set(r#"node_overrides = { k3s-dev-1 = { proxmox_node = "pve1" }, k3s-dev-2 = { proxmox_node = "pve2" } }"#);
    site.switch_off("k3s-dev-3");
    site.unchanged(|| site.yes("sync").exits(1).says("as k3s-dev-3 is not healthy"));
    site.control("on k3s-dev-3");
    site.until("three voters", |world| voters_up(&world["clusters"][0]) == SERVERS);
    site.k3s("apply").ok();
    site.yes("sync").ok();
    assert_eq!([site.vm("k3s-dev-1").1.node, site.vm("k3s-dev-2").1.node], ["pve1", "pve2"]);
    assert_eq!(site.take_steps(), [""; 0]);
    site.assert_whole();
}
