//! Clones, templates, imports from other VMs, and migration.

use crate::client::*;
use pve_sim::{Content, Sim};
use serde_json::json;

#[test]
fn clones() {
    for version in VERSIONS {
        let sim = Sim::start(options(version));
        sim.add_container("pve1", 200, "ct");
        Client::new(&sim).expect(
            r#"POST ~/qemu/9000/clone newid=100 storage=nfs => 500 parameter 'storage' not allowed for linked clones
            POST ~/qemu/9000/clone newid=100 target=pve2 => 500 can't clone VM to node 'pve2' (VM uses local storage)
            POST ~/qemu/9000/clone newid=100 full=1 target=pve2 storage=Storage => 500 can't clone to non-shared storage
            POST ~/qemu/9000/clone newid=200 => task …File exists
            PUT ~/qemu/9000/config tags=base onboot=1 => 200
            POST ~/qemu/9000/clone newid=100 full=1 storage=nfs => task OK
            POST ~/qemu/9000/clone newid=100 => 500 unable to create VM 100: config file already exists
            GET ~/qemu/100/config => 200 …"name":"Copy-of-VM-ubuntu-2204-cloudinit"…"onboot":1,"scsi0":"nfs:100/vm-100-disk-0.raw,size=2252M"…"tags":"base"
            POST ~/qemu/100/clone newid=101 full=0 => 500 Linked clone feature is not supported
            POST ~/qemu/100/template => task OK
            POST ~/qemu/100/clone newid=101 target=pve2 name=web => task OK
            GET /nodes/pve2/qemu/101/config => 200 …"scsi0":"nfs:100/base-100-disk-0.raw/101/vm-101-disk-0.qcow2
            DELETE ~/qemu/100 => task base volume…is still in use by linked cloned
            POST /nodes/pve2/qemu/101/config scsi1=Storage:0,import-from=nfs:100/base-100-disk-0.raw => task …owner VM 100 not on local node
            POST ~/qemu vmid=102 scsi0=Storage:0,import-from=local-lvm:base-9000-disk-0 => task OK"#,
        );
        let snapshot = sim.snapshot();
        let of = snapshot.disk(9000, "scsi0").unwrap().content.clone().into();
        assert_eq!(
            snapshot.disk(102, "scsi0").unwrap().content,
            Content::Copy { from: "local-lvm:base-9000-disk-0".into(), of }
        );
        assert_ne!(snapshot.vms[&100].config["smbios1"], snapshot.vms[&101].config["smbios1"]);
    }
}

#[test]
fn of_racing_clones_one_wins() {
    let sim = start();
    let clone = || {
        let client = Client::new(&sim);
        client.outcome(client.send("POST ~/qemu/9000/clone newid=100 full=1"))
    };
    let outcomes = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(clone)).map(|racer| racer.join().unwrap()));
    assert_eq!(outcomes.iter().filter(|outcome| outcome.starts_with("task OK")).count(), 1, "{outcomes:?}");
    assert_eq!(sim.snapshot().volumes.iter().filter(|volume| volume.vmid == 100).count(), 2);
    let refused =
        |outcome: &&String| outcome.contains("config file already exists") || outcome.contains("can't lock file");
    assert_eq!(outcomes.iter().filter(refused).count(), 7, "{outcomes:?}");
    assert!(sim.snapshot().disk(100, "scsi0").is_some());
}

#[test]
fn a_clone_is_named_after_its_first_drive_and_a_stop_undoes_it() {
    let sim = Sim::start(pve_sim::Options { time_scale: 25.0, ..options(pve_sim::Version::V9) });
    let (client, before) = (Client::new(&sim), sim.snapshot());
    let upid = client.data("POST ~/qemu/9000/clone newid=100 name=web full=1");
    eventually("it has a name", || !sim.snapshot().named("web").is_empty());
    let config = &sim.snapshot().vms[&100].config;
    assert_eq!((&*config["lock"], config.contains_key("ide2"), config.get("scsi0")), ("clone", true, None));
    client.data(&format!("DELETE ~/tasks/{}", upid.as_str().unwrap()));
    assert_like("clone", &client.task_outcome(upid.as_str().unwrap()), "task clone failed");
    assert_eq!(sim.snapshot(), before);
}

#[test]
fn migration() {
    let sim = start();
    let client = Client::new(&sim);
    sim.add_file("pve1", "local:iso/seed.iso", b"seed");
    client.expect("POST ~/qemu/9000/clone newid=100 => task OK");
    sim.set_content("pve1", "local-lvm:vm-100-disk-0", Content::Data("precious".into()));
    sim.set_content("pve2", "local-lvm:vm-100-disk-0", Content::Blank);
    sim.set_offline("pve3", true);
    client.expect(
        r#"POST ~/qemu/100/migrate target=pve1 => 400 …target is local node.
        POST ~/qemu/100/migrate target=pve3 => task migration aborted…Can't connect to destination address
        POST ~/qemu/100/migrate target=pve2 targetstorage=local-zfs => task migration aborted…cannot migrate from storage type
        PUT ~/qemu/100/config ide0=local:iso/seed.iso,media=cdrom => 200
        POST ~/qemu/100/migrate target=pve2 => task migration aborted…local cdrom image
        PUT ~/qemu/100/config delete=ide0 => 200
        POST ~/qemu/100/migrate target=pve2 => task OK
        GET /nodes/pve2/qemu/100/config => 200 …"scsi0":"local-lvm:vm-100-disk-1,size=2252M""#,
    );
    let snapshot = sim.snapshot();
    assert_eq!(snapshot.disk(100, "scsi0").unwrap().content, Content::Data("precious".into()));
    let places: Vec<_> =
        snapshot.volumes.iter().filter(|volume| volume.vmid == 100).map(|volume| volume.node.as_deref()).collect();
    assert_eq!(places, [Some("pve2"); 3]);

    sim.add_vm("pve1", 101, json!({"scsi0": "Storage:base-300-disk-0/vm-101-disk-0,size=1G"}), false);
    client.expect("POST ~/qemu/101/migrate target=pve2 => task migration aborted…as it's a clone of");
}
