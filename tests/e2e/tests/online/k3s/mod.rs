//! `k3s_version` against the simulator, with the real guest scripts on the stand-in hosts of `tests/k3s`.

mod adoption;
mod founding;
mod inputs;
mod kills;
mod restoring;
mod rolls;
mod upgrades;

use std::cell::RefCell;

use pvepipe_e2e::{Lab, Run, repo};
use serde_json::Value;

const VERSION: &str = "v1.33.10+k3s1";
const NEXT_MINOR: &str = "v1.34.2+k3s1";
const SERVERS: [&str; 3] = ["k3s-dev-1", "k3s-dev-2", "k3s-dev-3"];
const AGENT: &str = "k3s-dev-work-1";
const ONE_AGENT: &str = r#"agent_pools = { work = { ips = ["192.168.1.70"] } }"#;
const ALL_SERVERS: &str = "-target k3s-dev-1 -target k3s-dev-2 -target k3s-dev-3";
/// For a run that is to give up. No other may depend on the clock.
const IMPATIENT: &str = "-var k3s_timeout=1";

const DROP_INS: &str = "/etc/rancher/k3s/config.yaml.d";
const DB: &str = "/var/lib/rancher/k3s/server/db";

/// A lab whose `ssh` leads to stand-in hosts. It derefs to that lab.
struct Site {
    lab: Lab,
    /// All that pvepipe has printed.
    transcript: RefCell<String>,
}

impl std::ops::Deref for Site {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Site {
    /// `variables` are lines for lab.tfvars.
    fn blank(variables: &str) -> Self {
        let site = Self { lab: Lab::default(), transcript: RefCell::default() };
        for program in ["ssh", "control"] {
            let path = repo().join("tests/k3s/hosts").join(program);
            site.program(program, &format!("#!/bin/sh\nK3S_HOSTS=$HOME/hosts exec '{}' \"$@\"\n", path.display()));
        }
        std::fs::create_dir(site.path("hosts")).unwrap();
        site.release(VERSION);
        site.write("nodes.tfvars", format!("# No k3s.\n{variables}"));
        site.set(variables);
        site
    }

    fn running(variables: &str) -> Self {
        let site = Self::blank(variables);
        site.k3s("apply").ok();
        site
    }

    fn set(&self, variables: &str) {
        let ours = format!("k3s_version = \"{VERSION}\"\nk3s_source = \"releases\"\nk3s_timeout = 120\n");
        self.write("lab.tfvars", ours + variables);
    }

    fn release(&self, version: &str) {
        self.sh(&format!("'{}' releases {version}", repo().join("tests/k3s/make-release").display())).ok();
    }

    fn k3s(&self, line: &str) -> Run {
        let run = self.sh(&format!("pvepipe k3s -var-file lab.tfvars {line}"));
        self.transcript.borrow_mut().extend([run.stdout.as_str(), &run.stderr]);
        run
    }

    /// The same, for a verb that asks.
    fn yes(&self, line: &str) -> Run {
        self.k3s(&format!("-auto-approve {line}"))
    }

    /// With the variables that the site began with, and no `k3s_version`.
    fn without_k3s(&self, line: &str) -> Run {
        self.sh(&format!("pvepipe k3s -var-file nodes.tfvars {line}"))
    }

    #[track_caller]
    fn control(&self, line: &str) -> String {
        self.sh(&format!("control {line}")).ok().stdout
    }

