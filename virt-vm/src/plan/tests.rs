//! Plans for hosts that are read back from the XML that we write.

use pvepipe_record::{Code, Effect, Failure, Phase, Record, Rendered};
use pvepipe_roll::RollKind::{Replace, Restart};
use serde_json::{Value, json};

use super::*;
use crate::host::{Domain, Host, Network, State, Volume};
use crate::mark::Owner;
use crate::wanted::Wanted;
use crate::{definition, names, xml};

const ON: State = State { active: true, autostart: true };

fn record(name: &str, patch: Value) -> Record {
    let mut object = json!({
        "name": name, "stack": "lab", "image": {"path": "os.qcow2"}, "cores": 2, "memory_mib": 1024,
        "disks": [{"from_image": true, "size_gib": 20},
                  {"interface": "virtio1", "size_gib": 40, "mount": {"path": "/data", "label": "data"}}],
        "nics": [{"address": "10.73.0.11/24", "gateway": "10.73.0.1"}], "cloud_init": {"delivery": "iso"},
    });
    object.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
    let mut record = Record::from_json(object.as_object().unwrap()).unwrap();
    let rendered =
        json!({"of": record.first_boot_hash(), "user_data": "", "meta_data": "", "network_config": {"ethernets": {}}});
    record.cloud_init.as_mut().unwrap().rendered = Some(serde_json::from_value::<Rendered>(rendered).unwrap());
    record
}

fn wanted(name: &str, patch: Value) -> Wanted {
    Wanted::new(&record(name, patch), None).unwrap()
}

fn ensure_on(host: &Host, wanted: &Wanted) -> Result<Plan, Failure> {
    ensure(host, &open_pool(host, "lab", "/i")?.0, wanted, &format!("uuid-{}", wanted.name), true)
}

fn read_back(element: &Element) -> Element {
    xml::parse(&element.to_xml()).unwrap()
}

/// A host on which these domains are complete, and run unless they are new.
fn host_with(domains: &[&str], phase: Phase) -> Host {
    let mut pool = Pool { state: ON, ..open_pool(&Host::default(), "lab", "/i").unwrap().0 };
    let mut host = Host::default();
    for name in domains {
        let wanted = wanted(name, json!({}));
        let mark = Mark { phase, ..ensure_on(&Host::default(), &wanted).unwrap().mark.unwrap() };
        let config = read_back(&definition::domain(&wanted, &mark, &pool, true));
        host.domains.push(Domain::read(&config, (phase != Phase::New).then_some(&config), false));
        host.networks = vec![Network::read(&read_back(&definition::network("lab", &wanted.network.unwrap())), ON)];
        let root = Volume { bytes: 20 * GIB, backing: Some(pool.path(&mark.base)) };
        let plain = |gib| Volume { bytes: gib * GIB, backing: None };
        pool.volumes.extend(mark.files().into_iter().zip([root, plain(40), plain(0)]).chain([(mark.base, plain(2))]));
    }
    Host { pools: vec![pool], ..host }
}

fn domain_from(document: &str) -> Domain {
    Domain::read(&xml::parse(document).unwrap(), None, false)
}

fn commands(plan: &Plan) -> String {
    let word = |step: &Step| match step {
        Step::Virsh { arguments, .. } if arguments[0] == "vol-delete" => format!("-{}", arguments[4]),
        Step::Virsh { arguments, .. } => arguments[0].clone(),
        Step::PutImage { file, .. } | Step::PutSeed { file, .. } | Step::MakeRoot { file, .. } => format!("+{file}"),
        Step::Rebase { .. } => "rebase".into(),
        Step::Stop { gently, .. } => if *gently { "shutdown" } else { "stop" }.into(),
    };
    plan.jobs.iter().flat_map(|job| &job.steps).map(word).collect::<Vec<_>>().join(" ")
}

fn notes(plan: &Plan) -> Vec<&str> {
    plan.notes.iter().map(|note| note.setting.as_str()).collect()
}

