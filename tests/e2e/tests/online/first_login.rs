//! Every VM that is started gets a network, a resolver and a login, whatever its record leaves to its template.

use pve_sim::{Effect, Fault, Grant};
use pvepipe_e2e::{KEY, Lab};
use serde_json::{Value, json};

use crate::fixtures::{add_template, encoded, imported, refused, seed_text, user_data, web, with, with_role_for};

/// Template 9100 has a login, a resolver and these settings.
fn lab_with_template(more: Value) -> Lab {
    let lab = Lab::default();
    let login = json!({"ciuser": "deployer", "sshkeys": encoded(KEY), "nameserver": "192.0.2.9", "searchdomain": "lab.example"});
    add_template(&lab, "pve1", 9100, with(login, more));
    lab
}

fn clone(more: Value) -> Value {
    with(web(json!({"template": 9100})), more)
}

#[track_caller]
fn assert_seed(lab: &Lab, has: &[&str], lacks: &[&str]) {
    let text = seed_text(lab, "web1").replace('\0', "");
    assert!(has.iter().all(|piece| text.contains(piece)), "not all of {has:?} are in: {text}");
    assert!(!lacks.iter().any(|piece| text.contains(piece)), "one of {lacks:?} is in: {text}");
}

/// The config that the last VM to start was started with.
fn started_with(lab: &Lab, key: &str) -> Option<String> {
    lab.events().last().unwrap().config.get(key).cloned()
}

#[test]
fn a_vm_without_an_address_gets_dhcp_under_the_role_that_is_printed_for_it() {
    let login = json!({"cloud_init": {"user": "ops"}});
    let from_image = with(imported(login.clone()), json!({"nics": [{"bridge": "vmbr0"}]}));
    for record in [web(json!({})), web(login), from_image] {
        let lab = Lab::default();
        let role = with_role_for(&lab, &record);
        lab.pipe(&record, &format!("{role}; pvepipe vms plan")).ok().says("ip=dhcp");
        lab.pipe(&record, &format!("{role}; pvepipe vms apply")).ok();
        assert_eq!(started_with(&lab, "ipconfig0").unwrap(), "ip=dhcp");
        lab.without_writes(|| lab.apply(&record).ok());
    }
}

#[test]
fn so_do_a_pipeline_without_pve_seed_and_our_template() {
    let lab = Lab::default();
    lab.pipe(&web(json!({})), "pve-clone | pve-vm start").ok();
    assert_eq!(started_with(&lab, "ipconfig0").unwrap(), "ip=dhcp");
    lab.sh("pvepipe template apply -var target_node=pve1 -var template_vm_id=9100 -var template_name=t").ok();
    assert_eq!(lab.config("t")["ipconfig0"], "ip=dhcp");
}

#[test]
fn a_login_that_may_not_set_dhcp_still_starts_the_clone_and_is_told() {
    let lab = Lab::with_cluster(|cluster| {
        let mut grants = cluster.least_privileges();
        grants[0].privileges.retain(|name| !["VM.Config.Cloudinit", "VM.Config.Network"].contains(&name.as_str()));
        cluster.token_acl = Some(grants);
    });
    lab.apply(&web(json!({}))).ok().notes_that("ipconfig0", "cannot be set by this login");
    assert_eq!(started_with(&lab, "ipconfig0"), None);
}

#[test]
fn a_vm_that_booted_without_these_defaults_is_left_as_it_is_and_is_not_due() {
    let lab = Lab::default();
    let key = format!("{KEY} work: laptop");
    let record = web(json!({"cloud_init": {"ssh_keys": [key]}}));
    lab.apply(&record).ok();
    lab.on_vm("PUT", "web1", "/config", json!({"delete": "ipconfig0", "sshkeys": encoded(&key)}));
    lab.without_writes(|| {
        assert_eq!(lab.apply(&record).ok().notes(), [] as [Value; 0]);
        lab.pipe(&record, "pvepipe vms replace -auto-approve").ok().says("Nothing to replace");
    });
    lab.pipe(&record, "pve-vm stop | pve-vm start").ok();
    assert_eq!((started_with(&lab, "ipconfig0"), started_with(&lab, "sshkeys")), (None, Some(encoded(&key))));
}

