//! Killed at any step and run again, there is one cluster, with three members.

use pve_sim::{Effect, Fault};
use pvepipe_e2e::Signal;

use super::*;

/// Runs the verb, and kills all of it before or after its `nth` step that changes something. Gives whether it came to that.
fn kill_at(site: &Site, line: &str, when: &str, nth: usize) -> bool {
    let reads = "[[ $2 =~ ^(probe|api|log|sh)$ || \" $* \" =~ \\ (get|config)\\  ]] && exit 0";
    let count = format!("echo >>\"$HOME/steps\"; (($(wc -l <\"$HOME/steps\") < {nth})) || kill -KILL 0");
    site.write("steps", "");
    site.hook(when, &format!("{reads}\n{count}"));
    let run = site.yes(line);
    site.unhook(when);
    let was_killed = site.read("steps").len() >= nth;
    assert_eq!(run.status == Some(0), !was_killed, "{line}, {when} step {nth}: {run:#?}");
    was_killed
}

/// Gives `trial` each `stride`th point, from `first` on, until one is past the verb's end.
fn at_points(first: usize, stride: usize, trial: impl Fn(&str, usize) -> bool) {
    let is_killed = |point: &usize| {
        let (when, nth) = (["before", "after"][point % 2], point / 2 + 1);
        println!("killing {when} step {nth}");
        trial(when, nth)
    };
    let kills = (first..400).step_by(stride).take_while(is_killed).count();
    println!("{kills} kills");
    assert!(kills > 1);
}

fn kill_apply(first: usize, stride: usize) {
    at_points(first, stride, |when, nth| {
        let site = Site::blank(ONE_AGENT);
        let was_killed = kill_at(&site, "apply", when, nth);
        site.k3s("apply").ok();
        site.assert_whole();
        site.k3s("status").ok();
        assert!(site.world()["starts"].as_object().unwrap().values().all(|starts| *starts == 1), "{:#}", site.world());
        was_killed
    });
}

/// `line` gives the verb for each trial, all of which are on one cluster.
fn kill_roll(first: usize, stride: usize, line: impl Fn(&Site, usize) -> (String, String)) {
    let site = Site::running("");
    site.on("k3s-dev-1", "k3s kubectl create configmap kept");
    at_points(first, stride, |when, nth| {
        let (verb, variables) = line(&site, 2 * nth + usize::from(when == "after"));
        let was_killed = kill_at(&site, &format!("{verb} {variables}"), when, nth);
        site.yes(&format!("{verb} {variables}")).ok();
        site.assert_whole();
        site.k3s(&format!("status {variables}")).ok();
        assert_eq!(site.cluster()["objects"]["configmaps"][0], "kept");
        was_killed
    });
}

fn replace_the_first(_: &Site, _: usize) -> (String, String) {
    ("replace -target k3s-dev-1".into(), String::new())
}

fn restart_one(_: &Site, _: usize) -> (String, String) {
    ("restart -target k3s-dev-2 -after 'control reboot k3s-dev-2'".into(), String::new())
}

/// Each trial goes one minor version on, and so drains.
fn upgrade_all(site: &Site, _: usize) -> (String, String) {
    let trial = site.sh("ls releases | wc -l").ok().stdout.trim().parse::<usize>().unwrap();
    let version = format!("v1.{}.1+k3s1", 33 + trial);
    site.release(&version);
    ("upgrade".into(), format!("-var k3s_version={version}"))
}

#[test]
fn an_apply_that_is_killed_at_some_steps() {
    kill_apply(7, 16);
}

#[test]
fn a_replace_that_is_killed_at_some_steps() {
    kill_roll(7, 8, replace_the_first);
}

#[test]
#[ignore = "slow: make test-faults"]
fn an_apply_that_is_killed_at_every_step() {
    kill_apply(0, 1);
}

#[test]
#[ignore = "slow: make test-faults"]
fn a_replace_that_is_killed_at_every_step() {
    kill_roll(0, 1, replace_the_first);
}

#[test]
#[ignore = "slow: make test-faults"]
fn a_restart_that_is_killed_at_every_step() {
    kill_roll(0, 1, restart_one);
}

#[test]
#[ignore = "slow: make test-faults"]
fn an_upgrade_that_is_killed_at_every_step() {
    kill_roll(0, 1, upgrade_all);
}

#[test]
#[ignore = "slow: make test-faults"]
fn a_destroy_that_is_killed_at_every_step() {
    let four = r#"node_count = 4
        node_ips = ["192.168.1.40", "192.168.1.50", "192.168.1.51", "192.168.1.52"]"#;
    at_points(0, 1, |when, nth| {
        let site = Site::running(four);
        let was_killed = kill_at(&site, "destroy -target k3s-dev-4", when, nth);
        site.yes("destroy -target k3s-dev-4").ok();
        site.assert_whole();
        was_killed
    });
}

/// Gives `trial` a fault for each of a run's writes to Proxmox, to be killed after.
fn after_each_write(trial: impl Fn(&dyn Fn(Effect) -> Fault) -> bool) {
    let of_method = |method| (1..200).take_while(|nth| trial(&|kill| Fault::on(method, "*", kill).nth(*nth))).count();
    let kills: usize = ["POST", "PUT", "DELETE"].map(of_method).iter().sum();
    println!("{kills} kills");
    assert!(kills > 1);
}

/// Gives whether the first run was killed.
fn kill_and_rerun(site: &Site, line: &str, fault: &dyn Fn(Effect) -> Fault) -> bool {
    let ending = site.signal_at(&format!("pvepipe k3s -var-file lab.tfvars -auto-approve {line}"), Signal::KILL, fault);
    site.yes(line).ok();
    site.assert_whole();
    site.k3s("status").ok();
    ending.signal.is_some()
}

#[test]
#[ignore = "slow: make test-faults"]
fn an_apply_that_is_killed_while_it_marks_the_vms() {
    after_each_write(|fault| {
        let site = Site::blank("");
        site.without_k3s("apply -wait").ok();
        kill_and_rerun(&site, "apply", fault)
    });
}

#[test]
#[ignore = "slow: make test-faults"]
fn a_replace_that_is_killed_after_each_write_to_proxmox() {
    let site = Site::running("");
    after_each_write(|fault| kill_and_rerun(&site, "replace -target k3s-dev-1", fault));
}
