//! Disk formats, and what each kind of storage makes of them.

use crate::client::*;
use pve_sim::{Content, GIB, Sim, Storage, StorageKind, Version};

fn vmdk(virtual_size: u64) -> Vec<u8> {
    [&b"KDMV"[..], &[0; 8], &(virtual_size / 512).to_le_bytes(), &[0; 492]].concat()
}

#[test]
fn a_vmdk_stays_one_on_a_directory_and_cannot_grow() {
    let sim = start();
    sim.add_file("pve1", "local:import/a.vmdk", &vmdk(3 * GIB));
    let import = "0,import-from=local:import/a.vmdk";
    Client::new(&sim).expect(&format!(
        r#"POST ~/qemu vmid=100 scsi0=nfs:{import} scsi1=nfs:{import},format=qcow2 => task OK
        GET ~/qemu/100/config => 200 …"nfs:100/vm-100-disk-0.vmdk,size=3G"…"nfs:100/vm-100-disk-1.qcow2,size=3G"
        PUT ~/qemu/100/resize disk=scsi0 size=3G => task OK
        PUT ~/qemu/100/resize disk=scsi0 size=4G => task can't resize this image format
        PUT ~/qemu/100/resize disk=scsi1 size=4G => task OK
        POST ~/qemu/100/clone newid=101 => task OK
        GET ~/qemu/101/config => 200 …vm-101-disk-0.vmdk
        POST ~/qemu/100/clone newid=102 format=raw => task OK
        GET ~/qemu/102/config => 200 …vm-102-disk-0.raw"#
    ));
    assert!(matches!(sim.snapshot().disk(100, "scsi0").unwrap().content, Content::Image { .. }));
}

#[test]
fn a_made_up_vmdk_is_a_sound_image() {
    let sim = start();
    let download = "POST ~/storage/local/download-url content=import url=https://images.invalid";
    Client::new(&sim).expect(&format!(
        "{download}/a.img filename=a.vmdk => task failed to verify file…invalid VMDK image descriptor
        {download}/a.vmdk filename=a.vmdk => task OK
        POST ~/qemu vmid=100 scsi0=nfs:0,import-from=local:import/a.vmdk => task OK"
    ));
    assert!(matches!(sim.snapshot().disk(100, "scsi0").unwrap().content, Content::Image { .. }));
}

#[test]
fn block_storage_imports_as_raw_whatever_is_asked_but_makes_no_blank_qcow2() {
    for storage in ["local-lvm", "local-zfs"] {
        let sim = start();
        sim.add_file("pve1", "local:import/a.qcow2", &qcow2(GIB));
        let import = format!("{storage}:0,import-from=local:import/a.qcow2,format=qcow2");
        Client::new(&sim).expect(&format!(
            "POST ~/qemu vmid=100 scsi0={import} => task OK…format 'qcow2' is not supported…using 'raw' instead
            PUT ~/qemu/100/config scsi1={storage}:1,format=qcow2 => 500 unsupported format 'qcow2'"
        ));
        assert_eq!(volumes_of(&sim, 100), [format!("{storage}:vm-100-disk-0")]);
    }
}

#[test]
fn thick_lvm_has_no_linked_clones_and_charges_a_disk_in_full() {
    let mut options = options(Version::V9);
    options.cluster.storages.push(Storage { capacity_gib: 5, ..Storage::new("thick", StorageKind::Lvm, &["images"]) });
    Client::new(&Sim::start(options)).expect(
        r#"GET ~/storage/thick/status => 200 {"type":"lvm"
        POST ~/qemu vmid=100 scsi0=thick:2 => task OK
        POST ~/qemu/100/template => task OK
        POST ~/qemu/100/clone newid=101 => 500 Linked clone feature is not supported for 'thick:vm-100-disk-0' (scsi0)
        POST ~/qemu/100/clone newid=101 full=1 => task OK
        POST ~/qemu/100/clone newid=102 full=1 => task clone failed: not enough free space
        PUT ~/qemu/101/resize disk=scsi0 size=4G => task error resizing volume"#,
    );
}
