//! Create, config, power and destroy.

use crate::client::*;
use pve_sim::{Content, Effect, Fault, GIB, Options, Power, Sim, Version};
use serde_json::json;

#[test]
fn a_stopped_vm_from_create_to_destroy() {
    for version in VERSIONS {
        let sim = Sim::start(options(version));
        sim.add_file("pve1", "local:import/a.qcow2", &qcow2(3 * GIB));
        sim.add_file("pve1", "local:iso/seed.iso", &[0; 2048]);
        let (client, before) = (Client::new(&sim), sim.snapshot());
        client.expect(
            r#"POST ~/qemu vmid=100 memory=1024 cores=2 net0=virtio,bridge=vmbr0 virtio0=local-lvm:0,import-from=local:import/a.qcow2 scsi1=local-lvm:1024 => task OK
            POST /nodes/pve2/qemu vmid=100 => 500 unable to create VM 100 - VM 100 already exists on node 'pve1'
            GET ~/qemu/100/config => 200 {"boot":"order=scsi1;net0","cores":2,"memory":"1024"…disk-0,size=1T"…disk-1,size=3G"
            PUT ~/qemu/100/config tags=B;a;b description=hi+%0A sata0=local:iso/seed.iso,media=cdrom ide2=local-lvm:cloudinit => 200 null
            GET ~/qemu/100/config => 200 {"boot":"order=scsi1;net0;sata0"…"description":"hi","ide2":"local-lvm:vm-100-cloudinit,media=cdrom"…"tags":"a;b"
            PUT ~/qemu/100/config ide2=local-lvm:cloudinit => 500 lvcreate…already exists
            PUT ~/qemu/100/config ide0=local-lvm:cloudinit => 500 ide0 - cloud-init drive is already attached at 'ide2'
            PUT ~/qemu/100/config ide0=local:iso/none.iso,media=cdrom => 500 volume 'local:iso/none.iso' does not exist
            PUT ~/qemu/100/config tags= ide2=none,media=cdrom scsi1=local-lvm:2 => 200
            GET ~/qemu/100/config => 200 …"scsi1":"local-lvm:vm-100-disk-2,size=2G"…"tags":" ","unused0":"local-lvm:vm-100-disk-0"
            PUT ~/qemu/100/unlink idlist=unused0 => 200
            PUT ~/qemu/100/resize disk=virtio0 size=1G => task shrinking disks is not supported
            PUT ~/qemu/100/resize disk=virtio0 size=4G digest=0 => task checksum mismatch
            PUT ~/qemu/100/resize disk=virtio0 size=%2B1024 => task OK
            GET ~/qemu/100/config => 200 …size=3145729K
            POST ~/qemu/100/config cores=1 digest=0 => 500 checksum mismatch (file change by other user?)
            PUT ~/qemu/100/config protection=1 => 200
            DELETE ~/qemu/100 => 500 can't remove VM 100 - protection mode enabled
            PUT ~/qemu/100/config delete=scsi1 => 500 can't remove drive 'scsi1' - protection mode enabled"#,
        );
        let (snapshot, digest) = (sim.snapshot(), client.data("GET ~/qemu/100/config")["digest"].take());
        assert_eq!(snapshot.volumes.iter().filter(|volume| volume.vmid == 100).count(), 2);
        let root = snapshot.disk(100, "virtio0").unwrap();
        assert!(matches!(&root.content, Content::Image { file, .. } if file == "local:import/a.qcow2"));
        assert_eq!(root.size, 3 * GIB + (4 << 20));
        client.expect(&format!(
            "PUT ~/qemu/100/config protection=0 net0=virtio,bridge=vmbr0 digest={} => 200",
            digest.as_str().unwrap()
        ));
        assert_ne!(sim.snapshot().vms[&100].config["net0"], snapshot.vms[&100].config["net0"]);
        client.expect("DELETE ~/qemu/100 => task OK");
        assert_eq!(sim.snapshot(), before);
    }
}

#[test]
fn a_slow_import_by_put_answers_596_and_goes_on() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({}), false);
    let slots = (0..31).map(|number| format!("scsi{number}"));
    let imports: String =
        slots.map(|slot| format!(" {slot}=Storage:0,import-from=local-lvm:base-9000-disk-0")).collect();
    Client::new(&sim).expect(&format!("PUT ~/qemu/100/config {imports} => 596"));
    sim.settle();
    assert_eq!(sim.snapshot().vms[&100].config.len(), 31);
}

