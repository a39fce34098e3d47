//! Every call of every flow fails once, in every way. After one more run the cluster must be as if none had.

mod day_two;

use std::collections::BTreeMap;
use std::sync::Mutex;

use pve_sim::{Effect, Fault, Injected, Power, Request, Version};
use pvepipe_e2e::{Lab, Web};
use serde_json::json;

use crate::every_flow::{fill_blank_volumes, flows, furnish};
use crate::fixtures::{add_nfs, imported, signalled};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Refused,
    DroppedBefore,
    DroppedAfter,
    TaskFailed,
    Killed,
}

#[derive(Debug)]
struct Scenario {
    name: String,
    /// Run without faults, first.
    prepare: String,
    command: String,
    version: Version,
    time_scale: f64,
}

/// The `nth` request with this method and a path like this.
#[derive(Clone, Debug)]
struct Point {
    method: String,
    path: String,
    nth: usize,
    mishap: Mishap,
}

/// The faults of one run.
type Trial = Vec<Point>;

/// Each flow's verbs.
fn scenarios(web: &Web, version: Version) -> Vec<Scenario> {
    let mut all = Vec::new();
    for flow in flows(web) {
        let apply = format!("pvepipe {}", flow.line("apply"));
        let mut add = |verb: &str, prepare: &str, line: String| {
            let (name, command) = (format!("{} {verb}", flow.name), format!("pvepipe {line}"));
            all.push(Scenario { name, prepare: prepare.into(), command, version, time_scale: 0.001 })
        };
        add("apply", "true", flow.line("apply"));
        add("destroy", &apply, flow.line("destroy -auto-approve"));
        if let Some(line) = flow.edited_line("replace -auto-approve -health true") {
            add("replace", &apply, line);
        }
    }
    for (name, prepare, command) in day_two::scenarios() {
        all.push(Scenario { name: name.into(), prepare, command, version, time_scale: 0.001 });
    }
    // Slow enough for the VM to be made while its image is still arriving.
    let (prepare, command) = (format!("echo '{}' >vm.json", imported(json!({}))), "pvepipe vms apply vm.json".into());
    all.push(Scenario { name: "long download".into(), prepare, command, version, time_scale: 0.1 });
    all
}

fn prepared(scenario: &Scenario) -> Lab {
    let lab = Lab::with(|options| {
        (options.version, options.time_scale) = (scenario.version, scenario.time_scale);
        add_nfs(&mut options.cluster);
    });
    furnish(&lab);
    day_two::furnish(&lab);
    lab.sh(&scenario.prepare).ok();
    fill_blank_volumes(&lab);
    lab.take_writes();
    lab.clear_events();
    lab
}

/// Puts `*` for what is drawn by chance in our file names: a seed's hash, as that covers its MAC, and each nonce.
fn without_nonces(text: &str) -> String {
    let is_drawn = |word: &str| [8, 12].contains(&word.len()) && word.chars().all(|c| c.is_ascii_hexdigit());
    let mut words: Vec<_> = text.split_inclusive(['_', '-', '.']).map(str::to_owned).collect();
    for index in 0..words.len().saturating_sub(1) {
        let is_nonce = ["iso", "qcow2"].iter().any(|extension| words[index + 1].starts_with(extension));
        let is_hash = words[index].len() == 13 && words[index].ends_with('_');
        let end = words[index].len() - 1;
        if (is_nonce || is_hash) && words[index].is_char_boundary(end) && is_drawn(&words[index][..end]) {
            words[index].replace_range(..end, "*");
        }
    }
    words.concat()
}