#[test]
fn a_new_domain_is_defined_before_its_files_and_called_complete_last() {
    let plan = ensure_on(&Host::default(), &wanted("a", json!({}))).unwrap();
    let files = "+os_base.qcow2 +a_virtio0.qcow2 vol-create +a_seed.iso";
    assert_eq!(commands(&plan), format!("net-define net-autostart net-start define {files} metadata"));
    let sibling = ensure_on(&host_with(&["a"], Phase::Done), &wanted("b", json!({}))).unwrap();
    assert_eq!(commands(&sibling), "define +b_virtio0.qcow2 vol-create +b_seed.iso metadata");
}

#[test]
fn a_domain_that_matches_needs_nothing() {
    for phase in [Phase::New, Phase::Starting, Phase::Done] {
        let plan = ensure_on(&host_with(&["a"], phase), &wanted("a", json!({}))).unwrap();
        assert_eq!((commands(&plan).as_str(), notes(&plan)), ("", vec![]));
    }
}

#[test]
fn only_a_domain_that_never_ran_is_seeded_again() {
    let changed = wanted("a", json!({"cloud_init": {"delivery": "iso", "user": "other"}}));
    let mut host = host_with(&["a"], Phase::New);
    assert_eq!(commands(&ensure_on(&host, &changed).unwrap()), "metadata -a_seed.iso +a_seed.iso metadata");
    host.domains[0].live = Some(host.domains[0].config.clone());
    let mut stopped = host_with(&["a"], Phase::Starting);
    stopped.domains[0].live = None;
    for host in [host, stopped] {
        let plan = ensure_on(&host, &changed).unwrap();
        assert_eq!((commands(&plan).as_str(), notes(&plan)), ("", vec!["seed"]));
    }
}

#[test]
fn what_would_take_something_away_is_a_note() {
    let patch = json!({
        "image": {"path": "newer.qcow2"}, "disks": [{"from_image": true, "size_gib": 10, "cache": "none"}],
        "nics": [{"bridge": "br0"}],
    });
    let plan = ensure_on(&host_with(&["a"], Phase::Done), &wanted("a", patch)).unwrap();
    assert_eq!((commands(&plan).as_str(), notes(&plan)), ("", vec!["virtio0", "virtio0", "net0", "image", "seed"]));
}

#[test]
fn a_running_domain_grows_now_and_gets_new_hardware_at_its_next_start() {
    let disks = json!([{"from_image": true, "size_gib": 30}, {"interface": "scsi2", "size_gib": 1}]);
    let plan = ensure_on(&host_with(&["a"], Phase::Done), &wanted("a", json!({"cores": 4, "disks": disks}))).unwrap();
    assert_eq!(commands(&plan), "blockresize metadata vol-create attach-device setvcpus setvcpus");
    let effects: Vec<_> = plan.jobs.iter().map(|job| job.change.as_ref().unwrap().effect).collect();
    assert_eq!(effects, [Effect::Now, Effect::Restart, Effect::Restart]);
}

#[test]
fn an_image_that_backs_no_disk_is_uploaded_again() {
    let mut host = host_with(&["a"], Phase::New);
    host.pools[0].volumes.remove("a_virtio0.qcow2");
    let plan = ensure_on(&host, &wanted("a", json!({}))).unwrap();
    assert_eq!(commands(&plan), "-os_base.qcow2 +os_base.qcow2 +a_virtio0.qcow2");
}

#[test]
fn a_domain_that_never_booted_does_not_start_from_an_image_that_the_record_has_dropped() {
    let moved_on = wanted("a", json!({"image": {"path": "newer.qcow2"}}));
    assert_eq!(ensure_on(&host_with(&["a"], Phase::New), &moved_on).unwrap_err().code, Code::Unfinished);
    assert!(ensure_on(&host_with(&["a"], Phase::Done), &moved_on).is_ok());
}

#[test]
fn a_lost_file_is_never_made_anew_under_a_domain_that_has_booted() {
    for (file, name) in [("a_virtio1.qcow2", "a"), ("os_base.qcow2", "a"), ("os_base.qcow2", "b")] {
        let mut host = host_with(&["a"], Phase::Done);
        host.pools[0].volumes.remove(file);
        assert_eq!(ensure_on(&host, &wanted(name, json!({}))).unwrap_err().code, Code::Unfinished, "{file}");
    }
}

