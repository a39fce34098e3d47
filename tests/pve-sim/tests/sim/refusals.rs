//! The exact words of refusals, which a client has to recognise or pass on.

use crate::client::*;
use serde_json::json;

#[test]
fn a_missing_vm_has_two_wordings() {
    let unfound = "unable to find configuration file for VM 100 on node 'pve1'";
    Client::new(&start()).expect(&format!(
        "GET ~/qemu/100/config => 500 Configuration file 'nodes/pve1/qemu-server/100.conf' does not exist
        POST ~/qemu/100/status/start => task Configuration file
        POST ~/qemu/100/status/shutdown => task {unfound}
        POST ~/qemu/100/status/stop => task {unfound}
        POST ~/qemu/100/status/reboot => 500 {unfound}
        POST ~/qemu/100/clone newid=101 => 500 {unfound}"
    ));
}

#[test]
fn what_a_call_names_is_missing() {
    let sim = start();
    sim.add_file("pve1", "local:snippets/there", b"");
    Client::new(&sim).expect(
        "POST ~/qemu vmid=100 pool=c => 403 Permission check failed (pool 'c' does not exist)
        POST ~/qemu/9000/clone newid=100 pool=c => 403 Permission check failed (pool 'c' does not exist)
        POST ~/qemu/9000/config scsi1=nfs:0,import-from=local:import/a.raw => task failed to stat '/var/lib/vz/import/a.raw'
        POST ~/qemu/9000/config scsi1=nfs:0,import-from=Storage:vm-9000-disk-7 => task cannot import from
        PUT ~/qemu/9000/config hookscript=local:snippets/x => 400 …script 'local:snippets/x' does not exist
        PUT ~/qemu/9000/config hookscript=local:snippets/there => 500 only root can set 'hookscript' config",
    );
}

#[test]
fn a_400_says_what_is_wrong_with_each_parameter() {
    let sim = start();
    let cases = [
        ("vmid", "99", "invalid format - value does not look like a valid VM ID\n"),
        ("name", "a_b", "invalid format - value does not look like a valid DNS name\n"),
        ("tags", "a:b", "invalid format - invalid characters in tag\n"),
        ("memory", "1", "invalid format - format error\nmemory.current: value must have a minimum value of 16\n"),
        ("cpu", "z80", "invalid format - Built-in cputype 'z80' is not defined (missing 'custom-' prefix?)\n"),
    ];
    for (name, value, why) in cases {
        let vmid = if name == "vmid" { "" } else { "vmid=100" };
        let reply = Client::new(&sim).send(&format!("POST ~/qemu {vmid} {name}={value}"));
        assert_eq!(reply.json()["errors"], json!({name: why}));
    }
}

#[test]
fn messages_give_paths_and_commands_in_full() {
    let sim = start();
    let download = "POST ~/storage/local/download-url content=import filename=a.qcow2 url=https://images.invalid/a.raw";
    Client::new(&sim).expect(&format!(
        "POST ~/qemu vmid=100 ide2=nfs:cloudinit => task OK
        PUT ~/qemu/100/config ide2=nfs:cloudinit => 500 disk image '/mnt/pve/nfs/images/100/vm-100-cloudinit.qcow2' already
        {download} => task failed to verify file: qemu-img: Could not open '/var/lib/vz/import/a.qcow2.tmp_dwnl."
    ));
}

#[test]
fn a_templates_disks_are_checked_by_bus() {
    Client::new(&start()).expect(
        "POST ~/qemu vmid=100 sata0=Storage:1 scsi0=Storage:1 => task OK
        POST ~/qemu/100/template => task OK
        POST ~/qemu/100/clone newid=101 => task OK
        DELETE ~/qemu/100 => task base volume 'Storage:base-100-disk-1' is still in use",
    );
}
