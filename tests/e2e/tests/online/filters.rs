//! What every tool does with its stdin, its stdout and its exit status.

use pve_sim::{Effect, Fault};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{imported, web};

const TOOLS: [&str; 11] = [
    "pve-check",
    "pve-image",
    "pve-clone",
    "pve-vm ensure",
    "pve-disk",
    "pve-seed",
    "pve-seed eject",
    "pve-vm start",
    "pve-vm stop",
    "pve-vm destroy",
    "ci-render",
];

#[test]
fn the_smallest_record_becomes_a_running_vm() {
    let lab = Lab::default();
    let run = lab
        .sh(r#"echo '{"name":"web1","node":"pve1","template":9000}' | pve-clone | pve-vm start | jq -c .status"#)
        .ok();
    let (vmid, vm) = lab.vm("web1");
    assert!(vm.running);
    let status = &run.records()[0];
    assert_eq!(
        [&status["vmid"], &status["phase"], &status["power"]],
        [&json!(vmid), &json!("done"), &json!("running")]
    );
}

#[test]
fn every_example_in_a_help_text_works() {
    let lab = Lab::default();
    for tool in [
        "pve-check",
        "pve-image",
        "pve-clone",
        "pve-vm",
        "pve-roll",
        "pve-guard",
        "pve-disk",
        "pve-seed",
        "ci-render",
        "pve-report",
        "qfence-peers",
    ] {
        let help = lab.sh(&format!("{tool} --help")).ok().stdout;
        assert!(!lab.sh(help.split_once("Example:\n").unwrap().1).ok().stdout.is_empty(), "{tool}");
    }
}

#[test]
fn empty_input_needs_no_cluster_and_the_schema_needs_no_input() {
    let lab = Lab::default();
    for tool in TOOLS {
        assert_eq!(lab.sh(&format!("unset PROXMOX_VE_ENDPOINT; echo ' [] ' | {tool}")).ok().stdout, "");
        assert_eq!(lab.sh(&format!("{tool} --schema | jq -r .properties.memory_mib.type[0]")).ok().stdout, "integer\n");
    }
    lab.pipe(&web(json!({})), "unset PROXMOX_VE_ENDPOINT; pve-clone").exits(2).says("PROXMOX_VE_ENDPOINT is not set");
}

#[test]
fn a_record_that_is_not_a_tools_job_passes_through_byte_for_byte() {
    let lab = Lab::default();
    let line = r#"{"meta":{"z":[1.5,null,18446744073709551615],"a":"é"},"cores":"2","tags":[],"pool":null,"name":"a"}"#;
    let run = lab.sh(&format!("echo '{line}' | ci-render | pve-image | pve-clone | pve-disk | pve-seed")).ok();
    assert_eq!(run.stdout.trim(), line);
    assert_eq!(lab.requests(), []);
}

#[test]
fn records_are_read_however_they_were_saved() {
    let lab = Lab::default();
    let utf16: Vec<u8> =
        "\u{feff}{\"name\":\"a\"}\r\n{\"name\":\"b\"}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        r#"[{"name":"a"}, {"name":"b"},]"#,
        "{\n \"name\": \"a\"\n}{\"name\":\"b\"}",
        "\u{feff}{\"name\":\"a\"}\r\n\u{feff}[{\"name\":\"b\"}]",
    ];
    for bytes in texts.map(Vec::from).into_iter().chain([utf16]) {
        lab.write("in", bytes);
        assert_eq!(lab.sh("pve-disk --jobs 1 <in").ok().stdout, "{\"name\":\"a\"}\n{\"name\":\"b\"}\n");
    }
}

#[test]
fn unreadable_input_exits_2_with_its_line_and_cause() {
    let lab = Lab::default();
    for (text, cause) in [
        ("{\"name\":\"a\"}\n{\"name\":\"b", "line 2: the input ends inside a record"),
        ("\n\n// web\n{}", "line 3: JSON has no comments"),
        ("{\"name\":\"a\",\n}", "line 2: JSON allows no trailing comma"),
        ("\"web1\"", "line 1: expected a JSON object"),
        ("[{} {}]", "expected `,` or `]`"),
    ] {
        lab.write("in", text);
        lab.sh("pve-disk <in").exits(2).says(cause);
        assert_eq!(lab.sh("pve-check <in").exits(2).stdout, "");
    }
}

