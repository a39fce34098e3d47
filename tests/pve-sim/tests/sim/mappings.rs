//! Mapped PCI and USB devices, and the firmware's disks.

use crate::client::*;
use pve_sim::{Grant, Mapping, MappingKind, Sim};

#[test]
fn a_mapping_is_checked_by_its_listing_and_at_the_start() {
    for version in VERSIONS {
        let sim = Sim::start(options(version));
        let gpu = Mapping::new(MappingKind::Pci, "gpu", &["pve2", "pve3"]);
        sim.add_mapping(Mapping { changed_on: vec!["pve3".into()], ..gpu });
        sim.add_mapping(Mapping::new(MappingKind::Usb, "key", &["pve2"]));
        Client::new(&sim).expect(
            "GET /cluster/mapping/pci => 200 []
            POST ~/qemu vmid=100 hostpci0=mapping=gpu => 403 …(/mapping/pci/gpu, Mapping.Use)",
        );
        let mut acl = sim.least_privileges();
        acl.push(Grant::new("/mapping", &["Mapping.Use"]));
        let client = Client::with_token(&sim, &sim.add_token(acl));
        client.expect(
            r#"GET /cluster/mapping/pci check-node=pve2 => 200 [{"id":"gpu","map":[…node=pve2…"checks":[]
            GET /cluster/mapping/pci check-node=pve3 => 200 …"checks":[{"severity":"error"
            GET /cluster/mapping/usb check-node=pve1 => 200 …"errors":[{"severity":"warning","message":"No mapping for node pve1."
            POST ~/qemu vmid=100 usb0=1050:0407 => 500 only root can set 'usb0'
            POST ~/qemu vmid=100 hostpci0=mapping=gpu => task OK
            POST ~/qemu/100/status/start => task PCI device mapping not found for 'gpu'
            PUT ~/qemu/100/config hostpci0=mapping=typo => 200
            GET ~/qemu/100/migrate => 500 Can't use an undefined value
            POST /nodes/pve3/qemu vmid=101 hostpci0=mapping=gpu => task OK
            POST /nodes/pve3/qemu/101/status/start => task …hardware probably changed
            POST /nodes/pve2/qemu vmid=102 hostpci0=mapping=gpu usb0=mapping=key => task OK
            POST /nodes/pve2/qemu/102/status/start => task OK"#,
        );
        sim.set_offline("pve3", true);
        client.expect("GET /cluster/mapping/pci check-node=pve3 => 595");
    }
}

#[test]
fn firmware_disks_have_sizes_of_their_own() {
    Client::new(&start()).expect(
        r#"POST ~/qemu vmid=100 efidisk0=local-lvm:1,efitype=4m,pre-enrolled-keys=0 => task OK
        PUT ~/qemu/100/config tpmstate0=local-lvm:1,version=v2.0 => 200
        GET ~/qemu/100/config => 200 …-disk-0,efitype=4m,pre-enrolled-keys=0,size=4M"…-disk-1,size=4M,version=v2.0"
        POST ~/qemu vmid=101 efidisk0=nfs:1,efitype=4m,pre-enrolled-keys=1 => task OK
        GET ~/qemu/101/config => 200 …ms-cert=2023k,pre-enrolled-keys=1,size=528K""#,
    );
}