    /// Runs a command on a host, as root.
    #[track_caller]
    fn on(&self, host: &str, command: &str) -> String {
        self.write("command", command);
        self.control(&format!(r#"run {host} "$(cat command)""#))
    }

    fn world(&self) -> Value {
        serde_json::from_str(&self.control("world")).unwrap()
    }

    /// The only cluster that was ever founded.
    #[track_caller]
    fn cluster(&self) -> Value {
        let world = self.world();
        let [cluster] = &world["clusters"].as_array().unwrap()[..] else { panic!("not one cluster: {world:#}") };
        cluster.clone()
    }

    /// There is one cluster, whose three members are up, and in which no Node is left in its turn.
    #[track_caller]
    fn assert_whole(&self) {
        let cluster = self.cluster();
        assert_eq!(voters_up(&cluster), SERVERS, "{cluster:#}");
        assert_eq!(cluster["members"].as_array().unwrap().len(), 3, "{cluster:#}");
        assert!(cluster["most_down"].as_u64() <= Some(1), "{cluster:#}");
        for node in cluster["nodes"].as_object().unwrap().values() {
            assert!(node["spec"]["unschedulable"] != true && !node.to_string().contains("pvepipe/"), "{node:#}");
        }
    }

    /// The steps since the last call of this that change a node or the cluster, each as `HOST STEP ARGUMENT...`.
    fn take_steps(&self) -> Vec<String> {
        let calls = self.read("hosts/calls");
        self.write("hosts/calls", "");
        calls.lines().filter(|call| changes_something(call)).map(str::to_owned).collect()
    }

    /// Runs `job`, and fails if it changed a VM, a node or the cluster.
    #[track_caller]
    fn unchanged<T>(&self, job: impl FnOnce() -> T) -> T {
        self.take_steps();
        let result = self.without_writes(job);
        assert_eq!(self.take_steps(), [""; 0]);
        result
    }

    /// Has a script run before or after each ssh call, with the host, the step and its arguments.
    fn hook(&self, when: &str, script: &str) {
        self.program("hook", &format!("#!/bin/bash\n{script}\n"));
        std::fs::rename(self.path("bin/hook"), self.path(&format!("hosts/{when}-call"))).unwrap();
    }

    fn unhook(&self, when: &str) {
        std::fs::remove_file(self.path(&format!("hosts/{when}-call"))).unwrap();
    }

    /// Waits until something asynchronous has happened on the hosts.
    #[track_caller]
    fn until(&self, what: &str, has_happened: impl Fn(&Value) -> bool) {
        let pause = || std::thread::sleep(std::time::Duration::from_millis(100));
        assert!((0..600).any(|_| has_happened(&self.world()) || (pause(), false).1), "never saw {what}");
    }

    /// The hash in the VM's mark.
    fn mark(&self, name: &str) -> Option<String> {
        let description = &self.config(name)["description"];
        description.split_whitespace().find_map(|field| field.strip_prefix("k3s=")).map(str::to_owned)
    }

    /// Does to a VM and its host what a power cut does.
    fn switch_off(&self, name: &str) {
        self.control(&format!("off {name}"));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.sh("control end");
    }
}

fn changes_something(call: &str) -> bool {
    let words: Vec<_> = call.split(' ').collect();
    match words.get(1).copied().unwrap_or_default() {
        "kubectl" => !words.contains(&"get") && !words.contains(&"config"),
        step => ["stage", "install", "repoint", "renew", "stop", "backup"].contains(&step),
    }
}

/// By the names of their nodes.
fn voters_up(cluster: &Value) -> Vec<String> {
    let members = cluster["members"].as_array().unwrap().iter();
    let up = members.filter(|member| member["up"] == true && member["learner"] == false);
    let mut names: Vec<_> =
        up.map(|member| member["name"].as_str().unwrap().rsplit_once('-').unwrap().0.to_owned()).collect();
    names.sort();
    names
}

/// The hosts on which this step was run, in order.
fn hosts_of(steps: &[String], step: &str) -> Vec<String> {
    let words = steps.iter().map(|call| call.split(' ').collect::<Vec<_>>());
    words.filter(|words| words[1] == step).map(|words| words[0].to_owned()).collect()
}

/// The place of the first step that holds this text.
#[track_caller]
fn place(steps: &[String], text: &str) -> usize {
    steps.iter().position(|call| call.contains(text)).unwrap_or_else(|| panic!("no {text} in {steps:#?}"))
}