#[test]
fn input_past_the_limits_is_refused_within_256_mib() {
    let lab = Lab::default();
    for (source, tool, cause) in [
        (r#"{ printf '{"meta":"'; yes | tr -d '\n'; }"#, "pve-disk", "larger than 1 MiB"),
        (r#"{ printf '{"meta":'; yes '['; }"#, "pve-disk", "nested more than"),
        (r#"{ printf '{"meta":['; yes 0, | head -n 300000; echo '0]}'; }"#, "ci-render", "more than 20000 values"),
        ("yes '{}'", "ci-render >/dev/null", "more than 100000 records"),
        ("yes '{}'", "pve-check", "split the input"),
        (r#"yes "{\"meta\":[$(seq -s, 9000)]}""#, "pve-check", "split the input"),
        (r#"yes "{\"description\":\"$(seq -s, 1500)\"}""#, "pve-check", "split the input"),
    ] {
        lab.sh(&format!("set +o pipefail; {source} | (ulimit -d 262144; {tool})")).exits(2).says(cause);
    }
    let large = web(json!({"cloud_init": {"user_data": "#".repeat(300_000)}}));
    lab.pipe(&large, "ci-render").fails("invalid_record").says("larger than 256 KiB");
}

#[test]
fn a_bad_record_is_explained_and_the_others_carry_on() {
    let lab = Lab::default();
    let records = json!([web(json!({"name": "bad", "memory": 1})), web(json!({})), web(json!({"name": "web_2"}))]);
    let run = lab.pipe(&records, "pve-clone --jobs 1 | pve-vm start --jobs 1").exits(1);
    assert_eq!(run.codes(), ["invalid_record", "invalid_record"]);
    assert_eq!(run.records()[0]["memory"], 1);
    assert_eq!(run.stderr.matches("did you mean `memory_mib`?").count(), 1, "{}", run.stderr);
    run.says("\"web_2\" is no DNS name: use letters, digits");
    assert_eq!(lab.snapshot().vms.len(), 2);
    assert!(lab.vm("web1").1.running);
}

#[test]
fn a_secret_in_a_refused_record_is_neither_shown_nor_passed_on() {
    let lab = Lab::default();
    for cloud_init in [
        json!({"ssh_keys": ["-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n"]}),
        json!({"ssh_keys": "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n"}),
        json!({"password": "hunter2"}),
        json!({"ssh_keys": [""], "mirror": "https://me:hunter2@example.lan/"}),
        json!({"user_data": "#cloud-config\npassword: hunter2\n"}),
        json!({"password_hash": "hunter2"}),
        json!({"apiToken": "hunter2"}),
        json!({"userdata": "#cloud-config\npassword: hunter2\n"}),
        json!("#cloud-config\npassword: hunter2\n"),
        json!({"upgrade": "#cloud-config\npassword: hunter2\n"}),
        json!({"mirror": "https://example.lan/q.git?private=hunter2"}),
        json!({"mirror": "ssh://git:hunter2@example.lan/q.git"}),
        json!({"mirror": "https://example.lan/a,https://me:a/hunter2@example.lan/"}),
    ] {
        let run = lab.pipe(&web(json!({"cloud_init": cloud_init})), "ci-render").fails("invalid_record");
        assert!(!format!("{run:?}").contains("hunter2"), "{run:?}");
    }
}

#[test]
fn a_status_that_cannot_be_read_stays_dry_and_keeps_what_else_it_can() {
    let lab = Lab::default();
    for dry_run in [json!(true), json!("true")] {
        let record = web(json!({"status": {"dry_run": dry_run, "vmid": "x", "node": "pve1"}}));
        let run = lab.without_writes(|| lab.pipe(&record, "{ pve-clone || true; } | pve-clone").ok());
        assert_eq!(run.records()[0]["status"]["dry_run"], true);
    }
    let run = lab.pipe(&web(json!({"status": {"mine": [1]}})), "pve-clone").ok();
    assert_eq!(run.records()[0]["status"]["mine"], json!([1]));
}

#[test]
fn a_list_is_not_taken_for_an_object() {
    let lab = Lab::default();
    for more in [
        json!({"cloud_init": ["iso"]}),
        json!({"clone": [true]}),
        json!({"nics": [["vmbr0"]]}),
        json!({"cloud_init": {"seed": ["local"]}}),
    ] {
        lab.pipe(&web(more), "ci-render").fails("invalid_record").says("not a list");
    }
    let mounted = json!([{"interface": "scsi1", "mount": {"path": "/srv", "label": "srv"}}]);
    let run = lab.pipe(&web(json!({"cloud_init": [], "disks": mounted})), "ci-render").ok();
    assert!(run.records()[0]["cloud_init"]["rendered"].is_object());
}

#[test]
fn only_the_tool_that_failed_retries() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/clone", Effect::fail_task("disk on fire")));
    lab.pipe(&web(json!({})), "pve-clone | tee failed.json").fails("task_failed").says("disk on fire");
    lab.without_writes(|| assert_eq!(lab.sh("pve-vm start <failed.json").exits(1).stderr, ""));
    lab.sh("pve-clone <failed.json | pve-vm start").ok();
    assert!(lab.vm("web1").1.running);
}

#[test]
fn one_dry_stage_makes_every_later_one_dry() {
    let lab = Lab::default();
    let run = lab.without_writes(|| {
        lab.pipe(&imported(json!({})), "pve-image --dry-run | pve-vm ensure | pve-disk | pve-vm start").ok()
    });
    let actions: Vec<_> = run.changes().iter().map(|change| change["action"].as_str().unwrap().to_owned()).collect();
    assert_eq!(actions, ["transfer", "create", "set", "set", "set", "set", "allocate", "set", "start"]);
}

#[test]
fn a_slow_record_does_not_hold_up_the_next() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/clone", Effect::HangTask).with_param("name", "slow"));
    let resume = lab.inject(Fault::on("POST", "*/status/start", Effect::after(|sim, _| sim.resume_tasks())).always());
    lab.inject(
        Fault::on(
            "GET",
            "*/status",
            Effect::after(move |sim, _| {
                if resume.fired() > 0 {
                    sim.resume_tasks()
                }
            }),
        )
        .always(),
    );
    lab.pipe(&json!([web(json!({"name": "slow"})), web(json!({}))]), "pve-clone | pve-vm start").ok();
    assert_eq!(lab.events()[0].config["name"], "web1");
}

#[test]
fn a_reader_that_hangs_up_does_not_cut_the_work_short() {
    let lab = Lab::default();
    let records: Vec<_> = (0..4).map(|index| web(json!({"name": format!("w{index}")}))).collect();
    let run = lab.pipe(&json!(records), "pve-clone -q --jobs 1 | head -1").ok();
    assert_eq!((run.stderr.as_str(), lab.snapshot().vms.len()), ("", 5));
}

#[test]
fn a_record_from_another_cluster_is_refused() {
    let (lab, other) = (Lab::default(), Lab::default());
    let saved = other.pipe(&web(json!({})), "pve-clone").ok().records();
    for tool in ["pve-check", "pve-clone", "pve-vm destroy"] {
        lab.pipe(&saved[0], tool).fails("wrong_cluster");
    }
    assert_eq!(lab.requests(), []);
}

#[test]
fn quiet_shows_only_errors_and_verbose_shows_each_call() {
    let lab = Lab::default();
    assert_eq!(lab.pipe(&web(json!({})), "pve-clone -q").ok().stderr, "");
    lab.take_writes();
    let run = lab.pipe(&web(json!({})), "pve-vm start -v").ok();
    assert_eq!(run.stderr.matches(": api: ").count(), lab.requests().len());
    run.says("/status/start -> 200");
}

#[test]
fn an_empty_key_is_refused_rather_than_locking_everybody_out() {
    let record = web(json!({"cloud_init": {"ssh_keys": ["\n"]}}));
    Lab::default().pipe(&record, "pve-clone").fails("invalid_record").says("holds no key");
}

#[test]
fn a_name_cannot_drive_the_terminal_or_forge_a_line() {
    let run = Lab::default().pipe(&web(json!({"name": "a\u{1b}[2J\nb"})), "pve-clone").fails("invalid_record");
    assert!(
        !run.stderr.contains('\u{1b}') && run.stderr.lines().all(|line| line.starts_with("pve-clone: ")),
        "{run:?}"
    );
}
