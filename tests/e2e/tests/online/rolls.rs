//! `replace` and `restart`.

use pve_sim::{Content, Effect, Fault, Power};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{QFENCE, add_template, add_tofu_nodes, kill_after, signalled};

const NEW_IMAGE: &str = "-var image_source=https://images.example.lan/debian-14.qcow2";

fn replace(options: &str) -> String {
    format!("pvepipe k3s replace -auto-approve {options}")
}

/// Three adopted nodes, with something on each disk.
fn live_cluster() -> Lab {
    let lab = Lab::default();
    add_tofu_nodes(&lab, true);
    for volume in
        lab.snapshot().volumes.iter().filter(|volume| volume.volid.contains("vm-20") && volume.volid.contains("disk"))
    {
        lab.set_content("proxmox", &volume.volid, Content::Data(volume.volid.clone()));
    }
    lab.sh("pvepipe k3s apply -adopt").ok();
    lab
}

fn ups_and_downs(lab: &Lab) -> Vec<(u32, Power)> {
    lab.events().iter().map(|event| (event.vmid, event.power)).collect()
}

fn one_at_a_time(vmids: &[u32]) -> Vec<(u32, Power)> {
    vmids.iter().flat_map(|&vmid| [(vmid, Power::Stop), (vmid, Power::Start)]).collect()
}

