//! Several runs at once, and people who act between our read and our write.

use pve_sim::{Effect, Fault, Power, Version};
use pvepipe_e2e::{Lab, Run};
use serde_json::json;

use crate::fixtures::{QFENCE, user_data, web, with};

fn at_once(lab: &Lab, scripts: impl IntoIterator<Item = String>) -> Vec<Run> {
    let children: Vec<_> = scripts.into_iter().map(|script| lab.spawn(&script)).collect();
    children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect()
}

#[test]
fn eight_applies_of_one_stack_end_as_one_would() {
    for (version, apply) in
        [(Version::V9, "pvepipe k3s apply".into()), (Version::V8, format!("pvepipe qfence apply {QFENCE}"))]
    {
        let [alone, crowded] = [1, 8].map(|runs| {
            let lab = Lab::with(|options| (options.version, options.time_scale) = (version, 0.03));
            at_once(&lab, vec![apply.clone(); runs]).into_iter().for_each(|run| drop(run.ok()));
            lab.settle();
            assert_eq!(lab.events().len(), 3);
            crate::faults::comparable(&lab)
        });
        assert_eq!(alone, crowded);
    }
}

#[test]
fn stacks_at_once_beside_a_stranger_who_takes_vmids_never_cross() {
    let lab = Lab::default();
    let theft = lab.inject(
        Fault::on(
            "POST",
            "*/clone",
            Effect::before(|sim, request| {
                let _ =
                    sim.admin("POST", "/nodes/pve2/qemu", json!({"vmid": request.params["newid"], "name": "stranger"}));
            }),
        )
        .times(3),
    );
    let stacks = ["red", "green", "blue"];
    for stack in stacks {
        let records = ["a", "b"].map(|name| {
            web(json!({"name": name, "stack": stack, "tags": [stack], "vmid_range": {"min": 300, "max": 315}}))
        });
        lab.write(stack, json!(records).to_string());
    }
    at_once(&lab, stacks.map(|stack| format!("pvepipe vms apply ./{stack}")))
        .into_iter()
        .for_each(|run| drop(run.ok()));
    let snapshot = lab.snapshot();
    assert_eq!(theft.fired(), 3);
    assert!(snapshot.named("stranger").iter().all(|(_, vm)| !vm.running && !vm.config.contains_key("tags")));
    for name in ["a", "b"] {
        let mut tags: Vec<_> = snapshot.named(name).iter().map(|(_, vm)| vm.config["tags"].clone()).collect();
        tags.sort();
        assert_eq!(tags, ["blue;pvepipe-blue", "green;pvepipe-green", "pvepipe-red;red"]);
    }
}

/// Two runs that each took the VM for absent, as when only one of them gives a `vmid`.
fn twins(lab: &Lab) {
    for (file, vmid) in [("low.json", 300), ("high.json", 400)] {
        let record = with(web(user_data("a")), json!({"vmid": vmid}));
        // The first is hidden from the second's search by taking its mark away for a moment.
        let hidden = lab.snapshot().vms.get(&300).map(|vm| vm.config.clone());
        let edit = |params| drop(lab.admin("PUT", "/nodes/pve1/qemu/300/config", params).unwrap());
        hidden.iter().for_each(|_| edit(json!({"name": "hidden", "description": "-"})));
        lab.pipe(&record, &format!("ci-render | pve-clone | pve-seed >{file}")).ok();
        hidden.iter().for_each(|config| edit(json!({"name": "web1", "description": config["description"]})));
    }
}

#[test]
fn of_twins_only_one_is_ever_started_whichever_run_comes_first() {
    for order in [vec!["low"], vec!["high", "low"], vec!["low", "high"]] {
        let lab = Lab::default();
        twins(&lab);
        let scripts = order.iter().map(|which| format!("pve-vm start <{which}.json"));
        let runs = at_once(&lab, scripts);
        assert!(runs.iter().any(|run| run.status == Some(0)), "{runs:#?}");
        let starts: Vec<_> =
            lab.events().iter().filter(|event| event.power == Power::Start).map(|event| event.vmid).collect();
        assert_eq!((starts, lab.vm("web1").0, lab.snapshot().files.len()), (vec![300], 300, 1));
    }
}

#[test]
fn a_twin_that_loses_takes_with_it_a_seed_that_it_has_yet_to_attach() {
    let lab = Lab::default();
    twins(&lab);
    lab.admin("PUT", "/nodes/pve1/qemu/400/config", json!({"delete": "scsi30"})).unwrap();
    assert_eq!(lab.snapshot().files.len(), 2);
    lab.sh("pve-vm start <low.json").ok();
    assert_eq!((lab.vm("web1").0, lab.snapshot().files.len()), (300, 1));
}

#[test]
fn a_twin_that_gets_going_first_wins_even_with_the_higher_vmid() {
    let lab = Lab::default();
    twins(&lab);
    lab.inject(Fault::on(
        "PUT",
        "*/400/config",
        Effect::before(|sim, request| {
            let starting = sim.snapshot().vms[&400].config["description"].replace("phase=new", "phase=starting");
            sim.admin("PUT", &request.path, json!({"description": starting})).unwrap();
        }),
    ));
    lab.sh("pve-vm start <low.json").fails("conflict");
    assert_eq!((lab.vm("web1").0, lab.events()), (400, vec![]));
}

#[test]
fn a_clone_that_is_still_nameless_is_waited_for_and_not_passed() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/clone", Effect::HangTask));
    lab.pipe(&web(json!({})), "PVEPIPE_TASK_TIMEOUT=0.2 pve-clone").fails("timeout");
    lab.inject(Fault::on("GET", "*/pending", Effect::after(|sim, _| sim.resume_tasks())).nth(5).always());
    lab.take_writes();
    lab.pipe(&web(json!({})), "pve-clone").ok().says("waiting");
    assert!(lab.take_writes().iter().all(|write| !write.path.ends_with("/clone")) && lab.snapshot().vms.len() == 2);
}

#[test]
fn an_edit_between_our_read_and_our_write_is_kept() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    lab.inject(Fault::on(
        "PUT",
        "*/config",
        Effect::before(|sim, request| {
            sim.admin("PUT", &request.path, json!({"tags": "pvepipe-default;theirs"})).unwrap();
        }),
    ));
    lab.apply(&web(json!({"tags": ["ours"]}))).ok();
    assert_eq!(lab.config("web1")["tags"], "ours;pvepipe-default;theirs");
}

#[test]
fn a_repeated_destroy_does_not_hit_the_vmids_successor() {
    let lab = Lab::default();
    lab.pipe(&web(json!({})), "pve-clone").ok();
    let (vmid, mark) = (lab.vm("web1").0, lab.config("web1")["description"].clone());
    lab.inject(Fault::on(
        "DELETE",
        "*",
        Effect::after(move |sim, _| {
            sim.settle();
            sim.add_vm(
                "pve1",
                vmid,
                json!({"name": "web1", "description": mark, "smbios1": "uuid=22222222-0000-4000-8000-000000000000"}),
                false,
            );
        }),
    ));
    lab.inject(Fault::on("DELETE", "*", Effect::DropAfter));
    lab.pipe(&web(json!({})), "pve-vm destroy").ok();
    assert_eq!(lab.vm("web1").0, vmid);
}
