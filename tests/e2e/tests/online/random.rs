//! Random records against random existing VMs, from fixed seeds.

use fastrand::Rng;
use pve_sim::{Content, Version};
use pvepipe_e2e::{KEY, Lab};
use serde_json::{Map, Value, json};

use crate::fixtures::user_data;

const VMS_A_CLUSTER: u32 = 12;
const SLOTS: [&str; 4] = ["scsi1", "virtio1", "sata0", "virtio5"];
const STORAGES: [&str; 3] = ["local-lvm", "Storage", "local-zfs"];

/// Settings that no record here names.
const FOREIGN: [(&str, &str); 4] =
    [("keyboard", "fr"), ("balloon", "0"), ("vga", "qxl,memory=32"), ("hotplug", "disk")];

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Each field, with an even chance.
fn some_of(rng: &mut Rng, fields: Value) -> Map<String, Value> {
    fields.as_object().unwrap().clone().into_iter().filter(|_| rng.bool()).collect()
}

fn existing(rng: &mut Rng, vmid: u32) -> Value {
    let line = |rng: &mut Rng, number| {
        let options =
            pick(rng, &["", ",cache=none,discard=ignore", ",aio=native,backup=0", ",discard=on,cache=writeback"]);
        format!(
            "{}:vm-{vmid}-disk-{number}{options},size={}",
            pick(rng, &STORAGES),
            pick(rng, &["2252M", "8G", "16384M", "1T"])
        )
    };
    let fields = json!({
        "cores": rng.u32(1..=2), "memory": pick(rng, &["1024", "current=2048"]), "cpu": pick(rng, &["host", "cputype=kvm64,flags=+aes"]),
        "onboot": rng.u8(..2), "tags": pick(rng, &["theirs", "a;theirs"]), "description": "Their notes", "ciuser": "them",
        "agent": "enabled=0,type=virtio", "ide2": format!("local-lvm:vm-{vmid}-cloudinit,media=cdrom"), "boot": "order=scsi0",
        "net0": format!("e1000=BC:24:11:00:01:{:02X},bridge=vmbr0,rate=10", vmid % 256), "unused0": format!("Storage:vm-{vmid}-disk-9"),
    });
    let mut config = some_of(rng, fields);
    config.extend(some_of(rng, Value::from_iter(FOREIGN)));
    config.extend([("name".into(), format!("vm{vmid}").into()), ("scsi0".into(), line(rng, 0).into())]);
    for (index, slot) in SLOTS.into_iter().enumerate() {
        config.extend(rng.bool().then(|| (slot.into(), line(rng, index + 1).into())));
    }
    config.into()
}

fn record(rng: &mut Rng, vmid: u32) -> Value {
    let disk = |rng: &mut Rng| {
        let options = json!({"discard": rng.bool(), "cache": pick(rng, &["none", "writeback"]), "backup": rng.bool()});
        let mut disk = some_of(rng, options);
        disk.extend([
            ("storage".into(), pick(rng, &STORAGES).into()),
            ("size_gib".into(), pick(rng, &[4, 8, 16, 20]).into()),
        ]);
        disk
    };
    let nic = json!({"bridge": "vmbr0", "vlan": rng.u16(1..9), "firewall": rng.bool(), "address": format!("10.1.0.{}/24", vmid % 256)});
    let options = json!({"agent": rng.bool(), "ostype": "l26", "tablet": rng.bool(), "cpulimit": 2});
    let fields = json!({
        "cores": rng.u32(2..=4), "memory_mib": pick(rng, &[2048, 4096]), "cpu": pick(rng, &["host", "kvm64"]), "on_boot": rng.bool(),
        "tags": [pick(rng, &["a", "B"])], "description": pick(rng, &["", "Ours, 100% & more\n\n  indented"]), "boot_order": ["scsi0"],
        "nics": [some_of(rng, nic), {"model": "virtio"}], "options": some_of(rng, options),
        "cloud_init": pick(rng, &[json!({"user": "ops", "ssh_keys": [KEY]}), user_data("a")["cloud_init"].clone()]),
    });
    let mut record = some_of(rng, fields);
    let mut disks = vec![disk(rng)];
    if vmid.is_multiple_of(2) {
        record.insert("template".into(), 9000.into());
        disks[0].insert("storage".into(), "local-lvm".into());
    } else {
        record.insert("image".into(), json!({"url": "https://images.example.lan/base.qcow2", "transfer": "node"}));
        disks[0].insert("from_image".into(), true.into());
    }
    for slot in SLOTS {
        disks.extend(rng.bool().then(|| disk(rng).into_iter().chain([("interface".into(), slot.into())]).collect()));
    }
    record.extend([
        ("name".into(), json!(format!("vm{vmid}"))),
        ("node".into(), pick(rng, &["pve1", "pve2"]).into()),
        ("disks".into(), json!(disks)),
    ]);
    record.into()
}

