//! `apply`: one cluster is founded, and never a second.

use std::os::unix::fs::PermissionsExt;

use pve_sim::{Effect, Fault};
use serde_json::json;

use super::*;

#[test]
fn one_apply_makes_the_cluster_and_a_second_changes_nothing() {
    let pool = r#"agent_pools = { work = { ips = ["192.168.1.70", "192.168.1.71"], labels = { tier = "work" }, taints = ["batch=yes:NoSchedule"] } }"#;
    let site = Site::blank(&format!(
        "{pool}\nk3s_vip = \"192.168.1.49\"\nk3s_server_config = {{ tls-san = \"api.example.lan\" }}"
    ));
    let actions = |run: &Run| -> Vec<_> {
        run.changes()
            .iter()
            .filter(|change| change["setting"] == "k3s")
            .map(|change| change["action"].clone())
            .collect()
    };
    let plan = site.unchanged(|| site.k3s("plan").ok());
    assert_eq!(actions(&plan), ["found", "join", "join", "join", "join"]);
    assert_eq!(site.read("hosts/argv"), "", "a VM that is only planned is not dialled");

    let list_marks = r#"pve-vm list | jq -r .status.k3s_mark >>"$HOME/marks-at-joins""#;
    site.hook("before", &format!("[[ $2$4 != installserver:* ]] || {list_marks}"));
    site.k3s("apply").ok().says("wrote k3s-dev.kubeconfig");
    site.assert_whole();
    let cluster = site.cluster();
    let hash = &cluster["ca"].as_str().unwrap()[..12];
    assert_eq!(site.read("marks-at-joins"), format!("{hash}\n").repeat(4 * 5), "all VMs are marked before any join");
    assert_eq!(hosts_of(&site.take_steps(), "install")[..3], SERVERS);
    let agent = &cluster["nodes"][AGENT];
    assert_eq!(agent["metadata"]["labels"]["tier"], "work");
    assert_eq!(agent["spec"]["taints"], json!([{"key": "batch", "value": "yes", "effect": "NoSchedule"}]));
    let config = site.on("k3s-dev-2", &format!("cat {DROP_INS}/50-pvepipe.yaml"));
    assert!(config.contains(r#"tls-san: ["api.example.lan","192.168.1.49"]"#), "{config}");
    assert!(
        site.on("k3s-dev-3", "cat /var/lib/rancher/k3s/server/manifests/pvepipe.yaml").contains(r#""192.168.1.49""#)
    );

    let kubeconfig = site.read("k3s-dev.kubeconfig");
    assert!(kubeconfig.contains(r#"server: "https://192.168.1.49:6443""#), "{kubeconfig}");
    assert_eq!(site.path("k3s-dev.kubeconfig").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    site.unchanged(|| {
        assert_eq!(site.k3s("apply").ok().changes(), [""; 0]);
        site.k3s("plan -detailed-exitcode").ok();
        assert_eq!(site.k3s("kubeconfig").ok().stdout, kubeconfig);
        let status = site.k3s("status").ok().says("MEMBERSHIP").records();
        assert_eq!(status[0]["status"]["k3s"], json!({"membership": "voter", "version": VERSION, "cluster": hash}));
        assert_eq!(status[4]["status"]["k3s"]["membership"], "agent");
    });
    assert!(site.world()["starts"].as_object().unwrap().values().all(|starts| *starts == 1));

    let unwritable =
        site.k3s("apply -var kubeconfig_path=lab.tfvars/kubeconfig").says("only the kubeconfig is missing");
    assert_eq!(unwritable.codes(), ["step_failed"]);
    site.write("k3s-dev.kubeconfig", "the user's own\n");
    site.k3s("apply").ok().notes_that("kubeconfig", "is not ours");
    assert_eq!(site.read("k3s-dev.kubeconfig"), "the user's own\n");
}

#[test]
fn no_token_or_key_is_in_a_seed_a_record_a_saved_stage_an_argument_or_a_message() {
    let site = Site::blank(&format!("{ONE_AGENT}\nkeep_seed = true\nk3s_registries = \"registries.yaml\""));
    site.release(NEXT_MINOR);
    site.write("registries.yaml", "configs: {mirror: {auth: {password: the-mirrors-password}}}\n");
    site.k3s("apply -v -save saved/apply").ok();
    site.yes("replace -v -save saved/replace -target k3s-dev-1").ok();
    site.yes(&format!("upgrade -v -save saved/upgrade -var k3s_version={NEXT_MINOR}")).ok();
    site.k3s("backup -v -save saved/backup").ok();
    site.k3s("plan -v -out saved/plan").ok();
    site.sh("pvepipe k3s kubeconfig -var-file lab.tfvars -v -save saved/kubeconfig 2>saved/stderr").ok();

    let tokens = site.on("k3s-dev-2", "cat /var/lib/rancher/k3s/server/token /var/lib/rancher/k3s/server/agent-token");
    let mut secrets: Vec<_> = tokens.lines().map(|token| token.rsplit(':').next().unwrap().to_owned()).collect();
    assert!(secrets.len() == 2 && secrets[0] != secrets[1] && secrets[0].len() == 64, "{secrets:?}");
    assert!(!site.on(AGENT, &format!("cat {DROP_INS}/*")).contains(&secrets[0]), "an agent has only its own token");
    let kubeconfig = site.read("k3s-dev.kubeconfig");
    secrets.push(kubeconfig.rsplit('"').nth(1).unwrap().into());
    secrets.push("the-mirrors-password".into());

    let snapshot = site.snapshot();
    let seeds: Vec<_> = snapshot.files.iter().filter_map(|file| file.bytes.as_ref()).collect();
    assert!(seeds.len() >= 4);
    let places = [
        ("the seeds", seeds.iter().map(|bytes| String::from_utf8_lossy(bytes)).collect()),
        ("the requests", format!("{:?}", site.requests())),
        ("the output", site.transcript.borrow().clone()),
        ("the arguments", site.read("hosts/argv")),
        ("the saved stages", site.sh("find saved tmp -type f -exec cat {} +").ok().stdout),
    ];
    for (place, text) in places {
        assert!(text.contains("k3s-dev"), "{place}");
        assert!(secrets.iter().all(|secret| !text.contains(secret)), "a secret is in {place}");
    }
    assert_eq!(site.sh("stat -c %a k3s-dev.backups/* | sort -u").ok().stdout, "600\n");
    assert_eq!(
        site.on("k3s-dev-2", &format!("stat -c %a {DROP_INS}/51-* /etc/rancher/k3s/registries.yaml")),
        "600\n600\n"
    );
}

#[test]
fn a_rebuilt_first_server_founds_nothing_while_its_peers_are_silent() {
    let site = Site::running("");
    site.control("deaf k3s-dev-2");
    site.control("deaf k3s-dev-3");
    // It is destroyed behind our back, so its new VM has no mark.
    site.sh("pve-vm list --name k3s-dev-1 | pve-vm destroy").ok();
    site.take_steps();
    for line in ["apply", "apply -target k3s-dev-1"] {
        site.k3s(line)
            .fails("k3s_no_quorum")
            .says("k3s-dev-2: no SSH")
            .says("k3s-dev-1: it is blank")
            .says("Restore a backup");
    }
    assert_eq!(site.take_steps(), [""; 0]);

    site.control("hearing k3s-dev-2");
    site.control("hearing k3s-dev-3");
    site.k3s("apply").fails("k3s_refused").says("still has its old member").says("replace -target k3s-dev-1");
    site.yes("replace -target k3s-dev-1").ok();
    site.assert_whole();
}

#[test]
fn nothing_is_founded_while_a_node_is_silent_or_answers_as_another() {
    let site = Site::blank(ONE_AGENT);
    site.without_k3s("apply").ok();
    site.hook("before", &format!("[[ $1$2 != {AGENT}probe ]] || exit 255"));
    site.k3s("apply").fails("unreachable").says("nothing is founded while k3s-dev-work-1 may have a cluster");
    site.unhook("before");
    site.k3s("apply -target k3s-dev-2").fails("k3s_refused").says("add -target k3s-dev-1");
    site.on("k3s-dev-3", "printf '#!/bin/sh\necho k3s-dev-2\n' >/usr/local/bin/uname; chmod +x /usr/local/bin/uname");
    site.k3s("apply").fails("unreachable").says("the machine at its address is called k3s-dev-2");
    assert_eq!((site.take_steps(), site.mark("k3s-dev-1")), (vec![], None));
}

#[test]
fn a_founder_that_loses_its_database_does_not_found_again() {
    let site = Site::running("");
    let lose_it = format!("systemctl stop k3s; rm -r {DB}/etcd; systemctl start --no-block k3s");
    site.on("k3s-dev-1", &lose_it);
    site.until("a second try", |world| world["starts"]["k3s-dev-1"].as_u64() > Some(2));
    site.cluster();
    site.unchanged(|| site.k3s("apply").fails("k3s_refused").says("replace -target k3s-dev-1"));

    // With the key that it was founded with, it does: under the same CA, so that only the members tell.
    // It is stopped first, or one of its restarts could found a cluster in between.
    let let_it_found = format!("echo 'cluster-init: true' >{DROP_INS}/52-pvepipe-entry.yaml");
    site.on("k3s-dev-1", &format!("systemctl stop k3s; {let_it_found}; {lose_it}"));
    site.until("a second cluster", |world| world["clusters"][1]["nodes"]["k3s-dev-1"].is_object());
    site.unchanged(|| {
        site.k3s("apply").fails("k3s_refused").says("more than one etcd cluster");
        site.yes("replace -target k3s-dev-2").exits(1).says("more than one etcd cluster");
    });
    site.yes("replace -target k3s-dev-1").ok().says("a k3s that is not this cluster's");
    assert_eq!(hosts_of(&site.take_steps(), "backup"), ["k3s-dev-2"], "the backup is not of the empty cluster");
    assert_eq!(voters_up(&site.world()["clusters"][0]), SERVERS);
}

#[test]
fn two_applies_that_race_make_one_cluster_and_restart_nothing() {
    let site = Site::blank(ONE_AGENT);
    site.without_k3s("apply").ok();
    // Both have decided to found before either does.
    let wait_for_the_other = "touch \"$HOME/founding.$$\"; for _ in {1..600}; do
        set -- \"$HOME\"/founding.*; (($# < 2)) || break; sleep 0.1; done";
    site.hook("before", &format!("[[ $2$4 == installcluster-init* ]] || exit 0\n{wait_for_the_other}"));
    let jobs = [0, 1].map(|_| site.start("pvepipe k3s apply -var-file lab.tfvars"));
    // Either may see a node half-way through the other's work, and stop there.
    let statuses = jobs.map(|job| job.wait().run.status);
    assert!(statuses.iter().all(|status| matches!(status, Some(0 | 1))), "{statuses:?}");
    assert_eq!(site.sh("ls founding.* | wc -l").ok().stdout, "2\n");
    site.k3s("apply").ok();
    site.assert_whole();
    assert!(site.world()["starts"].as_object().unwrap().values().all(|starts| *starts == 1), "{:#}", site.world());
}

#[test]
fn a_vm_that_cannot_be_marked_does_not_join() {
    let site = Site::blank("");
    site.without_k3s("apply").ok();
    let config = format!("/nodes/proxmox/qemu/{}/config", site.vm("k3s-dev-2").0);
    site.inject(Fault::on("PUT", &config, Effect::refuse(403, "Permission check failed")).always());
    site.inject(Fault::on("POST", &config, Effect::refuse(403, "Permission check failed")).always());
    site.k3s("apply").fails("forbidden");
    assert_eq!(hosts_of(&site.take_steps(), "install"), ["k3s-dev-1"]);
    site.clear_faults();
    site.k3s("apply").ok();
    site.assert_whole();
}

#[test]
fn while_a_server_is_silent_only_agents_join() {
    let site = Site::running("");
    site.control("deaf k3s-dev-3");
    site.set(&format!("{ONE_AGENT}\nnode_count = 4\nnode_ips = [\"192.168.1.50\", \"192.168.1.51\", \"192.168.1.52\", \"192.168.1.40\"]"));
    site.take_steps();
    site.k3s("apply").fails("unreachable").says("k3s-dev-4 cannot join while another server is down: k3s-dev-3");
    assert_eq!(hosts_of(&site.take_steps(), "install"), [AGENT]);

    site.control("hearing k3s-dev-3");
    site.release(NEXT_MINOR);
    let ahead = site.unchanged(|| site.k3s(&format!("apply -var k3s_version={NEXT_MINOR}")));
    ahead.fails("k3s_refused").says(&format!("the servers run {VERSION}")).says("run upgrade first");
}

#[test]
fn without_a_cni_apply_waits_only_for_registration_and_says_so() {
    let site = Site::blank(r#"k3s_server_config = { flannel-backend = "none" }"#);
    site.k3s("apply").ok().notes_that("k3s", "is not Ready until a CNI runs");
    assert_eq!(voters_up(&site.cluster()), SERVERS);
    site.control("cni");
    site.until("Ready nodes", |world| {
        !world["clusters"][0]["nodes"].to_string().contains(r#""type":"Ready","status":"False""#)
    });
    assert_eq!(site.k3s("apply").ok().notes(), [""; 0]);
}

#[test]
fn k3s_is_not_started_without_its_etcd_disk() {
    let site = Site::blank("node_count = 1");
    site.control("no-etcd-disk k3s-dev-1");
    site.k3s("apply").fails("k3s_refused").says("has no disk mounted at /var/lib/rancher/k3s/server/db");
    assert_eq!(site.take_steps(), [""; 0]);

    site.control("etcd-disk k3s-dev-1");
    site.k3s("apply").ok();
    site.control("no-etcd-disk k3s-dev-1");
    site.until("the unit refuse", |_| {
        site.on("k3s-dev-1", "journalctl -u k3s -n 5 --no-pager").contains("not a mountpoint")
    });
    assert_eq!(site.on("k3s-dev-1", &format!("ls {DB} || true")), "");
    site.cluster();
}

#[test]
fn a_config_that_keeps_k3s_from_starting_is_shown_and_can_be_corrected() {
    let site = Site::running("node_count = 1");
    site.set(&format!("node_count = 1\n{ONE_AGENT}\nk3s_agent_config = {{ no-such-key = true }}"));
    site.k3s(&format!("apply {IMPATIENT}")).fails("k3s_failed").says("the end of k3s's log");
    site.set(&format!("node_count = 1\n{ONE_AGENT}"));
    site.k3s("apply").ok();
    site.k3s("status").ok();
}

#[test]
fn a_server_that_misses_one_probe_is_asked_again() {
    let site = Site::blank(&format!("node_count = 1\n{ONE_AGENT}"));
    site.hook("after", &format!(r#"[[ $1$2 != {AGENT}install ]] || touch "$HOME/blip""#));
    site.hook("before", r#"[[ $1$2 != k3s-dev-1probe ]] || ! mv "$HOME/blip" "$HOME/blipped" 2>/dev/null || exit 255"#);
    site.k3s("apply").ok();
    assert!(site.path("blipped").exists());
}

#[test]
fn a_slip_in_the_names_founds_no_second_cluster_and_a_node_at_anothers_address_is_left_alone() {
    let site = Site::running("node_count = 1");
    site.take_steps();
    let renamed = r#"-var node_name_prefix=new- -var 'node_ips=["192.168.1.40"]'"#;
    site.k3s(&format!("apply {renamed}")).fails("k3s_no_quorum").says("k3s-dev-1 is marked as the cluster's");
    assert_eq!(site.take_steps(), [""; 0]);

    site.on("k3s-dev-1", &format!("sed -i s/k3s-dev-1/k3s-dev-9/ {DROP_INS}/50-pvepipe.yaml"));
    site.unchanged(|| site.yes("upgrade").exits(1).says("the machine at its address is the node k3s-dev-9"));
}
