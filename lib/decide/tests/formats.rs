//! What releases have left on clusters. The values here were worked out apart from the code, and never change.

use pvepipe_decide::model::{Mark, Roll, RollKind, RollStep, file_names, vmid};
use pvepipe_record::{Phase, Record, VmidRange};
use serde_json::{Value, json};

fn record(value: Value) -> Record {
    Record::from_json(value.as_object().unwrap()).unwrap()
}

fn db1() -> Record {
    record(json!({
        "name": "db1", "stack": "shop", "image": {"url": "https://example.lan/base.img.xz?signature=1"},
        "disks": [{"interface": "scsi1", "mount": {"path": "/srv"}}], "nics": [{"address": "10.0.0.5/24", "gateway": "10.0.0.1"}],
        "cloud_init": {"user": "ops", "dns_servers": ["10.0.0.2"]},
    }))
}

#[test]
fn vmids_of_version_1() {
    assert_eq!(vmid::slots(&db1()).take(2).collect::<Vec<_>>(), [78240931, 78240932]);
    assert_eq!(vmid::derived("default", "web1", VmidRange { min: 300, max: 302 }).collect::<Vec<_>>(), [301, 302, 300]);
}

#[test]
fn hashes_of_version_1() {
    assert_eq!(
        Mark::new(&db1(), 100).unwrap().to_string(),
        "pvepipe:1 stack=shop name=db1 vmid=100 phase=new root=05fd4c7336ec from=1bca2109133d"
    );
    assert_eq!(record(json!({"template": "9000"})).root_hash().unwrap(), "afc6892a07b6");
    assert_eq!(db1().first_boot_hash(), "91eca33a00ee");
}

#[test]
fn a_mark_of_version_1_is_read_and_written_whole() {
    let line = "pvepipe:1 stack=s name=n vmid=100 phase=done disk=virtio0 root=r from=f seed=e hold=onboot,protection rebuilds=2 \
        roll=replace:up old=a:vm-100-disk-0,b:100/vm-100-disk-1.qcow2 untagged=1 spare=1 later=kept";
    let mark = Mark::find(&format!("Notes\r\n  {line}\r\nMore"), 100).unwrap().unwrap();
    assert_eq!((mark.phase, mark.roll), (Phase::Done, Some(Roll { kind: RollKind::Replace, step: RollStep::Up })));
    assert_eq!((mark.old.len(), mark.hold.len(), mark.rebuilds, mark.untagged, mark.spare), (2, 2, 2, true, true));
    assert_eq!(mark.written_below(&format!("Notes\n{line}\nMore")), format!("Notes\nMore\n\n{line}"));
    assert_eq!(Mark::find(line, 101), Ok(None));
    assert!(Mark::find(&line.replace("done", "ripe"), 100).is_err());
}

#[test]
fn file_names_of_version_1() {
    let (record, seed) = (db1(), "pvepipe_shop_db1_100_0123456789ab_372736_000000ff.iso");
    assert_eq!(file_names::seed(&record, 100, "0123456789ab", 372736, 255), seed);
    assert_eq!(
        file_names::snippet(&record, 100, "0123456789ab", "user"),
        "pvepipe_shop_db1_100_0123456789ab_user.yaml"
    );
    assert!(
        file_names::is_seed_for(&record, 100, &format!("local:iso/{seed}"))
            && !file_names::is_seed_for(&record, 10, seed)
    );
    assert!(!file_names::is_seed_of(&record, &seed.replace("db1", "db1-b")));
    let is_image = |name: &str, size| {
        file_names::is_image(record.image.as_ref().unwrap(), &format!("local:import/{name}"), Some(size))
    };
    assert!(is_image("base.qcow2", 1) && is_image("base.pvepipe-4096-000000ff.raw", 4096));
    assert!(!is_image("base.pvepipe-4096-000000ff.raw", 4095) && !is_image("base2.qcow2", 1));
}

#[test]
fn a_mark_keeps_the_size_and_the_volumes_of_a_replace() {
    let line = "pvepipe:1 stack=s name=n vmid=100 phase=done size=32212254720 kept=a:vm-100-disk-0,a:vm-100-disk-2";
    let mark = Mark::find(line, 100).unwrap().unwrap();
    assert_eq!((mark.size, mark.kept.len(), mark.to_string()), (Some(30 << 30), 2, line.into()));
}

#[test]
fn an_images_own_copy_is_named_for_its_source_and_is_not_the_plain_one() {
    let image = db1().image.unwrap();
    assert_eq!(image.own_copy(&image.source_hash()).volume(), "local:import/base.pvepipe-1bca2109133d.qcow2");
    for name in ["base.pvepipe-123456789012.qcow2", "base.pvepipe-1bca2109133d.pvepipe-4096-000000ff.raw"] {
        let volume = format!("local:import/{name}");
        assert!(file_names::own_copy_in(&image, &volume).is_some() && !file_names::is_image(&image, &volume, None));
    }
    assert_eq!(file_names::own_copy_in(&image, "local:import/base.pvepipe-123456789012-000000ff.qcow2"), None);
}

#[test]
fn a_mark_keeps_what_it_knows_of_volumes_settings_and_its_roll() {
    let line = "pvepipe:1 stack=s name=n vmid=100 phase=done told=ciuser,ipconfig0 disks=scsi0:e3867c,virtio1:aaaaaa \
        sizes=scsi0:2,virtio1:40 roll=replace:up holder=6f66cc50e44d0f6d:60:3 old=a:vm-100-disk-0 retired=e3867c:scsi0:0123ab";
    let mark = Mark::find(line, 100).unwrap().unwrap();
    let (holder, retired) = (mark.holder.as_ref().unwrap(), mark.retirement("a:vm-100-disk-0").unwrap());
    assert_eq!((holder.seconds, holder.beat, retired.stamp.as_deref()), (60, 3, Some("0123ab")));
    assert_eq!((mark.told.len(), mark.disks.len(), mark.to_string()), (2, 2, line.into()));
    assert_eq!(mark.sizes.values().sum::<u64>(), 42);
}