/// The cluster, and the config with which each VM was started, without what chance decides.
pub fn comparable(lab: &Lab) -> Vec<String> {
    lab.settle();
    let mut snapshot = lab.snapshot().without_chance();
    snapshot.files.iter_mut().filter(|file| file.volid.ends_with(".iso")).for_each(|file| file.sha256.clear());
    let mut starts: Vec<_> = lab.events().into_iter().filter(|event| event.power == Power::Start).collect();
    starts.sort_by_key(|event| event.vmid);
    starts.iter_mut().for_each(|start| {
        start
            .config
            .retain(|key, _| !["description", "meta", "net0", "onboot", "smbios1", "vmgenid"].contains(&key.as_str()))
    });
    let starts: Vec<_> = starts.iter().map(|start| (start.vmid, &start.node, &start.config)).collect();
    without_nonces(&format!("{:#}", json!([snapshot, starts]))).lines().map(str::to_owned).collect()
}

fn outcome(scenario: &Scenario, lab: &Lab) -> Vec<String> {
    // A rollback that is run again goes back again, which takes another boot.
    let may_boot_twice = scenario.name.ends_with("rollback");
    if may_boot_twice {
        lab.clear_events();
    }
    let lines = comparable(lab).into_iter().filter(|line| !(may_boot_twice && line.contains(r#""boots""#)));
    lines.map(|line| line.split(' ').map(without_stamps).collect::<Vec<_>>().join(" ")).collect()
}

/// A mark knows a volume that `sync` has left by its name, its slot and a stamp, which covers the time of its making.
fn without_stamps(field: &str) -> String {
    let Some(volumes) = field.strip_prefix("left=") else { return field.into() };
    volumes.split(',').map(|volume| volume.rsplit_once(':').map_or(volume, |(rest, _stamp)| rest)).collect()
}

/// A pattern for the path, that fits the same request of another run.
fn pattern(request: &Request) -> String {
    match request.path.split_once("/UPID:") {
        Some((start, upid)) => {
            format!("{start}/UPID:*:{}:*", upid.split(':').skip(4).take(2).collect::<Vec<_>>().join(":"))
        }
        None => without_nonces(&request.path),
    }
}

/// One trial for each request and mishap. As every dropped read must be ridden out, one trial drops them all.
fn trials(requests: &[Request]) -> Vec<Trial> {
    let (mut counts, mut trials, mut dropped) = (BTreeMap::new(), Vec::new(), [Vec::new(), Vec::new()]);
    for request in requests {
        let count = counts.entry((request.method.clone(), pattern(request))).or_insert(0);
        *count += 1;
        let point = |nth, mishap| Point { method: request.method.clone(), path: pattern(request), nth, mishap };
        let mut mishaps = vec![Mishap::Refused, Mishap::Killed];
        if request.is_write() {
            mishaps.extend([Mishap::DroppedBefore, Mishap::DroppedAfter]);
            mishaps.extend(request.task.as_ref().map(|_| Mishap::TaskFailed));
        } else {
            // Each of them is sent twice there.
            dropped[0].push(point(2 * *count - 1, Mishap::DroppedBefore));
            dropped[1].push(point(2 * *count - 1, Mishap::DroppedAfter));
        }
        trials.extend(mishaps.into_iter().map(|mishap| vec![point(*count, mishap)]));
    }
    trials.into_iter().chain(dropped).collect()
}

/// Gives how many of the faults struck: how often a task is polled differs from run to run.
fn attempt(scenario: &Scenario, trial: &Trial, expected: &[String]) -> Result<usize, String> {
    let lab = prepared(scenario);
    let at = |point: &Point, effect| Fault::on(&point.method, &point.path, effect).nth(point.nth);
    let suffer = |effect: Effect| {
        let injected: Vec<_> = trial.iter().map(|point| lab.inject(at(point, effect.clone()))).collect();
        (lab.sh(&scenario.command), injected.iter().map(Injected::fired).sum())
    };
    let point = &trial[0];
    let (first, struck) = match point.mishap {
        Mishap::Refused => suffer(Effect::refuse(500, "injected refusal")),
        Mishap::DroppedBefore => suffer(Effect::DropBefore),
        Mishap::DroppedAfter => suffer(Effect::DropAfter),
        Mishap::TaskFailed => suffer(Effect::fail_task("injected failure")),
        Mishap::Killed => {
            let (run, struck) = signalled(&lab, &scenario.command, "KILL", |kill| at(point, kill));
            (run, usize::from(struck))
        }
    };
    lab.clear_faults();
    unlock_after_failed_rollback(&lab, point);
    let must_pass = matches!(point.mishap, Mishap::DroppedBefore | Mishap::DroppedAfter);
    // A run that reports success must have left nothing to do, so only a failed one is repeated.
    let last = if first.status == Some(0) || must_pass { first } else { lab.sh(&scenario.command) };
    if last.status != Some(0) {
        return Err(last.stderr);
    }
    let mut down = 0;
    for event in lab.events().iter().filter(|_| scenario.name.ends_with("replace")) {
        down += if event.power == Power::Stop { 1 } else { -1 };
        if down > 1 {
            return Err("two VMs were down at once".into());
        }
    }
    let found = outcome(scenario, &lab);
    let missing_from =
        |one: &[String], other: &[String]| one.iter().filter(|line| !other.contains(line)).cloned().collect::<Vec<_>>();
    if found == expected {
        Ok(struck)
    } else {
        Err(format!("lacks {:#?}\nhas {:#?}", missing_from(expected, &found), missing_from(&found, expected)))
    }
}

/// Proxmox leaves such a VM locked. Only an administrator can unlock it, as pvepipe's message says.
fn unlock_after_failed_rollback(lab: &Lab, point: &Point) {
    if point.mishap == Mishap::TaskFailed && point.path.ends_with("/rollback") {
        lab.set_lock(lab.vm("db").0, None);
    }
}

/// `choose` picks from one scenario's trials.
fn sweep(version: Version, mut choose: impl FnMut(&Scenario, Vec<Trial>) -> Vec<Trial>) {
    let (mut points, mut losses) = (0, 0);
    for scenario in scenarios(&Web::start(), version) {
        let lab = prepared(&scenario);
        lab.sh(&scenario.command).ok();
        let expected = outcome(&scenario, &lab);
        let (queue, results) = (Mutex::new(choose(&scenario, trials(&lab.requests()))), Mutex::new(Vec::new()));
        let next = || queue.lock().unwrap().pop();
        let work = || {
            while let Some(trial) = next() {
                let result = attempt(&scenario, &trial, &expected);
                let result =
                    result.inspect_err(|loss| println!("LOSS in {} at {:?}:\n{loss}", scenario.name, trial[0]));
                results.lock().unwrap().push(result);
            }
        };
        // A run spends most of its time waiting.
        let threads = 4 * std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        let results = results.into_inner().unwrap();
        let lost = results.iter().filter(|result| result.is_err()).count();
        let struck = lost + results.iter().flatten().sum::<usize>();
        println!("{}: {struck} fault points in {} trials, {lost} losses", scenario.name, results.len());
        (points, losses) = (points + struck, losses + lost);
    }
    println!("{points} fault points, {losses} losses");
    assert!(points > 0 && losses == 0);
}

#[test]
fn a_seeded_sample_of_faults_loses_nothing() {
    let mut rng = fastrand::Rng::with_seed(1);
    sweep(Version::V8, |_, mut trials| {
        // Requests arrive in no fixed order, and only writes are the same in every run.
        trials.retain(|trial| trial[0].method != "GET");
        trials.sort_by_key(|trial| format!("{trial:?}"));
        rng.shuffle(&mut trials);
        trials.truncate(3);
        trials
    });
}

/// `make test-faults`. FAULTS_ONLY limits it to the trials whose description has each of its words.
#[test]
#[ignore = "takes many minutes"]
fn every_fault_loses_nothing() {
    let only = std::env::var("FAULTS_ONLY").unwrap_or_default();
    sweep(Version::V9, |scenario, mut trials| {
        trials.retain(|trial| {
            let description = format!("{} {:?}", scenario.name, trial[0]);
            only.split_whitespace().all(|word| description.contains(word))
        });
        trials
    });
}