#[test]
fn a_new_image_is_rolled_out_node_by_node_with_the_primary_last() {
    let lab = live_cluster();
    let before = lab.snapshot();
    let hooks = ["before", "after", "health"]
        .map(|hook| format!(r#"-{hook} 'echo {hook} $PVEPIPE_VMID $(jq -r .name) >>hooks'"#))
        .join(" ");
    lab.sh(&replace(&format!("{NEW_IMAGE} {hooks} -parallelism 1"))).ok();
    assert_eq!(ups_and_downs(&lab), one_at_a_time(&[202, 203, 201]));
    let first = "health 201 k3s-dev-1\nhealth 203 k3s-dev-3\nbefore 202 k3s-dev-2\nafter 202 k3s-dev-2\nhealth 202 k3s-dev-2\nhealth 201";
    assert!(lab.read("hooks").starts_with(first), "{}", lab.read("hooks"));
    let after = lab.snapshot();
    for vmid in 201..=203 {
        let (config, content) = (&after.vms[&vmid].config, |slot| after.disk(vmid, slot).unwrap().content.clone());
        assert!(matches!(content("virtio0"), Content::Image { file, .. } if file.contains("debian-14")));
        assert_eq!(
            [content("virtio1"), content("virtio2")],
            [Content::Data(format!("Storage:vm-{vmid}-disk-1")), Content::Blank]
        );
        assert!(
            ["net0", "smbios1", "keyboard", "boot"].iter().all(|key| config[*key] == before.vms[&vmid].config[*key])
        );
        assert!(
            config["virtio0"].ends_with("size=64G")
                && config["virtio1"].contains("serial=longhorn")
                && !config.contains_key("ide2")
        );
        assert_eq!(after.volumes.iter().filter(|volume| volume.vmid == vmid).count(), 3);
    }
    lab.without_writes(|| {
        lab.sh(&replace(&format!("{NEW_IMAGE} -health true"))).ok();
        assert!(
            lab.sh(&format!("pvepipe k3s plan -detailed-exitcode {NEW_IMAGE}")).ok().notes_beyond_the_tie().is_empty()
        );
    });
}

#[test]
fn more_than_one_vm_is_never_rolled_without_a_health_command() {
    let lab = live_cluster();
    lab.without_writes(|| lab.sh(&replace(NEW_IMAGE)).exits(1).says("-health"));
}

#[test]
fn nothing_goes_down_while_another_node_is_sick_or_stopped() {
    let lab = live_cluster();
    lab.sh(&replace("-target k3s-dev-2 -health '[ $PVEPIPE_VMID != 203 ]' -health-timeout 0"))
        .fails("unhealthy")
        .says("k3s-dev-2 stays up");
    lab.admin("POST", "/nodes/proxmox/qemu/201/status/stop", json!({})).unwrap();
    lab.sh(&replace("-target k3s-dev-2 -health true")).fails("unhealthy").says("k3s-dev-1 is not running");
    assert_eq!(ups_and_downs(&lab), [(201, Power::Stop)]);
}

#[test]
fn a_node_that_never_rejoins_halts_the_roll_with_its_old_root_kept() {
    let lab = live_cluster();
    let before = lab.snapshot();
    lab.take_writes();
    let sick = format!(
        "{NEW_IMAGE} -after 'touch sick-$PVEPIPE_VMID' -health '[ ! -e sick-$PVEPIPE_VMID ]' -health-timeout 0"
    );
    lab.sh(&replace(&sick)).fails("unhealthy").says("Storage:vm-202-disk-0 is kept");
    let halted = lab.snapshot();
    assert!(lab.take_writes().iter().all(|write| !write.path.contains("/201/") && !write.path.contains("/203/")));
    assert!(
        before
            .volumes
            .iter()
            .filter(|volume| !volume.volid.contains("cloudinit"))
            .all(|volume| halted.volumes.contains(volume))
    );
    lab.without_writes(|| {
        lab.sh(&format!("pvepipe k3s apply {NEW_IMAGE} -var vcpu=8 -target k3s-dev-2")).ok().says("run replace again");
        lab.sh("pvepipe k3s restart -auto-approve -target k3s-dev-3 -health true")
            .exits(1)
            .says("run replace again first");
    });
    lab.sh(&replace(&sick)).fails("unhealthy");
    assert_eq!((lab.snapshot().vms, lab.snapshot().volumes), (halted.vms, halted.volumes));
    lab.sh(&replace(&format!("{NEW_IMAGE} -health true"))).ok();
    assert_eq!(ups_and_downs(&lab), one_at_a_time(&[202, 203, 201]));
    assert!(lab.snapshot().vms.values().all(|vm| !vm.config.contains_key("unused0")));
}

#[test]
fn a_halted_node_is_built_again_from_corrected_variables_or_on_request() {
    for (options, image) in [
        ("-var image_source=https://images.example.lan/fixed.qcow2", "fixed"),
        (&format!("{NEW_IMAGE} -again"), "debian-14"),
    ] {
        let lab = live_cluster();
        lab.sh(&replace(&format!("{NEW_IMAGE} -target k3s-dev-2 -after false -health true"))).fails("command_failed");
        lab.sh(&replace(&format!("{options} -target k3s-dev-2 -health true"))).ok();
        let snapshot = lab.snapshot();
        assert_eq!(ups_and_downs(&lab), one_at_a_time(&[202, 202]));
        assert!(
            matches!(&snapshot.disk(202, "virtio0").unwrap().content, Content::Image { file, .. } if file.contains(image))
        );
        assert_eq!(snapshot.volumes.iter().filter(|volume| volume.vmid == 202).count(), 3);
    }
}

#[test]
fn named_nodes_are_replaced_once_each_wherever_the_roll_was_killed() {
    let both = replace("-target k3s-dev-2 -target k3s-dev-3 -health true");
    for (method, path, nth) in [
        ("PUT", "*/202/config", 1),
        ("POST", "*/202/status/start", 1),
        ("PUT", "*/203/config", 2),
        ("POST", "*/203/config", 1),
        ("POST", "*/203/config", 3),
    ] {
        let lab = live_cluster();
        assert!(signalled(&lab, &both, "KILL", |kill| Fault::on(method, path, kill).nth(nth)).1);
        lab.sh(&both).ok();
        assert_eq!(ups_and_downs(&lab), one_at_a_time(&[202, 203]), "{method} {path} {nth}");
        assert!(
            lab.snapshot()
                .vms
                .values()
                .all(|vm| vm.config.get("description").is_none_or(|text| !text.contains("roll=")))
        );
    }
}

#[test]
fn a_second_roll_steps_back_when_it_sees_the_first() {
    let lab = live_cluster();
    lab.inject(
        Fault::on(
            "PUT",
            "*/202/config",
            Effect::after(|sim, _| {
                let draining = sim.snapshot().vms[&203].config["description"].clone() + " roll=restart:draining";
                sim.admin("PUT", "/nodes/proxmox/qemu/203/config", json!({"description": draining})).unwrap();
            }),
        )
        .with_param("description", "*draining*"),
    );
    lab.sh("pvepipe k3s restart -auto-approve -target k3s-dev-2 -health true").fails("conflict");
    assert_eq!(lab.events(), []);
}

#[test]
fn a_clone_on_another_node_gets_its_new_root_by_way_of_a_scratch_clone() {
    let lab = Lab::default();
    add_template(&lab, "pve1", 9100, json!({}));
    lab.set_content("pve1", "local-lvm:base-9100-disk-0", Content::Data("next release".into()));
    lab.sh(&format!("pvepipe qfence apply {QFENCE}")).ok();
    let before = lab.snapshot();
    let roll = format!("pvepipe qfence replace -auto-approve -health true {QFENCE} -var template_vm_id=9100");
    kill_after(&lab, &roll, "POST", "*/migrate");
    lab.sh(&roll).ok();
    let after = lab.snapshot();
    assert!(after.vms.keys().eq(before.vms.keys()) && after.volumes.len() == before.volumes.len());
    for name in ["qfence-east", "qfence-west", "qfence-witness"] {
        let root = after.disk(lab.vm(name).0, "scsi0").unwrap();
        assert!(
            format!("{:?}", root.content).contains("next release")
                && root.size == 32 << 30
                && lab.vm(name).1.boots == 2
        );
    }
}

#[test]
fn a_target_is_the_only_vm_taken_whatever_an_earlier_roll_left() {
    let lab = live_cluster();
    lab.sh(&replace("-target k3s-dev-3 -before false -health true")).fails("command_failed");
    assert!(!lab.sh("pvepipe k3s plan").ok().stderr.contains("has not finished"));
    lab.sh(&replace("-target k3s-dev-2 -after false -health true")).fails("command_failed");
    lab.without_writes(|| lab.sh(&replace("-target k3s-dev-1 -health true")).exits(1).says("with -target k3s-dev-2"));
    assert_eq!(ups_and_downs(&lab), one_at_a_time(&[202]));
    assert!(!lab.config("k3s-dev-3")["description"].contains("roll="));
}

#[test]
fn replace_shows_the_settings_that_it_will_change_and_restart_says_that_it_will_not() {
    let lab = live_cluster();
    lab.without_writes(|| {
        lab.sh("pvepipe k3s replace -target k3s-dev-2 -health true -var memory_mib=8192")
            .exits(1)
            .says("16384 -> 8192");
        lab.sh("pvepipe k3s restart -auto-approve -health true -var memory_mib=8192").ok().says("apply first");
    });
}

#[test]
fn the_last_try_of_a_health_command_is_not_cut_short() {
    let lab = live_cluster();
    // It passes only on a try that ends after the time for beginning one is up.
    let health = r#"[ $PVEPIPE_VMID != 202 ] || { [ -e tried ] && sleep 5 || { touch tried; sleep 27; false; }; }"#;
    lab.sh(&format!("pvepipe k3s restart -auto-approve -target k3s-dev-2 -health-timeout 30 -health '{health}'")).ok();
    assert_eq!(ups_and_downs(&lab), one_at_a_time(&[202]));
}
