//! Fields that no provisioning needs, but that a client must put up with.

use crate::client::*;
use pve_sim::{Sim, Version};
use serde_json::{Value, json};

#[test]
fn a_vms_status() {
    for (version, memhost) in [(Version::V8, None), (Version::V9, Some(&json!(0)))] {
        let sim = Sim::start(options(version));
        sim.add_vm("pve1", 100, json!({"net1": "virtio,bridge=vmbr0", "vga": "std", "agent": "1"}), true);
        let status = Client::new(&sim).data("GET ~/qemu/100/status/current");
        assert_eq!(status["nics"], json!({"tap100i1": {"netin": 0, "netout": 0}}));
        assert_eq!(status["agent"], 1);
        assert_eq!(status.get("clipboard"), Some(&Value::Null));
        assert_eq!(status.get("memhost"), memhost);
        assert_eq!(status.get("diskread"), None);
    }
}

#[test]
fn nodes_storages_and_logins() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"scsi0": "nfs:100/vm-100-disk-0.raw"}), false);
    sim.add_user("ops@pve", "secret", sim.least_privileges());
    Client::new(&sim).expect(&format!(
        r#"GET /nodes => 200 …"node":"pve1"…"ssl_fingerprint":"{}"
        GET /cluster/resources => 200 …"diskread":0…"cgroup-mode":2
        GET ~/network type=any_bridge => 200 …"bridge_ports":""
        GET ~/storage storage=nfs => 200 …"used_fraction":0.0
        GET ~/storage/nfs/content => 200 …"ctime":…"used":419430400,"parent":null"#,
        sim.fingerprint()
    ));
    let login = Client::new(&sim).data("POST /access/ticket username=ops@pve password=secret");
    assert_eq!(login["cap"]["nodes"], json!({"Sys.AccessNetwork": 1}));
    assert_eq!(login.get("clustername"), None);
}
