use std::process::Command;

use serde_json::{Value, json};

use super::*;

fn render(voter: &str, id: &str, more: Value) -> Result<Part, Failure> {
    let mut qfence = json!({
        "voter": voter,
        "id": id,
        "peers": "dc1=10.0.0.1:7000,dc2=[fd00::2]:7000,witness=10.0.0.5:7000",
        "repo": {"url": "https://git.example.lan/qfence.git"},
    });
    qfence.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let record = pvepipe_record::Record::from_json(
        json!({"name": "voter", "cloud_init": {"qfence": qfence}}).as_object().unwrap(),
    )?;
    first_boot(record.cloud_init.as_ref().unwrap().qfence.as_ref().unwrap())
}

fn content<'a>(part: &'a Part, name: &str) -> &'a str {
    &part.files.iter().find(|file| file.path.ends_with(&format!("/{name}"))).unwrap().content
}

fn bash(script: &str) -> String {
    let output = Command::new("bash").args(["-euc", script]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_site_gets_the_whole_peer_list_and_listens_on_its_own_entry() {
    let part = render("site", "dc2", json!({"bootstrap": true})).unwrap();
    let expected = "QFENCE_RAFT_ID=dc2\n\
                    QFENCE_RAFT_BIND=[fd00::2]:7000\n\
                    QFENCE_RAFT_PEERS=dc1=10.0.0.1:7000,dc2=[fd00::2]:7000,witness=10.0.0.5:7000\n\
                    QFENCE_RAFT_BOOTSTRAP=true\n\
                    QFENCE_RAFT_DATA_DIR=/var/lib/qfence-orchestrator\n\
                    QFENCE_CLUSTER_KEYS=/etc/qfence-orchestrator/cluster.keys\n";
    assert_eq!(content(&part, "env"), expected);
}

#[test]
fn the_witness_is_told_nothing_of_the_keyring() {
    let part = render("witness", "witness", json!({"bind": ":7000"})).unwrap();
    assert!(content(&part, "env").contains("QFENCE_WITNESS_BIND=:7000\n"));
    assert!(content(&part, "env").contains("QFENCE_WITNESS_BOOTSTRAP=false\n"));
    assert!(part.files.iter().all(|file| !file.content.contains("cluster.keys")));
}

#[test]
fn a_users_text_stays_text() {
    let reference = "it's/\"$(false)\"-`false`;&|<#!%s>-größe";
    let line = r#"a 'b' "c" \ \n $(false) `false` $HOME # größe "#;
    let repo = json!({"url": "https://git.example.lan/$(false)'.git", "ref": reference});
    let part = render("site", "dc1", json!({"repo": repo, "env": {"LINE": line}})).unwrap();
    assert_eq!(bash(&format!("{}printf %s \"$repo_ref\"", content(&part, "settings"))), reference);
    assert_eq!(bash(&format!("{}printf %s \"$LINE\"", content(&part, "env"))), line);
}

#[test]
fn an_assumption_can_be_overridden() {
    let assumptions = json!({"witness_service": "tiebreak", "witness_id_key": "NODE"});
    let part = render("witness", "witness", json!({"assumptions": assumptions})).unwrap();
    assert!(content(&part, "settings").contains("\nservice='tiebreak'\n"));
    assert!(content(&part, "env").starts_with("NODE=witness\n"));
}

#[test]
fn unusable_overrides_are_refused() {
    for (more, expected) in [
        (json!({"assumptions": {"site_pakage": "./x"}}), "did you mean `site_package`?"),
        (json!({"assumptions": {"site_env_file": "env"}}), "must be an absolute path"),
        (json!({"assumptions": {"site_console_dir": "/ui"}}), "within the repository"),
        (json!({"assumptions": {"site_data_dir": "/a b"}}), "must be a path"),
        (json!({"assumptions": {"site_id_key": "A-B"}}), "no name for an environment variable"),
        (json!({"assumptions": {"site_id_key": "QFENCE_RAFT_BIND"}}), "QFENCE_RAFT_BIND twice"),
        (json!({"env": {"QFENCE_RAFT_PEERS": "x"}}), "QFENCE_RAFT_PEERS twice"),
        (json!({"env": {"A": "two\nlines"}}), "one line"),
        (json!({"peers": "dc2=10.0.0.2:7000"}), "does not list this voter"),
        (json!({"peers": "dc1=10.0.0.1:7000,dc2=10.0.0.1:7000"}), "repeats"),
    ] {
        let failure = render("site", "dc1", more).unwrap_err();
        assert!(format!("{failure} {}", failure.remedy()).contains(expected), "{failure:?} lacks {expected}");
    }
}

#[test]
fn an_install_script_from_windows_is_made_runnable() {
    let part = render("site", "dc1", json!({"install_script": "\u{feff}#!/bin/sh\r\nmake\r\n"})).unwrap();
    assert_eq!(content(&part, "install-script"), "#!/bin/sh\nmake\n");
}

fn toolchains(script: &str) -> String {
    bash(&format!("{}\n{script}", include_str!("../../guest/qfence/toolchains.sh")))
}

#[test]
fn go_is_the_release_that_go_mod_names() {
    for (go_mod, release) in [
        ("go 1.24.3", "1.24.3"),
        ("go 1.24", "1.24.0"),
        ("go 1.20", "1.20"),
        ("go 1.25rc1", "1.25rc1"),
        ("go 1.24.3 // why\\r", "1.24.3"),
        ("go 1.23\\ntoolchain go1.24.2\\r", "1.24.2"),
        ("go 1.23.1\\ntoolchain default\\nrequire (\\n\\tgo.uber.org/zap v1.0.0\\n)", "1.23.1"),
    ] {
        let script = format!("mod=$(mktemp); printf 'module m\\n{go_mod}\\n' >$mod; go_version $mod; rm $mod");
        assert_eq!(toolchains(&script).trim(), release, "{go_mod}");
    }
}

#[test]
fn each_architecture_gets_its_own_archives() {
    let asked = |machine: &str| {
        toolchains(&format!(
            r#"work=$(mktemp -d) module_dir=. go_mirror=GO node_mirror=NODE go_proxy= npm_registry=
            HOME=$work; mkdir $work/source; echo go 1.24.3 >$work/source/go.mod
            uname() {{ echo {machine}; }}; say() {{ :; }}; retry() {{ "${{@:2}}"; }}; unpack() {{ echo $1 ${{2:63}}; }}
            download() {{ printf '%064d  node-v24.1.0-linux-%s.tar.gz\n' 1 arm64 2 x64 >$2; }}
            use_go; use_node; rm -r $work"#
        ))
    };
    assert_eq!(asked("x86_64"), "GO/go1.24.3.linux-amd64.tar.gz 1\nNODE/v24.1.0/node-v24.1.0-linux-x64.tar.gz 2\n");
    assert_eq!(asked("aarch64"), "GO/go1.24.3.linux-arm64.tar.gz 1\nNODE/v24.1.0/node-v24.1.0-linux-arm64.tar.gz 1\n");
}
