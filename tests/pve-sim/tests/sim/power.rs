//! What a start refuses, and what follows a stop.

use crate::client::*;
use pve_sim::{Effect, Fault, Options, Sim, Version};
use serde_json::json;

#[test]
fn a_start_straight_after_a_stop_succeeds_and_on_9_blocks_later_writes() {
    for (version, write) in [(Version::V8, "200"), (Version::V9, "500 can't lock file…got timeout")] {
        let sim = Sim::start(Options { time_scale: 0.3, ..options(version) });
        let client = Client::new(&sim);
        sim.add_vm("pve1", 100, json!({}), true);
        // The start queues behind the shutdown, so it is within the window however slow this machine is.
        sim.inject(Fault::on("POST", "*/shutdown", Effect::HangTask));
        client.data("POST ~/qemu/100/status/shutdown");
        sim.settle();
        let start = client.send("POST ~/qemu/100/status/start");
        sim.resume_tasks();
        assert_like("start", &client.outcome(start), "task OK");
        client.expect(&format!("PUT ~/qemu/100/config name=web => {write}"));
        sim.settle();
        client.expect("PUT ~/qemu/100/config name=web => 200");
    }
}

#[test]
fn uefi_without_an_efi_disk_starts_with_a_warning() {
    Client::new(&start()).expect(
        "POST ~/qemu vmid=100 bios=ovmf => task OK
        POST ~/qemu/100/status/start => task WARNINGS: 1…WARN: no efidisk configured! Using temporary efivars disk.
        POST ~/qemu vmid=101 bios=ovmf efidisk0=local-lvm:1 => task OK
        POST ~/qemu/101/status/start => task OK",
    );
}

#[test]
fn cpus_and_memory_that_do_not_fit() {
    Client::new(&start()).expect(
        "POST ~/qemu vmid=100 cores=2 vcpus=3 memory=512 => task OK
        POST ~/qemu/100/status/start => task start failed: QEMU exited with code 1…maxcpus must be equal to or greater
        PUT ~/qemu/100/config sockets=2 hotplug=memory,cpu => 200
        POST ~/qemu/100/status/start => task NUMA needs to be enabled for memory hotplug
        PUT ~/qemu/100/config numa=1 => 200
        POST ~/qemu/100/status/start => task minimum memory must be 1024MB
        PUT ~/qemu/100/config balloon=1024 => 500 balloon value too large (must be smaller than assigned memory)
        PUT ~/qemu/100/config memory=1024 balloon=1024 => 200
        PUT ~/qemu/100/config memory=1000 => 500 balloon value too large
        POST ~/qemu/100/status/start => task OK
        PUT ~/qemu/100/config vcpus=5 => 400 …hotplug problem - you can't add more vcpus than maxcpus",
    );
}

#[test]
fn a_paused_vm_can_only_be_stopped() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({}), true);
    sim.set_ignores_shutdown(100, true);
    sim.set_paused(100, true);
    Client::new(&sim).expect(
        r#"GET ~/qemu/100/status/current => 200 …"status":"running"…"qmpstatus":"paused"
        GET ~/qemu full=1 => 200 …"qmpstatus":"paused"
        POST ~/qemu/100/status/shutdown => 500 VM is paused - cannot shutdown
        POST ~/qemu/100/status/reboot => 500 VM is paused - cannot shutdown
        POST ~/qemu/100/status/shutdown forceStop=1 timeout=86400 => task OK
        GET ~/qemu/100/status/current => 200 …"qmpstatus":"stopped""#,
    );
}