fn check_round(lab: &Lab, records: &Value) {
    let before = lab.snapshot();
    let plan = lab.without_writes(|| lab.pipe(records, "pvepipe vms plan -adopt").ok());
    let apply = lab.pipe(records, "pvepipe vms apply -adopt").ok();
    let after = lab.snapshot();
    for (planned, applied) in plan.records().iter().zip(apply.records()) {
        let (status, vmid) = (&applied["status"], applied["status"]["vmid"].as_u64().unwrap() as u32);
        assert_eq!(planned["status"]["changes"], status["changes"], "{applied}");
        let Some(old) = before.vms.get(&vmid) else { continue };
        let new = &after.vms[&vmid];
        // What the plan named is all that changed, and Proxmox holds back just what it said would wait.
        let said = |key: &str, effect: Option<&str>| {
            status["changes"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|change| change["setting"] == key && effect.is_none_or(|effect| change["effect"] == effect))
        };
        for key in old.config.keys().chain(new.config.keys()).filter(|key| *key != "description") {
            assert!(
                old.config.get(key) == new.config.get(key) || said(key, None),
                "{key} of {old:?} changed unannounced: {applied}"
            );
        }
        for key in new.pending.keys().filter(|key| !old.pending.contains_key(*key)) {
            assert!(said(key, Some("restart")), "{key} of {old:?} is pending: {applied}");
        }
        for key in new.config.keys().filter(|key| said(key, Some("restart"))) {
            assert!(new.pending.contains_key(key), "{key} of {old:?} is not pending: {applied}");
        }
        assert_eq!((&old.node, old.running, old.boots), (&new.node, new.running, new.boots));
        assert!(old.config.get("net0").is_none_or(|card| Some(card) == new.config.get("net0")), "{applied}");
        assert!(old.config.get("tags").is_none_or(|tags| tags.split(';').all(|tag| new.config["tags"].contains(tag))));
        assert!(
            applied.get("description").is_some()
                || !old.config.get("description").is_some_and(|text| text.starts_with("Their"))
                || new.config["description"].starts_with("Their notes")
        );
        for slot in old.config.keys().filter(|slot| before.disk(vmid, slot).is_some()) {
            let (was, is) = (before.disk(vmid, slot).unwrap(), after.disk(vmid, slot).unwrap());
            assert!(
                (&was.volid, &was.content) == (&is.volid, &is.content) && was.size <= is.size,
                "{was:?} became {is:?}"
            );
        }
    }
    lab.without_writes(|| lab.pipe(records, "pvepipe vms apply").ok());
}

#[test]
fn apply_does_what_plan_said_once_and_loses_nothing() {
    let clusters = std::env::var("PVEPIPE_RANDOM_CLUSTERS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..clusters {
        println!("seed {seed}");
        let (mut rng, vmids) = (Rng::with_seed(seed), 300..300 + VMS_A_CLUSTER);
        let lab = Lab::with(|options| options.version = pick(&mut rng, &[Version::V8, Version::V9]));
        for vmid in vmids.clone().skip(4) {
            lab.add_vm("pve1", vmid, existing(&mut rng, vmid), rng.u8(..4) > 0);
        }
        for volume in
            lab.snapshot().volumes.iter().filter(|volume| volume.vmid != 9000 && volume.volid.contains("disk"))
        {
            lab.set_content("pve1", &volume.volid, Content::Data(volume.volid.clone()));
        }
        // The first round makes some VMs and adopts the rest. The second meets what the first left, pending changes too.
        for _ in 0..2 {
            check_round(&lab, &vmids.clone().map(|vmid| record(&mut rng, vmid)).collect());
        }
    }
}