#[test]
fn whatever_has_our_name_but_is_not_ours_is_an_error() {
    let ours = host_with(&["a"], Phase::Done);
    let mut file = host_with(&[], Phase::Done);
    file.pools[0].volumes.insert("a_seed.iso".into(), Volume { bytes: 1, backing: None });
    let mut base = ours.clone();
    base.domains.clear();
    base.pools[0].volumes.retain(|file, _| file == "os_base.qcow2");
    for host in [
        file,
        base,
        Host { domains: vec![domain_from("<domain><name>a</name></domain>")], ..Host::default() },
        Host { networks: vec![Network { stack: Owner::Stranger, ..ours.networks[0].clone() }], ..Host::default() },
        Host {
            networks: vec![Network { stack: Owner::Us("x".into()), ..ours.networks[0].clone() }],
            ..Host::default()
        },
        Host { pools: vec![Pool { uuid: "x".into(), ..ours.pools[0].clone() }], ..Host::default() },
    ] {
        assert_eq!(ensure_on(&host, &wanted("a", json!({}))).unwrap_err().code, Code::NotOurs, "{host:?}");
    }
}

#[test]
fn the_stored_mark_is_read_only_on_its_own_domain_and_in_its_own_version() {
    let owner = |uuid: &str, version: u8| {
        let mark = format!(
            "<p:mark xmlns:p='urn:pvepipe:mark' version='{version}' stack='lab' name='a' uuid='uuid-a' phase='done' \
             base='os_base.qcow2' root='virtio0' disks='virtio0 virtio1' first-boot='{}'/>",
            wanted("a", json!({})).first_boot
        );
        domain_from(&format!("<domain><uuid>{uuid}</uuid><metadata>{mark}</metadata></domain>")).owner
    };
    assert_eq!(owner("uuid-a", 1), host_with(&["a"], Phase::Done).domains[0].owner);
    assert_eq!(owner("a copy", 1), Owner::Stranger);
    assert_eq!(owner("uuid-a", 2), Owner::Unknown);
}

#[test]
fn the_first_start_is_marked_on_both_sides_and_a_stopped_domain_stays_so() {
    let plan = |host: &Host, only| start(host, &record("a", json!({})), only).map(|plan| commands(&plan));
    let mut host = host_with(&["a"], Phase::New);
    assert_eq!(plan(&host, true).unwrap(), "metadata start metadata");
    let Owner::Us(mark) = &mut host.domains[0].owner else { panic!() };
    mark.first_boot = None;
    assert_eq!(plan(&host, true).unwrap_err().code, Code::Unfinished);
    host = host_with(&["a"], Phase::Done);
    host.domains[0].live = None;
    assert_eq!([plan(&host, true).unwrap(), plan(&host, false).unwrap()], ["", "start"]);
    assert_eq!(plan(&Host::default(), true).unwrap_err().code, Code::NoSuchVm);
}

#[test]
fn what_is_shared_goes_with_the_last_domain() {
    let mut host = host_with(&["a", "b"], Phase::Done);
    let mut next = |name| {
        let plan = destroy(&host, "lab", name).unwrap();
        forget(&mut host, &plan);
        commands(&plan)
    };
    assert_eq!(next("a"), "stop -a_virtio0.qcow2 -a_virtio1.qcow2 -a_seed.iso undefine");
    assert_eq!(next("a"), "");
    let shared = "net-destroy net-undefine pool-destroy pool-delete pool-undefine";
    assert_eq!(
        next("b"),
        format!("stop -b_virtio0.qcow2 -b_virtio1.qcow2 -b_seed.iso -os_base.qcow2 undefine {shared}")
    );
    assert_eq!(next("b"), "");
}