#[test]
fn a_failed_write_leaves_earlier_keys_pending() {
    let sim = start();
    Client::new(&sim).expect(
        r#"POST ~/qemu vmid=100 => task OK
        PUT ~/qemu/100/config acpi=0 boot=order=scsi5 => 500 invalid bootorder: device 'scsi5' does not exist
        GET ~/qemu/100/pending => 200 [{"key":"acpi","pending":0}
        POST ~/qemu/100/status/start => task OK
        GET ~/qemu/100/config current=1 => 200 {"acpi":0"#,
    );
}

#[test]
fn a_running_vm_takes_only_what_can_be_hot_plugged() {
    let sim = start();
    let client = Client::new(&sim);
    client.expect(
        r#"POST ~/qemu vmid=100 cores=1 scsi0=local-lvm:1 ide2=local-lvm:cloudinit start=1 => task OK
        PUT ~/qemu/100/config cores=2 ciuser=ops scsi0=local-lvm:vm-100-disk-0,iothread=0 scsi1=local-lvm:1 sata0=local-lvm:1 => 200
        GET ~/qemu/100/config => 200 …"cores":2
        GET ~/qemu/100/config current=1 => 200 …"ciuser":"ops","cores":1…"scsi1"
        PUT ~/qemu/100/config scsi1=none,media=cdrom => 400 …hotplug problem - unable to change media type
        PUT ~/qemu/100/config revert=scsi1,boot => 200
        POST ~/qemu/100/status/start => task VM 100 already running
        DELETE ~/qemu/100 => 500 VM 100 is running - destroy failed"#,
    );
    assert_eq!(sim.snapshot().vms[&100].pending.keys().collect::<Vec<_>>(), ["cores", "sata0", "scsi0"]);
    client.expect("POST ~/qemu/100/status/reboot => task OK");
    sim.settle();
    let events = sim.events();
    let seen: Vec<_> = events.iter().map(|event| (event.power, &*event.config["cores"])).collect();
    assert_eq!(seen, [(Power::Start, "1"), (Power::Stop, "1"), (Power::Start, "2")]);
    assert_ne!(events[0].instance_id, events[2].instance_id);
    assert_eq!(sim.snapshot().vms[&100].boots, 2);
}

#[test]
fn what_is_missing_shows_only_at_start() {
    let sim = start();
    sim.add_file("pve1", "local:iso/seed.iso", b"seed");
    sim.admin("POST", "/nodes/pve1/qemu", json!({"vmid": 101, "net0": "virtio,bridge=vmbr7", "start": true})).unwrap();
    Client::new(&sim).expect(
        "POST ~/qemu/101/status/start => task start failed…bridge 'vmbr7' does not exist
        POST ~/qemu/9000/status/start => task you can't start a vm if it's a template
        POST ~/qemu vmid=100 ide0=local:iso/seed.iso,media=cdrom ide2=local-lvm:cloudinit cicustom=user=local:snippets/a => task OK
        DELETE ~/storage/local/content/local:iso/seed.iso => task OK
        DELETE ~/storage/local/content/local%3Aiso%2Fseed.iso => task OK
        POST ~/qemu/100/status/start => task volume 'local:iso/seed.iso' does not exist
        PUT ~/qemu/100/config delete=ide0 => 200
        POST ~/qemu/100/status/start => task volume 'local:snippets/a' does not exist",
    );
    assert_eq!(sim.events(), []);
}

#[test]
fn a_guest_that_ignores_shutdown_holds_the_lock() {
    let sim = start();
    let client = Client::new(&sim);
    sim.add_vm("pve1", 100, json!({}), true);
    sim.set_ignores_shutdown(100, true);
    client.expect("POST ~/qemu/100/status/shutdown timeout=1 => task VM quit/powerdown failed - got timeout");
    let shutdown = client.data("POST ~/qemu/100/status/shutdown timeout=86400");
    eventually("the shutdown has the lock", || client.send("PUT ~/qemu/100/cloudinit").status.starts_with("500"));
    client.expect(
        "POST ~/qemu/100/status/stop => task can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout
        GET ~/tasks source=active => 200 …qmshutdown…RUNNING
        POST ~/qemu/100/status/stop overrule-shutdown=1 => task",
    );
    assert_like("shutdown", &client.task_outcome(shutdown.as_str().unwrap()), "task received interrupt");
}

#[test]
fn ha_only_files_a_request() {
    let stopping = |time_scale| {
        let sim = Sim::start(Options { time_scale, ..options(Version::V9) });
        sim.add_vm("pve1", 100, json!({}), true);
        sim.set_ha(100, true);
        Client::new(&sim).expect("POST ~/qemu/100/status/stop => task OK…Requesting HA stop");
        sim
    };
    let slow = stopping(10.0);
    Client::new(&slow).expect(r#"GET ~/qemu/100/status/current => 200 …"status":"running"…"managed":1"#);
    let quick = stopping(0.002);
    quick.settle();
    Client::new(&quick).expect(
        "DELETE ~/qemu/100 => 500 …used in HA resources
        DELETE ~/qemu/100 purge=1 => task OK",
    );
}

#[test]
fn the_cluster_list_lags_and_the_node_list_does_not() {
    let sim = Sim::start(Options { time_scale: 5.0, ..options(Version::V9) });
    sim.add_vm("pve1", 100, json!({"name": "old"}), false);
    sim.admin("DELETE", "/nodes/pve1/qemu/100", json!(null)).unwrap();
    for vmid in [100, 101] {
        sim.admin("POST", "/nodes/pve1/qemu", json!({"vmid": vmid, "name": "new", "tags": "t"})).unwrap();
    }
    Client::new(&sim).expect(
        r#"GET /cluster/resources type=vm => 200 …"name":"old"…"tags":"t"…"vmid":101,"node":"pve1","status":"unknown","tags":"t"}
        GET ~/qemu => 200 …"name":"new"…"name":"new""#,
    );
}

#[test]
fn a_vm_being_created_is_a_nameless_lock() {
    let sim = start();
    let client = Client::new(&sim);
    sim.inject(Fault::on("POST", "*/qemu", Effect::HangTask));
    client.data("POST ~/qemu vmid=100 name=web tags=a");
    client.expect(r#"GET ~/qemu/100/config => 200 {"lock":"create","digest""#);
    sim.settle();
    sim.resume_tasks();
    eventually("the name is listed", || client.data("GET /cluster/resources type=vm")[0]["name"] == "web");
}
