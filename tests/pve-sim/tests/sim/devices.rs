//! Who may give a VM a host's directory, its random source or a custom CPU model.

use crate::client::*;
use pve_sim::{Grant, Sim, Version};
use serde_json::json;

fn with_cpu_model(version: Version) -> Sim {
    let mut options = options(version);
    options.cluster.cpu_models.push("fleet".into());
    Sim::start(options)
}

fn also_granted<'a>(sim: &'a Sim, path: &str, privilege: &str) -> Client<'a> {
    let mut acl = sim.least_privileges();
    acl.push(Grant::new(path, &[privilege]));
    Client::with_token(sim, &sim.add_token(acl))
}

#[test]
fn a_mapping_is_needed_to_create_set_and_clone() {
    let cases = [
        (Version::V8, "virtiofs0=share", "/mapping/dir/share"),
        (Version::V9, "virtiofs0=share", "/mapping/dir/share"),
        (Version::V8, "rng0=/dev/hwrng", "/mapping/hwrng"),
        (Version::V9, "rng0=/dev/hwrng", "/mapping/hwrng"),
        (Version::V9, "cpu=custom-fleet", "/mapping/cpu/fleet"),
    ];
    for (version, setting, path) in cases {
        let sim = with_cpu_model(version);
        let refusal = format!("403 Permission check failed ({path}, Mapping.Use)");
        Client::new(&sim).expect(&format!(
            "POST ~/qemu vmid=100 {setting} => {refusal}
            POST ~/qemu/9000/config {setting} => …Permission check failed ({path}, Mapping.Use)"
        ));
        also_granted(&sim, path, "Mapping.Use").expect(&format!(
            "PUT ~/qemu/9000/config {setting} => 200
            POST ~/qemu/9000/clone newid=100 => task OK"
        ));
        Client::new(&sim).expect(&format!("POST ~/qemu/9000/clone newid=101 => {refusal}"));
    }
}

#[test]
fn on_8_a_custom_cpu_needs_sys_audit_and_its_clone_nothing() {
    let sim = with_cpu_model(Version::V8);
    Client::new(&sim).expect("PUT ~/qemu/9000/config cpu=custom-fleet => 403 …(/nodes, Sys.Audit)");
    also_granted(&sim, "/nodes", "Sys.Audit").expect("PUT ~/qemu/9000/config cpu=custom-fleet => 200");
    Client::new(&sim).expect(
        "POST ~/qemu/9000/clone newid=100 => task OK
        PUT ~/qemu/100/config cpu=custom-fleet,hidden=1 => 200
        PUT ~/qemu/100/config cpu=custom-other => 400 …Custom cputype 'other' not found",
    );
}

#[test]
fn only_root_clones_a_vm_with_a_raw_device() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"hostpci0": "01:00"}), false);
    sim.add_vm("pve1", 101, json!({"serial0": "/dev/ttyS0", "rng0": "/dev/urandom"}), false);
    Client::new(&sim).expect(
        "POST ~/qemu/100/clone newid=200 => 500 only root can set 'hostpci0' config for non-mapped devices
        POST ~/qemu/101/clone newid=200 => task OK",
    );
}

#[test]
fn before_8_4_there_is_no_virtiofs_and_only_root_sets_a_random_source() {
    let sim = Sim::start(options(Version::V8));
    sim.set_release("8.3.5");
    Client::new(&sim).expect(
        "PUT ~/qemu/9000/config rng0=/dev/urandom => 500 only root can set 'rng0' config
        PUT ~/qemu/9000/config virtiofs0=share => 400 …not defined in schema",
    );
}
