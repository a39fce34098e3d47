//! A cluster that others have installed.

use super::*;

/// As k3s's own installer leaves a server: all is in the unit's arguments, and agents share the servers' token.
fn install_by_hand(site: &Site, host: &str, arguments: &str) {
    let unit = format!(
        "[Service]\nType=notify\nRestart=always\nExecStart=/usr/local/bin/k3s server --token theirs {arguments}\n"
    );
    site.write("unit", unit + "[Install]\nWantedBy=multi-user.target\n");
    let ssh = format!("pvepipe k3s ssh -var-file nodes.tfvars {host}");
    site.sh(&format!("{ssh} 'install /dev/stdin /usr/local/bin/k3s' <releases/{VERSION}/k3s")).ok();
    site.sh(&format!(
        "{ssh} 'cat >/etc/systemd/system/k3s.service; systemctl daemon-reload; systemctl enable --now k3s' <unit"
    ))
    .ok();
}

#[test]
fn an_adopted_member_keeps_its_unit_until_it_is_replaced() {
    let site = Site::blank("");
    site.release(NEXT_MINOR);
    site.without_k3s("apply").ok();
    install_by_hand(&site, "k3s-dev-1", "--cluster-init --cluster-cidr=10.50.0.0/16");
    for host in &SERVERS[1..] {
        install_by_hand(&site, host, "--server https://192.168.1.50:6443 --cluster-cidr=10.50.0.0/16");
    }
    site.until("three Nodes", |world| world["clusters"][0]["nodes"].as_object().unwrap().len() == 3);
    site.unchanged(|| {
        site.k3s("apply").fails("k3s_refused").says("apply -adopt");
        site.yes("replace -target k3s-dev-1").exits(1).says("with -adopt");
    });
    site.k3s("apply -adopt").ok().notes_that("k3s", "was installed by others");
    assert!(site.take_steps().is_empty() && SERVERS.iter().all(|server| site.mark(server).is_some()));

    let (next, unit) = (format!("-var k3s_version={NEXT_MINOR}"), "cat /etc/systemd/system/k3s.service");
    let theirs = site.on("k3s-dev-1", unit);
    site.yes(&format!("upgrade {next}")).ok();
    assert!(site.take_steps().iter().all(|step| !step.contains(" stage ") || step.contains(" /usr/local/bin/k3s ")));
    assert_eq!(site.on("k3s-dev-1", unit), theirs);

    site.unchanged(|| {
        site.yes(&format!("replace {next} -target k3s-dev-1")).exits(1).says("cluster-cidr = 10.50.0.0/16")
    });
    site.set(r#"k3s_server_config = { cluster-cidr = "10.50.0.0/16" }"#);
    site.yes(&format!("replace {next} -target k3s-dev-1")).ok();
    assert!(site.on("k3s-dev-1", unit).contains("ExecStart=/usr/local/bin/k3s server\n"));
    // With an agent-token that its cluster does not have, it would start only once.
    site.yes(&format!("restart {next} -target k3s-dev-1 -after 'control reboot k3s-dev-1'")).ok();
    site.assert_whole();
}

#[test]
fn two_clusters_or_sqlite_are_named_and_nothing_is_wiped() {
    let site = Site::blank("");
    site.without_k3s("apply").ok();
    install_by_hand(&site, "k3s-dev-1", "--cluster-init");
    install_by_hand(&site, "k3s-dev-2", "--cluster-init");
    site.unchanged(|| {
        site.k3s("apply -adopt").fails("k3s_refused").says("more than one k3s cluster").says("on k3s-dev-2")
    });
    install_by_hand(&site, "k3s-dev-3", "");
    site.unchanged(|| site.k3s("apply -adopt").fails("k3s_refused").says("in SQLite on k3s-dev-3"));
}