#[test]
fn destroy_leaves_what_a_stranger_uses() {
    let mut host = host_with(&["a"], Phase::Done);
    host.domains.push(domain_from(
        "<domain><name>x</name><uuid>x</uuid><devices><interface><source network='lab'/></interface>
         <disk><source file='/i/pvepipe-lab/a_virtio0.qcow2'/></disk></devices></domain>",
    ));
    let plan = destroy(&host, "lab", "a").unwrap();
    assert_eq!((commands(&plan).as_str(), plan.notes.len()), ("shutdown -a_virtio1.qcow2 -a_seed.iso undefine", 2));
}

#[test]
fn a_domain_has_its_disks_by_path_a_console_and_text_that_stays_text() {
    let folder = "/a <b> & 'c' \"é\"";
    let (pool, wanted) = (open_pool(&Host::default(), "lab", folder).unwrap().0, wanted("a", json!({})));
    let mark = ensure_on(&Host::default(), &wanted).unwrap().mark.unwrap();
    for (kvm, kind, cpu) in [(true, "kvm", "host-passthrough"), (false, "qemu", "custom")] {
        let domain = read_back(&definition::domain(&wanted, &mark, &pool, kvm));
        for (path, value) in [
            ("@type", kind),
            ("cpu/@mode", cpu),
            ("memory", "1048576"),
            ("devices/disk/source/@file", &format!("{folder}/pvepipe-lab/a_virtio0.qcow2")),
            ("devices/disk/serial", "data"),
            ("devices/console/target/@type", "serial"),
            ("devices/interface/mac/@address", &names::mac("lab", "a", 0)),
        ] {
            assert_eq!(domain.get(path).as_deref(), Some(value), "{path}");
        }
    }
}

#[test]
fn a_record_that_libvirt_cannot_honour_is_refused() {
    let root = json!({"from_image": true});
    for (patch, cause) in [
        (json!({"image": null, "disks": [], "template": 9000}), "needs an `image`"),
        (json!({"cpu": "x86-64-v2-AES"}), "only be `host`"),
        (json!({"disks": [root, {"interface": "sata0", "size_gib": 1}]}), "virtio0-15 or scsi0-29"),
        (json!({"disks": [root, {"interface": "virtio0", "size_gib": 1}]}), "two disks"),
        (json!({"disks": [root, {"interface": "virtio1"}]}), "needs `size_gib`"),
        (json!({"nics": [{"address": "dhcp"}]}), "static IPv4"),
        (json!({"nics": [{"address": "10.0.0.2/24", "gateway": "10.0.1.1"}]}), "in 10.0.0.0/24"),
        (json!({"nics": [{"bridge": "br0", "vlan": 5}]}), "`vlan`"),
        (json!({"disks": [root], "cloud_init": {}}), "only on an ISO"),
    ] {
        let failure = Wanted::new(&record("a", patch), None).unwrap_err();
        assert!(failure.message.contains(cause), "{cause}: {failure}");
    }
    let stale = Record { name: Some("b".into()), ..record("a", json!({})) };
    assert_eq!(Wanted::new(&stale, None).unwrap_err().code, Code::NotRendered);
}

#[test]
fn records_must_agree_on_what_they_share() {
    let clashes = |name, patch| wanted("a", json!({})).clash(&wanted(name, patch)).is_some();
    assert!(!clashes("b", json!({})));
    assert!(clashes("a", json!({"stack": "other"})));
    assert!(clashes("b", json!({"image": {"path": "elsewhere/os.img"}})));
    assert!(clashes("b", json!({"nics": [{"address": "10.73.1.2/24", "gateway": "10.73.1.1"}]})));
}

fn take_down(host: &Host, wanted: &Wanted) -> Result<Plan, Failure> {
    roll::take_down(Replace, host, &host.pools[0], wanted)
}

#[test]
fn replace_takes_the_root_and_an_image_that_nobody_else_needs() {
    let newer = wanted("a", json!({"image": {"path": "newer.qcow2"}}));
    for (domains, image) in [(&["a"][..], " -os_base.qcow2"), (&["a", "b"], "")] {
        let host = host_with(domains, Phase::Done);
        let plan = take_down(&host, &newer).unwrap();
        assert_eq!(commands(&plan), format!("metadata shutdown -a_virtio0.qcow2{image} rebase metadata"));
        let rebuilt = roll::foresee(&host, &newer, &plan).unwrap();
        assert_eq!(commands(&rebuilt), "+newer_base.qcow2 +a_virtio0.qcow2 -a_seed.iso +a_seed.iso metadata");
        assert_ne!(rebuilt.mark.unwrap().instance(), roll::found(&host, &newer).unwrap().1.instance());
    }
}

