//! Versions, resolvers and replication jobs.

use crate::client::*;
use pve_sim::{Grant, Sim, Version};
use serde_json::json;

#[test]
fn a_release_before_8_4_takes_no_disk_image() {
    let sim = Sim::start(options(Version::V8));
    let client = Client::new(&sim);
    let download = "POST ~/storage/local/download-url url=https://images.invalid/a content=import filename=a.qcow2";
    client.expect(&format!(
        r#"GET /version => 200 {{"release":"8.4","version":"8.4.21"
        {download} => task OK"#
    ));
    sim.set_release("8.3.5");
    client.expect(&format!(
        r#"GET /version => 200 {{"release":"8.3","version":"8.3.5"
        {download} => 400 …invalid filename or wrong extension"#
    ));
}

#[test]
fn each_node_has_a_resolver() {
    let mut options = options(Version::V9);
    options.cluster.nodes[1] = serde_json::from_value(json!({"name": "pve2", "dns": {"dns1": "192.0.2.2"}})).unwrap();
    let sim = Sim::start(options);
    Client::new(&sim).expect("GET ~/dns => 403 Permission check failed (/nodes/pve1, Sys.Audit)");
    Client::with_token(&sim, &sim.add_token(vec![Grant::new("/nodes", &["Sys.Audit"])])).expect(
        r#"GET ~/dns => 200 {"search":"example.lan","dns1":"192.0.2.53"}
        GET /nodes/pve2/dns => 200 {"dns1":"192.0.2.2"}"#,
    );
}

#[test]
fn a_replication_job_holds_a_vm_until_it_is_purged() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({}), false);
    sim.add_replication_job(100, "pve2");
    Client::with_token(&sim, &sim.add_token(vec![])).expect("GET /cluster/replication => 200 []");
    Client::new(&sim).expect(
        r#"GET /cluster/replication => 200 [{"id":"100-0","type":"local","guest":100,"jobnum":0…"target":"pve2"}]
        PUT ~/qemu/100/config scsi0=local-lvm:1 => 500 cannot add non-replicatable volume to a replicated VM
        PUT ~/qemu/100/config scsi0=local-lvm:1,replicate=0 scsi1=local-zfs:1 => 200
        DELETE ~/qemu/100 => 500 There is a replication job '100-0' for guest '100' - Please remove that first.
        DELETE ~/qemu/100 purge=1 => task OK
        GET /cluster/replication => 200 []"#,
    );
}
