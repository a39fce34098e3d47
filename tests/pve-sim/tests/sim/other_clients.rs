//! What OpenTofu's bpg provider sends, and pvepipe does not.

use crate::client::*;
use serde_json::json;

#[test]
fn a_drive_may_name_its_file_and_end_in_a_comma() {
    Client::new(&start()).expect(
        r#"POST ~/qemu vmid=100 scsi13=file=none,media=cdrom, => task OK
        GET ~/qemu/100/config => 200 …"scsi13":"none,media=cdrom""#,
    );
}

#[test]
fn a_size_in_a_drives_line_gives_way_to_the_volumes() {
    Client::new(&start()).expect(
        r#"POST ~/qemu vmid=100 virtio0=file=local-lvm:2,size=1073741824 => task OK
        PUT ~/qemu/100/config virtio0=file=local-lvm:vm-100-disk-0,size=8589934592,backup=1 => 200
        GET ~/qemu/100/config => 200 …"virtio0":"local-lvm:vm-100-disk-0,backup=1,size=2G"
        PUT ~/qemu/100/resize disk=virtio0 size=8589934592 => task OK
        GET ~/qemu/100/config => 200 …"virtio0":"local-lvm:vm-100-disk-0,backup=1,size=8G""#,
    );
}

#[test]
fn a_medium_in_place_of_a_stopped_vms_cloud_init_drive_frees_it() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"ide2": "local-lvm:vm-100-cloudinit,media=cdrom"}), false);
    sim.add_file("pve1", "local:iso/seed.iso", &[0; 2048]);
    Client::new(&sim).expect("PUT ~/qemu/100/config ide2=file=local:iso/seed.iso,media=cdrom => 200");
    assert_eq!(volumes_of(&sim, 100), [""; 0]);
}

#[test]
fn a_parameter_may_repeat_the_path_but_not_contradict_it() {
    Client::new(&start()).expect(
        "GET ~/storage/local/status node=pve1 storage=local => 200
        GET ~/storage/local/status node=pve2 => 400 …duplicate parameter",
    );
}