#[test]
fn replace_erases_a_data_disk_only_where_the_record_says_so() {
    let disks = json!([{"from_image": true}, {"interface": "virtio1", "size_gib": 40, "wipe_on_replace": true}]);
    let (host, wiped) = (host_with(&["a", "b"], Phase::Done), wanted("a", json!({"disks": disks})));
    let plan = take_down(&host, &wiped).unwrap();
    assert_eq!(commands(&plan), "metadata shutdown -a_virtio0.qcow2 -a_virtio1.qcow2 rebase metadata");
    assert!(commands(&roll::foresee(&host, &wiped, &plan).unwrap()).starts_with("+a_virtio0.qcow2 vol-create "));
}

#[test]
fn replace_keeps_an_image_that_a_strangers_domain_is_built_on() {
    let mut host = host_with(&["a"], Phase::Done);
    let disk = "<disk><backingStore><source file='/i/pvepipe-lab/os_base.qcow2'/></backingStore></disk>";
    host.domains.push(domain_from(&format!("<domain><name>theirs</name><devices>{disk}</devices></domain>")));
    for wanted in [wanted("a", json!({})), wanted("a", json!({"image": {"path": "newer.qcow2"}}))] {
        let plan = take_down(&host, &wanted).unwrap();
        let all = commands(&plan) + &commands(&roll::foresee(&host, &wanted, &plan).unwrap());
        assert!(!all.contains("os_base"), "{all}");
    }
}

#[test]
fn a_roll_is_due_only_for_what_it_settles() {
    let mut host = host_with(&["a"], Phase::Done);
    let due = |host: &Host, patch| {
        let wanted = wanted("a", patch);
        let (domain, mark) = roll::found(host, &wanted).unwrap();
        [Restart, Replace].map(|kind| roll::reason(kind, &wanted, domain, mark).is_some())
    };
    assert_eq!(due(&host, json!({"cores": 8})), [false, false]);
    assert_eq!(due(&host, json!({"cloud_init": {"delivery": "iso", "user": "other"}})), [false, true]);
    host.domains[0].live.as_mut().unwrap().memory_mib.current = 512;
    assert_eq!(due(&host, json!({})), [false, false]);
    host.domains[0].config.cores.maximum = 8;
    assert_eq!(due(&host, json!({})), [true, false]);
}

#[test]
fn apply_leaves_a_domain_alone_while_it_may_lack_its_root() {
    let (mut host, wanted) = (host_with(&["a"], Phase::Done), wanted("a", json!({})));
    assert!(roll::left_alone(&host, "lab", "a").is_none());
    let mark = take_down(&host, &wanted).unwrap().mark.unwrap();
    host.domains[0] = Domain::read(&read_back(&definition::domain(&wanted, &mark, &host.pools[0], true)), None, false);
    assert_eq!(host.domains[0].owner, Owner::Us(mark));
    assert_eq!(notes(&roll::left_alone(&host, "lab", "a").unwrap()), ["vm"]);
}

#[test]
fn another_backing_file_is_all_that_changes_in_a_domain() {
    let (host, wanted) = (host_with(&["a"], Phase::Done), wanted("a", json!({})));
    let before = read_back(&definition::domain(&wanted, roll::found(&host, &wanted).unwrap().1, &host.pools[0], true));
    let after = read_back(&definition::rebased(before.clone(), "vda", "/i/newer"));
    let [before, after] = [before, after].map(|domain| Domain::read(&domain, None, false));
    assert_eq!((&before.config, &before.owner), (&after.config, &after.owner));
    let changed: Vec<_> = before.paths.symmetric_difference(&after.paths).collect();
    assert_eq!(changed, ["/i/newer", "/i/pvepipe-lab/os_base.qcow2"]);
}