#[test]
fn a_seed_repeats_the_templates_login_resolver_and_addresses() {
    let second_card =
        json!({"net1": "virtio=BC:24:11:00:00:98,bridge=vmbr0", "ipconfig1": "ip=198.51.100.7/24", "ciupgrade": 1});
    let lab = lab_with_template(with(second_card, json!({"ipconfig0": "ip=192.0.2.50/24,gw=192.0.2.1"})));
    let record = clone(user_data("htop"));
    lab.pipe(&record, "pvepipe vms plan")
        .ok()
        .notes_that("cloud_init", "the user deployer; the SSH key you@example.lan");
    lab.apply(&record).ok();
    let login = ["user:\n  name: \"deployer\"", KEY, "package_upgrade: true", "fqdn: \"web1.lab.example\"", "htop"];
    assert_seed(&lab, &login, &[]);
    let network =
        ["\"192.0.2.50/24\"", "gateway: \"192.0.2.1\"", "\"198.51.100.7/24\"", "- \"192.0.2.9\"", "- \"lab.example\""];
    assert_seed(&lab, &network, &["dhcp4"]);
    lab.without_writes(|| lab.pipe(&record, "pvepipe vms replace -auto-approve").ok().says("Nothing to replace"));
}

#[test]
fn what_the_record_or_its_user_data_says_wins_over_the_template() {
    let own_key = KEY.replace("you@", "other@");
    let in_record = json!({"user": "ops", "ssh_keys": [own_key], "user_data": "{}"});
    let in_user_data = json!({"user_data": format!("user: ops\nssh_authorized_keys: [{own_key}]")});
    // Keys in user-data are added to the template's, as they are to the record's.
    for (login, keeps_the_templates_key) in [(in_record, false), (in_user_data, true)] {
        let lab = lab_with_template(json!({"ipconfig0": "ip=192.0.2.50/24"}));
        let cloud_init = with(login, json!({"dns_servers": ["10.1.0.2"], "domain": "own.example"}));
        lab.apply(&clone(json!({"cloud_init": cloud_init, "nics": [{"address": "dhcp"}]}))).ok();
        assert_seed(&lab, &["ops", &own_key, "10.1.0.2", "dhcp4"], &["deployer", "192.0.2.", "lab.example"]);
        assert_eq!(seed_text(&lab, "web1").contains(KEY), keeps_the_templates_key);
    }
}

#[test]
fn no_form_of_users_drops_the_account_that_gets_the_templates_keys() {
    for (users, rendered) in [
        ("[bob]", "users:\n  - \"default\"\n  - bob"),
        ("{bob: true}", "users:\n  bob: true\n  default: true"),
        ("bob", "users: \"default,bob\""),
    ] {
        let lab = lab_with_template(json!({"ciuser": null}));
        lab.apply(&clone(json!({"cloud_init": {"user_data": format!("users: {users}")}}))).ok();
        assert_seed(&lab, &[rendered, KEY], &[]);
    }
}

#[test]
fn a_key_that_a_record_has_overridden_does_not_come_back() {
    let (lab, own_key) = (lab_with_template(json!({})), KEY.replace("you@", "other@"));
    lab.apply(&clone(json!({"cloud_init": {"delivery": "iso", "ssh_keys": [own_key]}}))).ok();
    lab.pipe(&clone(user_data("htop")), "pvepipe vms replace -auto-approve -health true").ok();
    assert_seed(&lab, &["htop"], &[KEY, &own_key]);
}

#[test]
fn the_plan_names_the_password_and_the_snippet_that_an_iso_cannot_repeat() {
    let lab = lab_with_template(json!({"cipassword": "$5$salt$hash", "cicustom": "vendor=local:snippets/agent.yaml"}));
    let plan = lab.pipe(&clone(user_data("htop")), "pvepipe vms plan").ok();
    plan.notes_that("cipassword", "does not reach the guest").notes_that("cicustom", "agent.yaml does not reach");
}

#[test]
fn snippets_repeat_the_login_too_and_leave_the_templates_vendor_snippet() {
    let lab = lab_with_template(json!({"cicustom": "vendor=local:snippets/agent.yaml"}));
    lab.add_file("pve1", "local:snippets/agent.yaml", b"#cloud-config");
    let folder = lab.path("bin");
    let record = clone(json!({"cloud_init": {"delivery": "snippet", "snippet": {"dir": folder}}}));
    let show_to_the_node = Effect::before(move |sim, _| {
        for file in std::fs::read_dir(&folder).unwrap().flatten() {
            let volume = format!("local:snippets/{}", file.file_name().display());
            sim.add_file("pve1", &volume, &std::fs::read(file.path()).unwrap());
        }
    });
    lab.inject(Fault::on("GET", "*/content", show_to_the_node).with_param("content", "snippets").always());
    lab.apply(&record).ok();
    let snippets = started_with(&lab, "cicustom").unwrap();
    assert!(snippets.contains("vendor=local:snippets/agent.yaml") && snippets.contains("user=local:snippets/pvepipe_"));
    assert!(lab.sh("cat bin/*_user.yaml").ok().stdout.contains("deployer"));
    lab.without_writes(|| lab.apply(&record).ok());
}

