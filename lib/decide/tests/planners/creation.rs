use pvepipe_decide::model::{Storage, Storages};
use pvepipe_decide::plan::clone_route::{self, Route};
use pvepipe_decide::plan::create;
use pvepipe_record::Code;
use serde_json::json;

use crate::support::{record, unmarked};

/// Every node has `lvm` and the shared `nfs`, and a ZFS pool with a name of its own.
fn storages(node: &str) -> Storages {
    let storage = |id: &str, kind: &str| Storage {
        id: id.into(),
        kind: kind.into(),
        content: vec!["images".into()],
        shared: kind == "nfs",
        active: true,
        free_bytes: None,
    };
    let all = vec![storage("lvm", "lvm"), storage("nfs", "nfs"), storage(&format!("zfs-{node}"), "zfspool")];
    Storages { node: node.into(), all }
}

#[test]
fn a_clone_goes_straight_to_another_node_only_on_shared_storage() {
    let route = |storage: Option<&str>, target: Option<&str>| {
        Ok(Route { storage: storage.map(Into::into), target: target.map(Into::into) })
    };
    for (template_on, node, clone, expected) in [
        ("lvm", "pve1", json!({}), route(None, None)),
        ("nfs", "pve2", json!({}), route(None, Some("pve2"))),
        ("lvm", "pve2", json!({"storage": "nfs"}), route(Some("nfs"), None)),
        ("lvm", "pve2", json!({"storage": "zfs-pve2"}), route(Some("zfs-pve1"), None)),
        ("lvm", "pve1", json!({"linked": true}), Err(Code::BadTemplate)),
        ("zfs-pve1", "pve2", json!({}), Err(Code::NoSuchStorage)),
    ] {
        let template = unmarked(&[&format!("scsi0: {template_on}:base-100-disk-0")]);
        let record = record(json!({"node": node, "template": 100, "clone": clone}));
        let routed = clone_route::route(&record, &template, &storages("pve1"), &storages(node));
        assert_eq!(routed.map_err(|failure| failure.code), expected, "{template_on} to {node}, {clone}");
    }
}

#[test]
fn a_blank_vm_is_made_with_its_settings_but_without_what_could_fail_or_start_it() {
    let disks = json!([
        {"from_image": true, "storage": "lvm"},
        {"interface": "scsi1", "storage": "lvm", "size_gib": 5, "iothread": true},
    ]);
    let fields =
        json!({"cores": 2, "on_boot": true, "tags": ["a"], "pool": "p", "image": {"path": "os.qcow2"}, "disks": disks});
    let params = create::blank(&record(fields), 200).unwrap().params;
    for (key, value) in [
        ("vmid", Some("200")),
        ("pool", Some("p")),
        ("cores", Some("2")),
        ("scsihw", Some("virtio-scsi-single")),
        ("scsi1", Some("lvm:5,iothread=1")),
        ("scsi0", None),
        ("tags", None),
        ("onboot", None),
    ] {
        assert_eq!(params.get(key).map(String::as_str), value, "{key}");
    }
}

#[test]
fn a_full_clone_of_a_vmdk_is_converted_so_that_it_can_grow() {
    for (file, is_linked, full, format) in
        [("a.raw", false, "1", None), ("a.vmdk", false, "1", Some("qcow2")), ("a.vmdk", true, "0", None)]
    {
        let template = unmarked(&[&format!("scsi0: nfs:100/{file}")]);
        let record = record(json!({"template": 100, "clone": {"linked": is_linked}}));
        let params = create::clone(&record, &template, &Route::default(), 200).unwrap().params;
        assert_eq!((params["full"].as_str(), params.get("format").map(String::as_str)), (full, format));
    }
}
