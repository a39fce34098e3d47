use pvepipe_decide::plan::difference::Remedy;
use pvepipe_decide::plan::{ownership, settings};
use pvepipe_record::{Code, Effect};
use serde_json::json;

use crate::support::{BOOTED, NEW, mark, plan, record, refusal, try_plan, unmarked, vm};

const CARD: &str = "net0: virtio=BC:24:11:00:00:01,bridge=vmbr0";

#[test]
fn only_a_setting_that_differs_is_written() {
    for (fields, has, writes) in [
        (json!({}), &["cores: 2"][..], &[][..]),
        (json!({"cores": 4, "memory_mib": 512}), &["cores: 2"], &["cores: 4"]),
        (json!({"memory_mib": 2048}), &["memory: current=2048"], &[]),
        (json!({"cpu": "host"}), &["cpu: kvm64,flags=+aes"], &["cpu: host,flags=+aes"]),
        (json!({"cores": 2}), &["cores: 2", "pending cores: 4"], &["cores: 2"]),
        (json!({"options": {"efidisk0": "local-lvm:1"}}), &["efidisk0: local-lvm:vm-100-disk-1"], &[]),
        (json!({"nics": [{}, {"vlan": 7}]}), &[CARD], &["net1: virtio,bridge=vmbr0,tag=7"]),
    ] {
        assert_eq!(plan(&record(fields.clone()), &vm(BOOTED, has), &settings::step).writes, writes, "{fields}");
    }
}

#[test]
fn a_running_vm_takes_a_value_at_once_only_where_proxmox_can_plug_it_in() {
    for (fields, has, effect) in [
        (json!({"cores": 4}), &[][..], Effect::Restart),
        (json!({"memory_mib": 4096}), &[], Effect::Restart),
        (json!({"memory_mib": 4096}), &["hotplug: memory"], Effect::Now),
        (json!({"on_boot": true}), &[], Effect::Now),
        (json!({"options": {"balloon": 0}}), &["balloon: 512"], Effect::Restart),
    ] {
        let step = settings::step(&record(fields.clone()), &vm(BOOTED, has)).unwrap();
        assert_eq!(step.changes[0].effect, effect, "{fields}");
    }
}

#[test]
fn what_would_hurt_a_vm_that_has_booted_is_a_difference_with_a_remedy() {
    for (fields, has, setting, remedy) in [
        (json!({"cores": 4}), "pending cores: 4", "cores", Remedy::Restart),
        (json!({"nics": [{"vlan": 7}]}), CARD, "net0", Remedy::Sync),
        (json!({}), "name: renamed", "name", Remedy::Sync),
    ] {
        let planned = plan(&record(fields), &vm(BOOTED, &[has]), &settings::step);
        assert_eq!((planned.writes, planned.differences), (vec![], vec![(setting.into(), remedy)]));
    }
}

#[test]
fn a_new_vm_keeps_its_switches_in_the_mark() {
    let asked = plan(&record(json!({"on_boot": true, "options": {"protection": 1}})), &vm(NEW, &[]), &settings::step);
    assert_eq!((asked.writes, mark(&asked.vm).hold), (vec![], vec!["onboot".into(), "protection".into()]));

    let cloned = vm("phase=new untagged=1", &["onboot: 1"]);
    let inherited = plan(&record(json!({})), &cloned, &|record, vm| ownership::step(record, vm, false));
    assert_eq!((inherited.writes, mark(&inherited.vm).hold), (vec!["onboot: 0".into()], vec!["onboot".into()]));
}

#[test]
fn tags_are_only_added_except_for_the_stack_tag_of_a_template() {
    for (phase, has, is_refused, writes) in [
        (BOOTED, "tags: theirs", false, &["tags: theirs;prod;pvepipe-default"][..]),
        (BOOTED, "tags: PROD;pvepipe-default;pvepipe-other", false, &[]),
        (NEW, "tags: pvepipe-other", false, &["tags: prod;pvepipe-default"]),
        (BOOTED, "tags: theirs", true, &["tags: theirs;prod"]),
    ] {
        let tagged = record(json!({"tags": ["prod"]}));
        let planned = plan(&tagged, &vm(phase, &[has]), &|record, vm| ownership::step(record, vm, is_refused));
        assert_eq!(planned.writes, writes, "{has}");
    }
}

#[test]
fn adoption_refuses_to_shrink_a_vm_or_to_take_another_than_was_found() {
    let found = unmarked(&["cores: 4", "smbios1: uuid=1"]);
    for (cores, uuid, code) in [(4, 1, None), (2, 1, Some(Code::WouldShrink)), (4, 2, Some(Code::Conflict))] {
        let now = unmarked(&["cores: 4", &format!("smbios1: uuid={uuid}")]);
        let adopted = try_plan(&record(json!({"cores": cores})), &now, &|record, vm| {
            ownership::adoption(record, &found, vm, false)
        });
        assert_eq!(refusal(adopted), code);
    }
}
