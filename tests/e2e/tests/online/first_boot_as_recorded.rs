//! Every first boot, after a rerun or a `replace` too, has passed all checks and gets exactly what the record now says.

use pve_sim::Power;
use pvepipe_e2e::{KEY, Lab};
use serde_json::{Value, json};

use crate::fixtures::{
    REPLACE_DB, add_template, addressed, db, imported, lab_with, refused, seed_text, user_data, web, with,
};

const UNTIL_SEEDED: &str = "ci-render | pve-check | pve-image | pve-clone | pve-vm ensure | pve-disk | pve-seed";

fn told_everything(delivery: &str) -> Value {
    let cloud_init = json!({"delivery": delivery, "user": "ops", "ssh_keys": [KEY], "dns_servers": ["10.0.0.53"]});
    with(addressed("10.0.0.5"), json!({"cloud_init": cloud_init}))
}

/// Nothing of [`told_everything`] is left for the guest to read.
#[track_caller]
fn assert_told_nothing(lab: &Lab, name: &str) {
    let config = lab.config(name);
    let seed =
        if lab.snapshot().medium(lab.vm(name).0, "scsi30").is_some() { seed_text(lab, name) } else { String::new() };
    let all = format!("{:?} {seed}", ["ciuser", "sshkeys", "nameserver", "ipconfig0"].map(|key| config.get(key)));
    assert!(["\"ops\"", "ssh-ed25519", "10.0.0."].iter().all(|text| !all.contains(text)), "{all}");
    assert!(all.contains("dhcp"), "{all}");
}

#[test]
fn replace_refuses_an_address_that_another_vm_has_before_anything_stops() {
    let lab = lab_with(&db(addressed("10.0.0.6")));
    lab.apply(&web(addressed("10.0.0.5"))).ok();
    lab.write("db.json", db(addressed("10.0.0.5")).to_string());
    lab.without_writes(|| lab.sh(REPLACE_DB).exits(1).says("address_taken"));
}

#[test]
fn of_two_runs_that_both_passed_preflight_with_one_address_at_most_one_starts() {
    let mac = json!({"nics": [{"bridge": "vmbr0", "mac": "BC:24:11:00:00:07"}], "cloud_init": {}});
    for shared in [addressed("10.0.0.5"), mac] {
        let lab = Lab::default();
        for name in ["one", "two"] {
            lab.pipe(&with(web(shared.clone()), json!({"name": name})), &format!("pve-check >{name}.json")).ok();
        }
        let rest = "pve-clone | pve-vm ensure | pve-seed | pve-vm start";
        lab.sh(&format!("<one.json {rest}")).ok();
        lab.sh(&format!("<two.json {rest}")).fails("address_taken").says("(one)");
        assert!(lab.vm("one").1.running && !lab.vm("two").1.running);
        lab.pipe(&with(web(shared), json!({"name": "two"})), "pvepipe vms apply -allow address_taken").ok();
    }
}

#[test]
fn two_applies_at_once_under_different_names_never_start_two_vms_with_one_address() {
    let lab = Lab::with(|options| options.time_scale = 0.03);
    let applies = ["red", "blue"].map(|prefix| lab.start(&format!("pvepipe k3s apply -var node_name_prefix={prefix}")));
    applies.into_iter().for_each(|apply| drop(apply.wait()));
    let starts = lab.events().into_iter().filter(|event| event.power == Power::Start);
    let mut addresses: Vec<_> = starts.map(|event| event.config["ipconfig0"].clone()).collect();
    addresses.sort();
    assert!(addresses.windows(2).all(|pair| pair[0] != pair[1]), "{addresses:?}");
}

#[test]
fn an_address_that_was_taken_during_a_roll_stops_it_while_the_vm_is_up() {
    let lab = lab_with(&db(addressed("10.0.0.6")));
    lab.write("db.json", db(addressed("10.0.0.5")).to_string());
    lab.write("rival.json", web(addressed("10.0.0.5")).to_string());
    let roll = "pve-roll replace -- sh -c 'pve-vm stop | pve-disk | pve-seed | pve-vm start'";
    lab.sh(&format!("pve-check --replace <db.json >checked; pvepipe vms apply rival.json >/dev/null; {roll} <checked"))
        .fails("address_taken");
    assert!(lab.vm("db").1.running && lab.vm("db").1.boots == 1);
}

#[test]
fn a_vm_that_was_left_half_made_does_not_start_from_what_its_record_no_longer_names() {
    let image = |url: &str| {
        imported(json!({"image": {"url": format!("https://images.example.lan/{url}"), "transfer": "node"}}))
    };
    for (before, after) in [
        (web(json!({})), web(json!({"template": 9100}))),
        (image("one.qcow2"), image("two.qcow2")),
        (image("debian/disk.qcow2"), image("ubuntu/disk.qcow2")),
    ] {
        let lab = Lab::default();
        add_template(&lab, "pve1", 9100, json!({}));
        lab.pipe(&before, UNTIL_SEEDED).ok();
        refused(&lab, &after, "unfinished").says("destroy it with -target");
        lab.pipe(&after, "pve-vm start").fails("unfinished");
        assert_eq!(lab.events(), []);
        lab.pipe(&after, "pvepipe vms destroy -auto-approve").ok();
        lab.apply(&after).ok();
    }
}

#[test]
fn what_a_record_drops_before_the_first_boot_does_not_reach_the_guest() {
    for (before, after) in [
        (told_everything("native"), json!({"cloud_init": {}})),
        (told_everything("native"), json!({})),
        (told_everything("native"), user_data("htop")),
        (told_everything("iso"), user_data("htop")),
        (told_everything("iso"), json!({})),
    ] {
        let lab = Lab::default();
        lab.pipe(&web(before), UNTIL_SEEDED).ok();
        lab.apply(&web(after)).ok();
        assert_told_nothing(&lab, "web1");
    }
}

#[test]
fn nor_does_it_after_a_replace_whose_plan_says_so() {
    for delivery in ["native", "iso"] {
        let lab = lab_with(&db(told_everything(delivery)));
        lab.write("db.json", db(json!({"cloud_init": {"delivery": delivery}})).to_string());
        lab.sh(REPLACE_DB).ok().says("gw=10.0.0.1 -> (removed)");
        assert_told_nothing(&lab, "db");
    }
}

#[test]
fn names_that_differ_only_in_case_are_different() {
    let named = |user: &str, bridge: &str| db(json!({"cloud_init": {"user": user}, "nics": [{"bridge": bridge}]}));
    let lab = lab_with(&named("Bob", "vmbr0"));
    assert_eq!(lab.apply(&named("Bob", "VMBR0")).ok().note("net0")["verb"], "sync");
    assert_eq!(lab.apply(&named("bob", "vmbr0")).ok().note("ciuser")["effect"], "replace");
    lab.pipe(&named("bob", "vmbr0"), "pvepipe vms replace -auto-approve -health true").ok();
    assert_eq!(lab.config("db")["ciuser"], "bob");
}
