//! `scripts/pvepipe` and its flows without a cluster. Needs `cargo build --workspace` first.
//!
//! For the online verbs, the scripts are installed beside stand-ins for the Proxmox tools, which log how they were run.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX you@example.lan";

/// Logs its arguments, the token and its records. `$DIES` names a tool that is killed, and `$DOES` the action taken.
const STAND_IN: &str = r#"#!/usr/bin/env bash
tool=${0##*/}
echo "$tool $*" >>calls
echo "$PROXMOX_VE_API_TOKEN" >token
[[ $tool != "$DIES" ]] || kill -9 $$
[[ $1 != list ]] || { [[ $* != *=gone* ]] || echo '{"name": "gone", "stack": "k3s-dev"}'; exit; }
[[ $tool == pve-vm || $tool == pve-roll ]] && [[ -n $DOES ]] || exec cat
jq -c '.status.changes = [{action: env.DOES, setting: "vm", effect: "now"}]' | tee -a records
"#;

const INSTALL: &str = r#"
mkdir -p 'my prefix/bin' 'my prefix/share' && cp -R "$REPO/scripts" 'my prefix/share/pvepipe'
mv 'my prefix/share/pvepipe/pvepipe' 'my prefix/bin/'
ln -s "$BUILT"/{tfvars,pve-report,ci-render,pve-guard,pve-k3s} 'my prefix/bin/'
for tool in check image clone vm disk seed roll wait; do printf %s "$STAND_IN" >"my prefix/bin/pve-$tool"; done
chmod +x 'my prefix/bin/'pve-{check,image,clone,vm,disk,seed,roll,wait}
: >calls; mkdir -p links && ln -sf '../my prefix/bin/pvepipe' links/
"#;

struct Shell(TempDir);

#[derive(Debug)]
struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Shell {
    /// An empty folder with a space in its name, where `pvepipe` is a link to the checkout's script.
    fn checkout() -> Self {
        let shell = Self(tempfile::Builder::new().prefix("a b").tempdir().unwrap());
        shell.run(r#"mkdir links && ln -s "$REPO/scripts/pvepipe" links/"#).ok();
        shell
    }

    fn installed() -> Self {
        let shell = Self::checkout();
        shell.run(INSTALL).ok();
        shell
    }

    fn run(&self, script: &str) -> Run {
        let repo = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let test_program = std::env::current_exe().unwrap();
        let built = test_program.ancestors().nth(2).unwrap();
        let path = format!("{}/links:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", script]).current_dir(self.0.path()).stdin(Stdio::null()).env_clear();
        bash.env("PATH", path).env("HOME", self.0.path()).env("REPO", repo).env("BUILT", built);
        bash.env("CARGO_TARGET_DIR", built.parent().unwrap()).env("STAND_IN", STAND_IN);
        let output = bash.env("TF_VAR_ssh_authorized_key", KEY).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The stand-ins' calls since the last look, sorted, as the stages of a pipeline start in any order.
    fn calls(&self) -> Vec<String> {
        self.run("sort calls; : >calls").ok().lines().map(|line| line.trim().to_owned()).collect()
    }
}

impl Run {
    #[track_caller]
    fn ok(&self) -> &str {
        assert_eq!(self.status, 0, "{self:?}");
        &self.stdout
    }

    #[track_caller]
    fn json(&self) -> Vec<Value> {
        serde_json::Deserializer::from_str(self.ok()).into_iter().map(Result::unwrap).collect()
    }

    #[track_caller]
    fn each(&self, pointer: &str) -> Value {
        self.json().iter().map(|record| record.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    #[track_caller]
    fn fails(&self, cause: &str) {
        assert!(self.status == 1 && self.stderr.contains(cause), "wanted {cause:?}: {self:?}");
    }
}

#[test]
fn a_k3s_node_asks_for_what_the_module_made_and_no_more() {
    let run = Shell::checkout().run("pvepipe k3s records -var baseline=none | jq 'del(.disks[].when_added)'");
    let image = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2";
    let first = json!({
        "name": "k3s-dev-1", "stack": "k3s-dev", "node": "proxmox", "primary": true,
        "image": {"url": image, "storage": "local"}, "cores": 6, "cpu": "host", "memory_mib": 16384, "on_boot": true,
        "tags": ["k3s", "k3s-dev"], "options": {"ostype": "l26", "serial0": "socket"}, "boot_order": ["virtio0"],
        "disks": [
            {"interface": "virtio0", "storage": "Storage", "size_gib": 64, "from_image": true, "discard": true},
            {"interface": "virtio1", "storage": "Storage", "size_gib": 128, "discard": true},
            {"interface": "virtio2", "storage": "local-zfs", "size_gib": 16, "discard": true, "cache": "none",
                "iothread": false, "wipe_on_replace": true}],
        "nics": [{"bridge": "vmbr0", "address": "192.168.1.50/24", "gateway": "192.168.1.1"}],
        "cloud_init": {"user": "debian", "ssh_keys": [KEY], "dns_servers": ["192.168.1.18"],
            "seed": {"storage": "Storage"}},
    });
    assert_eq!(run.json()[0], first);
    assert_eq!(run.each("/primary"), json!([true, null, null]));
}

#[test]
fn the_baseline_mounts_the_disks_and_an_override_touches_one_node() {
    let run = Shell::checkout().run(
        "pvepipe k3s records --var 'node_overrides={k3s-dev-3 = {memory_mib = 24576, cores = 8, etcd_disk_gib = 0}}'",
    );
    let etcd = json!({"path": "/var/lib/rancher/k3s/server/db", "label": "k3s-etcd", "options": "defaults,noatime"});
    assert_eq!(run.each("/memory_mib"), json!([16384, 16384, 24576]));
    assert_eq!(run.each("/cores"), json!([6, 6, 8]));
    assert_eq!(run.each("/disks/2/mount"), json!([etcd, etcd, null]));
    assert!(run.json()[0]["cloud_init"]["rendered"]["user_data"].as_str().unwrap().contains("/var/lib/longhorn"));
}

#[test]
fn nodes_that_cannot_work_are_refused_all_at_once() {
    let run = Shell::checkout().run(
        r#"pvepipe k3s records -var node_count=6 -var 'ssh_endpoints={other = "h:22"}' \
            -var 'node_ips=["192.168.1.1", "192.168.1.60", "192.168.1.9", "192.168.1.9", "192.168.2.9"]'"#,
    );
    for cause in ["node_ips has 5", "is network_gateway", "60, which is in vip_range", "more than once", "2.9, which"] {
        run.fails(cause);
    }
    run.fails("ssh_endpoints names other");
    assert_eq!(run.stdout, "");
}

#[test]
fn outputs_go_through_nat() {
    let shell = Shell::checkout();
    shell.run(r#"echo 'ssh_endpoints = {k3s-dev-1 = "nat:2250", k3s-dev-2 = "[fd00::1]:2251"}' >a.auto.tfvars"#).ok();
    let inventory = "[primary]\nk3s-dev-1 ansible_host=nat ansible_port=2250 ansible_user=debian node_ip=192.168.1.50\n\n\
        [secondaries]\nk3s-dev-2 ansible_host=fd00::1 ansible_port=2251 ansible_user=debian node_ip=192.168.1.51\n\
        k3s-dev-3 ansible_host=192.168.1.52 ansible_user=debian node_ip=192.168.1.52\n";
    assert_eq!(shell.run("pvepipe k3s output -raw ansible_inventory").ok(), inventory);
    assert!(
        shell.run("pvepipe k3s output ssh_config -raw").ok().starts_with("Host k3s-dev-1\n  HostName nat\n  Port 2250")
    );
    assert_eq!(shell.run("pvepipe k3s output k3s_api_endpoint").ok(), "\"192.168.1.50:6443\"\n");
    assert_eq!(shell.run("pvepipe k3s output").each("/node_ips/2"), json!(["192.168.1.52"]));
    shell.run("pvepipe k3s output -raw node_ips").fails("-raw prints only");
    shell.run("pvepipe k3s output nodes").fails("node_names");
}

#[test]
fn the_template_gets_a_native_drive_and_is_never_started() {
    let shell = Shell::installed();
    let run = shell.run("pvepipe template apply -var target_node=pve1 -var image_source=disk.img");
    assert_eq!(
        run.each("/cloud_init"),
        json!([{"delivery": "native", "seed": {"interface": "ide2", "storage": "local-lvm"}}])
    );
    assert_eq!(run.each("/image/path"), json!(["disk.img"]));
    assert_eq!(shell.calls()[6..], ["pve-vm ensure", "pve-vm template"]);
    shell.run("pvepipe template replace -var target_node=pve1").fails("a template never runs");
}

#[test]
fn vms_takes_files_and_stdin_and_sorts_them() {
    let shell = Shell::checkout();
    let run = shell.run(r#"echo '{"name": "m"}' | pvepipe vms records "$REPO/examples/vms/web.json" - -var stack=s"#);
    assert_eq!((run.each("/name"), run.each("/stack")), (json!(["db1", "m", "web1"]), json!(["shop", "s", "shop"])));
    assert!(run.json()[2]["cloud_init"]["rendered"].is_object());
    assert_eq!(
        shell.run(r#"pvepipe vms output names <"$REPO/examples/vms/web.json""#).json(),
        [json!(["db1", "web1"])]
    );
    let with_image = r#"echo '{"name": "a"} {"node": "n", "image": {"path": "a.img"}}' | pvepipe vms output addresses"#;
    assert_eq!(shell.run(with_image).json(), [json!({"a": null})]);
    shell.run(r#"echo '{"name": "a"} {"name' >cut; pvepipe vms records cut"#).fails("cut: line");
}

#[test]
fn the_examples_are_valid_and_a_flow_of_ones_own_is_found() {
    let shell = Shell::checkout();
    let in_examples = |command: &str| shell.run(&format!(r#"cd "$REPO/examples"; {command}"#));
    let k3s = in_examples("pvepipe k3s records -var-file k3s/lab.tfvars -var-file <(cat k3s/nat.tfvars)");
    assert_eq!((k3s.each("/node"), k3s.stderr.as_str()), (json!(["pve1", "pve2", "pve3"]), ""));
    assert_eq!(in_examples("pvepipe template records -var-file template/debian.tfvars").each("/vmid"), json!([9013]));
    for command in ["pvepipe flows/web", "PVEPIPE_FLOW_PATH=absent:flows pvepipe web"] {
        let run = in_examples(&format!("{command} urls -var-file=flows/web/example.tfvars"));
        assert_eq!(run.ok(), "http://10.20.0.41/\nhttp://10.20.0.42/\n");
    }
}

#[test]
fn help_and_completions_know_the_flows() {
    let shell = Shell::checkout();
    assert!(shell.run("pvepipe k3s --help | tr -s ' '").ok().contains(" memory_mib number 16384\n"));
    assert!(shell.run("pvepipe --generate man").ok().contains(".B \\-var\\-file FILE"));
    let complete = r#"eval "$(pvepipe --generate bash)"; COMP_WORDS=(pvepipe k3s rep) COMP_CWORD=2; _pvepipe"#;
    assert_eq!(shell.run(&format!("{complete}; echo $COMPREPLY")).ok(), "replace\n");
}

#[test]
fn a_slip_on_the_command_line_reaches_no_tool() {
    let shell = Shell::installed();
    for (arguments, cause) in [
        ("k3s destroy -auto-approve k3s-dev-2", "with -target"),
        ("k3s destroy -auto-approve -target=", "-target needs a value"),
        ("k3s destroy -auto-approve -target 'node[\"\"]'", "-target needs"),
        ("k3s destroy -auto-approve=no", "true or false"),
        ("k3s apply --dry-run", "use `plan`"),
        ("k3s apply -detailed-exitcode", "apply does not take"),
        ("k3s apply -parallelism 0", "1 or more"),
        ("k3s aply", "no verb"),
        ("k3z apply", "no flow"),
        ("k3s apply -var node_name_prefix=a_", "no DNS name"),
    ] {
        shell.run(&format!("pvepipe {arguments}")).fails(cause);
    }
    assert_eq!(shell.calls(), [""; 0]);
}

#[test]
fn a_front_half_that_fails_late_starts_nothing() {
    let shell = Shell::installed();
    let flow = r#"mkdir f; echo {} >f/variables.json; echo 'front() { echo "{}"; echo late >&2; false; }' >f/flow.sh"#;
    shell.run(&format!("{flow}; pvepipe ./f apply")).fails("late");
    assert_eq!(shell.calls(), [""; 0]);
}

#[test]
fn options_reach_the_stages_that_take_them() {
    let shell = Shell::installed();
    shell.run(r#"pvepipe k3s apply -adopt --wait -allow no_space -parallelism=2 -target 'vm.node["k3s-dev-2"]'"#).ok();
    let calls = [
        "pve-check --jobs 2 --allow=no_space --target=k3s-dev-2 --adopt --orphans --exit-if-settled",
        "pve-clone --jobs 2 --adopt",
        "pve-disk --upload-seed --jobs 2",
        "pve-image --finish --jobs 2",
        "pve-image --no-wait --jobs 2",
        "pve-seed --jobs 2",
        "pve-seed eject --after-first-boot --jobs 2",
        "pve-vm ensure --jobs 2 --adopt",
        "pve-vm start --first-boot-only --jobs 2",
        "pve-wait --jobs 2",
    ];
    assert_eq!(shell.calls(), calls);
}

#[test]
fn plan_is_dry_and_exits_2_only_when_asked() {
    let shell = Shell::installed();
    assert_eq!(shell.run("DOES=create pvepipe k3s plan").each("/status/dry_run"), json!([true, true, true]));
    assert!(shell.calls().iter().all(|call| call.contains("--dry-run")));
    shell.run("pvepipe k3s plan -detailed-exitcode").ok();
    let run = shell.run("DOES=create pvepipe k3s plan -detailed-exitcode");
    assert!(run.status == 2 && run.stderr.ends_with("3 to add, 0 to change, 0 to destroy\n"), "{run:?}");
}

#[test]
fn a_stage_that_dies_fails_the_flow_and_a_reader_that_leaves_does_not() {
    let shell = Shell::installed();
    for verb in ["plan -detailed-exitcode", "apply", "apply -save out"] {
        shell.run(&format!("DIES=pve-disk pvepipe k3s {verb}")).fails("the stage disk was killed by signal 9");
    }
    let many = r#"seq 3000 | jq '{name: "vm\(.)", description: ("x" * 99)}' >many.json"#;
    assert_eq!(shell.run(&format!("{many}; pvepipe vms apply many.json | head -1")).each("/name"), json!(["vm1"]));
    assert_eq!(shell.run("pvepipe vms output many.json | head -1").ok(), "{\n");
}

#[test]
fn destroy_needs_a_yes() {
    let shell = Shell::installed();
    let run = shell.run("echo yes | DOES=destroy pvepipe k3s destroy");
    run.fails("-auto-approve");
    run.fails("0 to add, 0 to change, 3 to destroy");
    assert_eq!(shell.calls(), ["pve-vm destroy --dry-run"]);
    let on_terminal = |answer| shell.run(&format!("echo {answer} | DOES=destroy script -qec 'pvepipe k3s destroy'"));
    assert_eq!((on_terminal("y").status, shell.calls().len()), (1, 1));
    let run = on_terminal("yes");
    assert!(run.ok().contains("3 destroyed") && !run.stdout.contains("user_data"), "{run:?}");
    assert_eq!(shell.calls(), ["pve-vm destroy", "pve-vm destroy --dry-run"]);
}

#[test]
fn destroy_takes_only_its_targets_even_one_that_the_variables_no_longer_name() {
    let shell = Shell::installed();
    shell
        .run("DOES=destroy pvepipe k3s destroy -auto-approve -target k3s-dev-2 -target never")
        .fails("matches nothing");
    assert_eq!(shell.calls(), ["pve-vm list --stack k3s-dev --name=never"]);
    let run = shell.run("DOES=destroy pvepipe k3s destroy -auto-approve -target k3s-dev-2 -target gone");
    assert_eq!(run.each("/name"), json!(["gone", "k3s-dev-2"]));
}

#[test]
fn a_roll_does_nothing_unless_due_and_waits_unless_it_has_a_health_command() {
    let shell = Shell::installed();
    let run = shell.run("pvepipe k3s replace");
    assert_eq!((run.json().len(), run.stderr.as_str()), (3, "Nothing to replace.\n"));
    assert!(shell.calls().iter().all(|call| call.contains("--dry-run")));
    for (options, waits) in [("", true), ("-health 'a b'", false), ("-health 'a b' -wait", true)] {
        shell.run(&format!("DOES=restart pvepipe k3s restart -auto-approve {options}")).ok();
        let real: Vec<_> = shell.calls().into_iter().filter(|call| !call.contains("--dry-run")).collect();
        assert!(real.len() == 1 && real[0].contains("--ready='") == waits, "{real:?}");
    }
}

#[test]
fn the_token_reaches_the_tools_by_the_environment_alone() {
    let shell = Shell::installed();
    let spy = r#"rm 'my prefix/bin/tfvars'
        printf '#!/bin/sh\necho "$*" >>calls; exec "$BUILT/tfvars" "$@"\n' >'my prefix/bin/tfvars'
        chmod +x 'my prefix/bin/tfvars'"#;
    let apply =
        "PROXMOX_VE_API_TOKEN=loses DOES=create pvepipe k3s apply -v -save out -var 'proxmox_api_token=a!b=s3cret'";
    shell.run(&format!("{spy}\n{apply} >stdout 2>stderr")).ok();
    assert_eq!(shell.run("cat token; grep -rl s3cret .").ok(), "a!b=s3cret\n./token\n");
}

#[test]
fn each_saved_command_gives_its_saved_output_again() {
    let shell = Shell::installed();
    shell.run(r#"mkdir "it's"; echo mine >"it's/01-mine.json"; pvepipe k3s destroy -save "it's""#).ok();
    assert!(shell.run(r#"pvepipe k3s apply -save "it's""#).stderr.contains("04-image.json; to run it again: "));
    let names = "00-variables 01-mine 01-nodes 02-render 03-check 04-image 05-clone 06-ensure 07-disk 08-seed 09-start";
    assert_eq!(shell.run(r#"cd "it's"; echo *.json"#).ok().replace(".json", "").trim(), names);
    let rerun = r#"tail -n +2 "it's/commands.txt" | while read -r _ name && read -r command; do
        sh -c "$command" | cmp - "it's/$name.json"; echo "$name"; done"#;
    assert_eq!(shell.run(rerun).ok().lines().count(), 9);
}

#[test]
fn tools_elsewhere_on_the_path_are_never_used() {
    let decoys =
        "for tool in tfvars ci-render; do printf '#!/bin/sh\nexit 9\n' >links/$tool; chmod +x links/$tool; done";
    for shell in [Shell::checkout(), Shell::installed()] {
        assert_eq!(shell.run(&format!("{decoys}; pvepipe k3s records")).json().len(), 3);
    }
    Shell::installed().run("rm 'my prefix/bin/pve-seed'; pvepipe k3s apply").fails("pve-seed is missing");
}

#[test]
fn the_example_health_hook_wants_a_ready_voter_and_whole_volumes() {
    let shell = Shell::checkout();
    let kubectl = r#"printf '%s\n' '#!/bin/sh' 'case $2 in
        --raw) exit "${DOWN-0}" ;; crd) echo crd ;;
        node) jq -n "{status: {conditions: [{type: \"Ready\", status: (env.READY // \"True\")},
            {type: \"EtcdIsVoter\", status: (env.VOTES // \"True\")}]}}" ;;
        *) jq -n "{items: [{status: {robustness: (env.VOLUME // \"healthy\")}}]}" ;; esac' >links/kubectl"#;
    shell.run(&format!("{kubectl}; chmod +x links/kubectl")).ok();
    for (state, status) in [("", 0), ("DOWN=1", 1), ("READY=Unknown", 1), ("VOTES=False", 1), ("VOLUME=degraded", 1)] {
        let run = shell.run(&format!(r#"{state} PVEPIPE_NAME=n "$REPO/examples/k3s/hooks/healthy""#));
        assert_eq!(run.status, status, "{state} {run:?}");
    }
}

#[test]
fn opentofus_extra_arguments_are_said_to_be_ignored() {
    let shell = Shell::installed();
    for (variable, verb) in [("TF_CLI_ARGS", "records"), ("TF_CLI_ARGS_plan", "plan"), ("TF_CLI_ARGS_apply", "replace")]
    {
        let run = shell.run(&format!("{variable}=-var=token=s3cret pvepipe k3s {verb}"));
        run.ok();
        assert!(run.stderr.contains(&format!("warning: {variable} is")) && !run.stderr.contains("s3cret"), "{run:?}");
    }
    let run = shell.run("TF_CLI_ARGS= TF_CLI_ARGS_init=-upgrade pvepipe k3s plan");
    assert!(!run.stderr.contains("TF_CLI_ARGS"), "{run:?}");
}

#[test]
fn a_note_on_user_data_reaches_the_plan() {
    let record =
        r#"{"name": "a", "node": "pve1", "template": 9000, "cloud_init": {"user_data": "network: {version: 2}"}}"#;
    let run = Shell::installed().run(&format!("echo '{record}' | pvepipe vms plan"));
    run.ok();
    assert!(run.stderr.contains("note: user_data: `network`") && run.stderr.contains("`nics`"), "{run:?}");
}
