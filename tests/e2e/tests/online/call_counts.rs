//! How many calls a verb makes. Polls depend on the clock, so their pace is tested where it is decided.

use pve_sim::Request;
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{QFENCE, web};

fn calls_of(lab: &Lab, command: &str) -> Vec<Request> {
    lab.take_writes();
    lab.sh(command).ok();
    lab.requests().into_iter().filter(|request| !request.path.contains("/tasks")).collect()
}

fn count(calls: &[Request], part_of_path: &str) -> usize {
    calls.iter().filter(|request| request.path.contains(part_of_path)).count()
}

fn fleet(size: usize) -> Value {
    let vm = |index: usize| {
        let nic = json!({"address": format!("10.30.0.{}/16", 10 + index), "gateway": "10.30.0.1"});
        web(json!({"name": format!("vm{index}"), "nics": [nic], "cloud_init": {"user": "admin"}}))
    };
    (0..size).map(vm).collect()
}

#[test]
fn three_vms_from_nothing() {
    // Each VM that reaches its first start apart from the others adds a survey, and these figures allow for that.
    for (flow, writes, most_reads) in [("k3s".to_owned(), 34, 92), (format!("qfence {QFENCE}"), 35, 112)] {
        let calls = calls_of(&Lab::default(), &format!("pvepipe {flow} apply"));
        let (sent, reads): (Vec<_>, Vec<_>) = calls.iter().partition(|request| request.is_write());
        assert_eq!(sent.len(), writes, "{flow}");
        assert!(reads.len() <= most_reads, "{flow}: {} reads", reads.len());
    }
}

#[test]
fn with_nothing_to_do_each_vm_is_read_once_and_the_cluster_surveyed_once() {
    // The other reads: the login's rights, the survey of four nodes, and the storages and files that hold seeds.
    let flows = [("k3s".to_owned(), 3, 8), (format!("qfence {QFENCE}"), 3, 12), ("vms".into(), 24, 6)];
    for (flow, vms, other_reads) in flows {
        let lab = Lab::default();
        lab.write("fleet.json", fleet(vms).to_string());
        lab.sh(&format!("pvepipe {flow} apply <fleet.json")).ok();
        for (verb, other_reads) in [("plan", other_reads), ("apply", other_reads), ("status", 18)] {
            let calls = calls_of(&lab, &format!("pvepipe {flow} {verb} <fleet.json"));
            let counts = [count(&calls, "/qemu/"), count(&calls, "/cluster/resources"), calls.len()];
            assert_eq!(counts, [vms, 1, vms + other_reads], "{flow} {verb}");
            assert!(!calls.iter().any(Request::is_write));
        }
    }
}

#[test]
fn status_asks_qemu_about_a_whole_node_only_where_many_of_its_vms_are_the_stacks() {
    for (strangers, full_lists, reads_of_the_vm) in [(0, 1, 1), (12, 0, 2)] {
        let lab = Lab::default();
        (300..300 + strangers).for_each(|vmid| lab.add_vm("pve1", vmid, json!({"name": "stranger"}), true));
        lab.apply(&fleet(1)).ok();
        lab.set_paused(lab.vm("vm0").0, true);
        lab.take_writes();
        lab.pipe(&fleet(1), "pvepipe vms status").exits(2).says("qm resume");
        let calls = lab.requests();
        assert_eq!(calls.iter().filter(|request| request.params.contains_key("full")).count(), full_lists);
        assert_eq!(count(&calls, "/qemu/"), reads_of_the_vm);
    }
}

#[test]
fn preflight_ends_the_run_only_if_every_chosen_record_is_settled() {
    let lab = Lab::default();
    lab.apply(&fleet(2)).ok();
    for (size, options, status) in [
        (2, "--exit-if-settled", 3),
        (2, "", 0),
        (3, "--exit-if-settled", 0),
        (3, "--exit-if-settled --target vm1", 3),
        (3, "--exit-if-settled --target vm2", 0),
    ] {
        let run = lab.pipe(&fleet(size), &format!("PVEPIPE_RUN=1 pve-check {options}")).exits(status);
        assert!(status == 0 || run.records().iter().all(|record| record["status"]["settled"].is_null()));
    }
    let with_a_faulty_one = json!([fleet(1)[0], {"name": "vm1", "colour": "red"}]);
    lab.pipe(&with_a_faulty_one, "PVEPIPE_RUN=1 pve-check --exit-if-settled").exits(1);
}

#[test]
fn status_finds_the_same_strays_in_one_process_as_in_two() {
    let lab = Lab::default();
    lab.apply(&fleet(2)).ok();
    let records = |pipeline| lab.pipe(&fleet(1), pipeline).ok().records();
    let in_one = records("pve-vm status --with-strays --whole-stack default");
    assert_eq!(in_one[1]["name"], "vm1");
    assert_eq!(in_one, records("pve-vm strays --whole-stack default | pve-vm status"));
    lab.pipe(&fleet(1), "pve-vm status --whole-stack default").exits(2).says("--with-strays");
}
