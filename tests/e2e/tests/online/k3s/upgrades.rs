//! `upgrade`: the release, the config and the files, one member at a time.

use super::*;

fn running_versions(site: &Site) -> Vec<String> {
    let cluster = site.cluster();
    let nodes = cluster["nodes"].as_object().unwrap().values();
    nodes.map(|node| node["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().to_owned()).collect()
}

fn verbs_due(run: &Run) -> Vec<Value> {
    run.notes().iter().map(|note| note["verb"].clone()).filter(|verb| !verb.is_null()).collect()
}

#[test]
fn a_new_minor_goes_to_the_servers_first_with_a_backup_and_drains() {
    let site = Site::running(ONE_AGENT);
    site.release(NEXT_MINOR);
    let next = format!("-var k3s_version={NEXT_MINOR}");
    site.unchanged(|| {
        assert_eq!(verbs_due(&site.k3s(&format!("apply {next}")).ok()), ["upgrade"; 4]);
        site.k3s(&format!("status {next}")).exits(2);
        site.k3s(&format!("upgrade {next}")).exits(1).says("4 to upgrade, one at a time").says("needs a confirmation");
        site.yes(&format!("upgrade {next} -target {AGENT}")).exits(1).says("upgrade the servers first");
        site.yes(&format!("replace {next} -target k3s-dev-2")).exits(1).says("run upgrade first");
    });
    site.without_writes(|| site.yes(&format!("upgrade {next}")).ok());

    let steps = site.take_steps();
    assert_eq!(hosts_of(&steps, "renew"), ["k3s-dev-2", "k3s-dev-3", "k3s-dev-1", AGENT]);
    assert!(place(&steps, "backup") == 0 && place(&steps, "drain k3s-dev-3") < place(&steps, "k3s-dev-3 renew"));
    assert_eq!(running_versions(&site), [NEXT_MINOR; 4]);
    site.assert_whole();
    site.unchanged(|| {
        site.yes(&format!("upgrade {next}")).ok().says("Nothing to upgrade");
        site.k3s(&format!("status {next}")).ok();
    });
}

#[test]
fn a_new_config_restarts_without_a_drain_and_a_manifest_restarts_nothing() {
    let site = Site::running(ONE_AGENT);
    site.switch_off(AGENT);
    site.write("app.yaml", "kind: ConfigMap\n");
    site.set(&format!("{ONE_AGENT}\nk3s_manifests = [\"app.yaml\"]"));
    let starts = site.world()["starts"].clone();
    site.yes("upgrade").ok().notes_that("k3s", "is left out of the upgrade");
    let manifests = "cd /var/lib/rancher/k3s/server/manifests && cat pvepipe* 2>/dev/null || true";
    assert_eq!((site.on("k3s-dev-3", manifests), &site.world()["starts"]), ("kind: ConfigMap\n".into(), &starts));

    site.set(&format!(
        "{ONE_AGENT}\nk3s_server_config = {{ kubelet-arg = [\"eviction-hard=memory.available<'1Gi' # $HOME\"] }}"
    ));
    site.take_steps();
    site.yes("upgrade").ok();
    assert!(site.take_steps().iter().all(|step| !step.contains("drain")));
    assert_eq!(site.on("k3s-dev-3", manifests), "");
    let arguments = site.cluster()["nodes"]["k3s-dev-1"]["metadata"]["annotations"]["k3s.io/node-args"].clone();
    assert!(arguments.as_str().unwrap().contains("'1Gi' # $HOME"), "{arguments}");
    assert_eq!(site.world()["starts"]["k3s-dev-1"], 2);
    site.assert_whole();
}

#[test]
fn a_step_that_k3s_cannot_take_is_refused_before_anything_changes() {
    let site = Site::blank("");
    let cases = [
        ("v1.33.13+k3s1", "", "upgrade to v1.33.10+k3s1 first"),
        ("v1.33.4+k3s1", "", "k3s has no way back"),
        ("v1.35.0+k3s1", "", "skips a minor version"),
        ("v1.33.5+k3s1", r#"-var 'k3s_server_config={cluster-cidr="10.50.0.0/16"}'"#, "all servers must agree"),
        ("v1.33.5+k3s1", r#"-var 'k3s_server_config={disable=["traefik,servicelb"]}'"#, "servicelb"),
        (
            "v1.33.5+k3s1",
            r#"-var 'node_ips=["192.168.1.50","192.168.1.51","192.168.1.40"]'"#,
            "has the address 192.168.1.52",
        ),
        ("v1.33.5+k3s1", "-out plan", "upgrade does not take -out"),
    ];
    cases.iter().for_each(|(version, ..)| site.release(version));
    site.k3s("apply -var k3s_version=v1.33.5+k3s1").ok();
    for (version, options, refusal) in cases {
        site.unchanged(|| site.yes(&format!("upgrade -var k3s_version={version} {options}")).exits(1).says(refusal));
    }
    site.write(&format!("releases/{VERSION}/k3s"), "tampered with");
    site.unchanged(|| site.yes("upgrade").fails("checksum_mismatch"));
}

#[test]
fn an_upgrade_that_was_killed_after_the_rename_finishes_that_node_first() {
    let site = Site::running("");
    site.release(NEXT_MINOR);
    let next = format!("-var k3s_version={NEXT_MINOR}");
    site.on("k3s-dev-1", "k3s kubectl cordon k3s-dev-2");
    let rename = "control run k3s-dev-3 'mv /usr/local/bin/k3s.pvepipe-* /usr/local/bin/k3s'";
    site.hook("before", &format!("[[ $2 != renew ]] || {{ {rename}; kill -KILL 0; }}"));
    site.yes(&format!("upgrade {next} -target k3s-dev-3"));
    site.unhook("before");
    assert_eq!(running_versions(&site), [VERSION; 3]);
    site.unchanged(|| site.yes("restart -target k3s-dev-1").exits(1).says("finish it with upgrade -target k3s-dev-3"));

    site.yes(&format!("upgrade {next}")).ok();
    assert_eq!(hosts_of(&site.take_steps(), "renew"), ["k3s-dev-3", "k3s-dev-2", "k3s-dev-1"]);
    assert_eq!(running_versions(&site), [NEXT_MINOR; 3]);
    assert_eq!(site.cluster()["nodes"]["k3s-dev-2"]["spec"]["unschedulable"], true, "that cordon is the user's");
    site.on("k3s-dev-1", "k3s kubectl uncordon k3s-dev-2");
    site.assert_whole();
}

#[test]
fn a_server_that_does_not_come_back_halts_the_upgrade_and_the_rerun_mends_it() {
    let site = Site::running("");
    site.set("k3s_server_config = { debug = true }");
    site.control("never-ready k3s-dev-2");
    site.yes(&format!("upgrade {IMPATIENT}")).fails("k3s_failed").says("k3s-dev-2 is not healthy after 1 s");
    assert_eq!(hosts_of(&site.take_steps(), "renew"), ["k3s-dev-2"]);
    site.control("mend k3s-dev-2");
    site.set("");
    site.yes("upgrade").ok();
    assert_eq!(hosts_of(&site.take_steps(), "renew"), ["k3s-dev-2"]);
    site.assert_whole();
}