#[test]
fn a_static_address_gets_the_nodes_resolver_or_a_warning() {
    let record = with(web(user_data("nginx")), json!({"nics": [{"address": "10.1.0.5/24"}]}));
    let lab = Lab::default();
    lab.pipe(&record, "pvepipe vms plan").ok().notes_that("nameserver", "will resolve no names");
    lab.pipe(&record, &format!("{}; pvepipe vms apply", with_role_for(&lab, &record))).ok();
    assert_seed(&lab, &["- \"192.0.2.53\""], &[]);

    let lab = Lab::with_cluster(|cluster| {
        cluster.nodes[0].dns.dns1 = Some("127.0.0.53".into());
        cluster.token_acl = Some(vec![Grant::administrator()]);
    });
    lab.pipe(&record, "pvepipe vms plan").ok().notes_that("nameserver", "will resolve no names");
}

#[test]
fn the_example_has_a_resolver_and_a_user_that_every_image_can_make() {
    let run = Lab::default().sh(r#"pvepipe vms plan "$EXAMPLES/vms/web.json""#).ok();
    assert_eq!(run.notes_beyond_the_tie(), [] as [Value; 0]);
    assert!(run.records().iter().all(|record| record["cloud_init"]["user"] == "ops"));
}

#[test]
fn a_user_named_like_a_group_gets_that_group_or_a_warning() {
    let as_user = |user: &str, delivery: &str| web(json!({"cloud_init": {"user": user, "delivery": delivery}}));
    let lab = Lab::default();
    let plan = lab.pipe(&as_user("admin", "native"), "pvepipe vms plan").ok().notes_that("ciuser", "has a group admin");
    assert!(plan.note("ciuser")["hint"].as_str().unwrap().contains(r#""iso""#));
    lab.pipe(&as_user("backup", "iso"), "pvepipe vms plan").ok().notes_that("ciuser", "with no shell");
    lab.pipe(&as_user("no", "native"), "pvepipe vms plan").ok().notes_that("ciuser", "as no text");
    lab.apply(&as_user("admin", "iso")).ok();
    assert_seed(&lab, &["name: \"admin\"\n  primary_group: \"admin\""], &[]);

    let lab = lab_with_template(json!({"ciuser": "staff"}));
    lab.apply(&clone(user_data("htop"))).ok();
    assert_seed(&lab, &["primary_group: \"staff\""], &[]);
}

#[test]
fn a_colon_in_a_keys_comment_does_not_reach_proxmoxs_yaml() {
    let key = format!("{KEY} work: laptop");
    let lab = lab_with_template(json!({"sshkeys": encoded(&key)}));
    for record in [web(json!({"cloud_init": {"ssh_keys": [key]}})), clone(json!({"name": "inherits"}))] {
        lab.apply(&record).ok();
        assert!(started_with(&lab, "sshkeys").unwrap().ends_with("%20work%20laptop"));
        assert_eq!(lab.without_writes(|| lab.apply(&record).ok()).notes(), [] as [Value; 0]);
    }
    let in_options = json!({"name": "web2", "cloud_init": {"ssh_keys": [format!(r#"command="echo a: b" {KEY}"#)]}});
    refused(&lab, &web(in_options), "invalid_record").says(r#"delivery to "iso""#);
}

#[test]
fn proxmoxs_drive_is_freed_in_a_task_and_a_volume_that_stays_is_removed_or_named() {
    for stays_stuck in [false, true] {
        let lab = Lab::with_cluster(|cluster| cluster.token_acl = Some(vec![Grant::administrator()]));
        lab.pipe(&web(json!({})), "pve-clone").ok();
        let volume = format!("local-lvm:vm-{}-cloudinit", lab.vm("web1").0);
        lab.set_volume_stuck("pve1", &volume, true);
        let freed = volume.clone();
        let recover = Effect::before(move |sim, _| sim.set_volume_stuck("pve1", &freed, stays_stuck));
        lab.inject(Fault::on("DELETE", "*/content/*", recover));
        let run = lab.apply(&web(user_data("htop"))).ok();
        let removal =
            lab.take_writes().into_iter().find(|write| write.params.get("delete").is_some_and(|keys| keys == "ide2"));
        assert_eq!(removal.unwrap().method, "POST");
        assert_eq!(lab.snapshot().volumes.iter().any(|left| left.volid == volume), stays_stuck);
        assert_eq!(run.stderr.contains(&format!("pvesm free {volume}")), stays_stuck);
    }
}
