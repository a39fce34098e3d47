//! The variables, and where k3s's files come from.

use pvepipe_e2e::Web;
use serde_json::json;

use super::*;

#[test]
fn a_slip_in_the_variables_is_refused_before_any_vm_is_made() {
    let site = Site::blank("");
    site.sh("mkdir other; touch app.yaml other/app.yml My_App.yaml").ok();
    let pool = |settings: &str| format!("agent_pools = {{ work = {{ ips = [\"192.168.1.70\"], {settings} }} }}");
    let slips = [
        (r#"k3s_server_config = { token = "hunter2" }"#.to_owned(), "is a secret"),
        (r#"k3s_agent_config = { "node-name+" = "x" }"#.into(), "is set by pvepipe"),
        (r#"k3s_server_config = { "--debug" = true }"#.into(), "without the dashes"),
        ("k3s_server_config = { kubelet-arg = { a = 1 } }".into(), "or a list of those"),
        (r#"k3s_server_config = { node-label = "node-role.kubernetes.io/worker=true" }"#.into(), "may not give itself"),
        (r#"k3s_server_config = { cluster-cidr = "10.42.0.0/16,fd00::/56" }"#.into(), "use IPv4 alone"),
        (r#"k3s_vip = "192.168.1.55""#.into(), "k3s_vip has 192.168.1.55, which is in vip_range"),
        (r#"k3s_vip = "192.168.1.51""#.into(), "node_ips and k3s_vip both have 192.168.1.51"),
        (r#"k3s_manifests = ["missing.yaml"]"#.into(), "cannot read missing.yaml"),
        (r#"k3s_manifests = ["app.yaml", "other/app.yml"]"#.into(), "two files have the same name"),
        (r#"k3s_manifests = ["My_App.yaml"]"#.into(), "only lower-case letters"),
        (r#"k3s_images = ["https://images.example.lan/a.tar"]"#.into(), "download the file"),
        (r#"agent_pools = { work = { ips = ["192.168.1.70/24"] } }"#.into(), "no IPv4 address"),
        (r#"agent_pools = { Big_Ones = { ips = [] } }"#.into(), "name it with lower-case letters"),
        (pool(r#"labels = { "node-role.kubernetes.io/worker" = "true" }"#), "may not give itself this label"),
        (pool(r#"taints = ["gpu=yes"]"#), "is not KEY=VALUE:EFFECT"),
    ];
    for (variables, cause) in slips {
        site.set(&variables);
        site.k3s("apply -save saved").exits(1).says(cause);
        assert!(!site.sh("cat saved/*; true").stdout.contains("hunter2"));
    }
    site.set("");
    site.k3s("apply -var k3s_version=v1.34").exits(1).says("is no exact release of k3s");
    site.k3s("apply -var k3s_version=v1.34.2+k3s1").exits(1).says("there is no folder releases/v1.34.2+k3s1");
    for verb in ["upgrade", "backup", "kubeconfig"] {
        site.without_k3s(verb).exits(1).says("needs k3s_version");
    }
    assert!(site.requests().is_empty() && !site.transcript.borrow().contains("hunter2"));
}

#[test]
fn agent_pools_work_without_k3s_and_no_k3s_variable_outdates_a_vm() {
    let pool =
        r#"{ ips = ["192.168.1.70", "192.168.1.71", "192.168.1.72"], vcpu = 2, proxmox_nodes = ["proxmox", "pve2"] }"#;
    let site = Site::blank(&format!("node_count = 1\nagent_pools = {{ work = {pool} }}"));
    let records = site.without_k3s("records").ok().records();
    let row = |record: &Value| {
        json!([
            record["name"],
            record["node"],
            record["cores"],
            record["disks"].as_array().unwrap().len(),
            record["k3s"]
        ])
    };
    let expected = json!([
        ["k3s-dev-1", "proxmox", 6, 3, null],
        ["k3s-dev-work-1", "proxmox", 2, 2, null],
        ["k3s-dev-work-2", "pve2", 2, 2, null],
        ["k3s-dev-work-3", "proxmox", 2, 2, null]
    ]);
    assert_eq!(Value::from_iter(records.iter().map(row)), expected);
    assert!(site.without_k3s("output -raw ansible_inventory").ok().stdout.contains("[agents]\nk3s-dev-work-1 "));
    let with_k3s = "-var k3s_vip=192.168.1.49 -var kubeconfig_endpoint=nat.example.lan:16443";
    assert_eq!(site.k3s(&format!("output -raw k3s_api_endpoint {with_k3s}")).ok().stdout, "192.168.1.49:6443");
    assert_eq!(site.k3s(&format!("records {with_k3s} | jq -c 'del(.k3s)'")).ok().records(), records);
}

#[test]
fn a_download_is_made_once_and_verified_here_and_in_the_guest() {
    let (site, web) = (Site::blank(""), Web::start());
    let archive = "k3s-airgap-images-amd64.tar.zst";
    let serve = |file: &str, bytes| web.serve(&format!("v1.33.10%2Bk3s1/{file}"), bytes);
    let released = |file: &str| std::fs::read(site.path(&format!("releases/{VERSION}/{file}"))).unwrap();
    serve("sha256sum-amd64.txt", released("sha256sum-amd64.txt"));
    serve(archive, released(archive));
    site.write("own.tar", "the user's images");
    site.set(&format!(
        "{ONE_AGENT}\nk3s_images = [\"{archive}\", \"own.tar\"]\nkubeconfig_endpoint = \"nat.example.lan:16443\""
    ));
    let apply = format!("apply -var k3s_source={}", web.url(""));

    serve("k3s", b"tampered with".to_vec());
    site.k3s(&apply).fails("checksum_mismatch");
    serve("k3s", released("k3s"));
    site.k3s(&format!("{apply} -var k3s_checksum={}", "0".repeat(64))).fails("checksum_mismatch");
    assert_eq!(site.take_steps(), [""; 0]);

    site.on("k3s-dev-1", "printf '#!/bin/sh\\nhead -c 100\\n' >/usr/local/bin/cat; chmod +x /usr/local/bin/cat");
    site.k3s(&apply).fails("k3s_failed").says("did not arrive whole");
    site.on("k3s-dev-1", "rm /usr/local/bin/cat");
    site.k3s(&apply).ok();
    let downloads = |file: &str| web.heads().iter().filter(|head| head.contains(&format!("/{file} "))).count();
    assert_eq!((downloads("k3s"), downloads(archive)), (3, 1), "two were refused");
    assert_eq!(site.on(AGENT, "ls /var/lib/rancher/k3s/agent/images"), format!("{archive}\nown.tar\n"));
    assert!(site.read("k3s-dev.kubeconfig").contains("https://nat.example.lan:16443"));
    assert!(site.on("k3s-dev-1", &format!("cat {DROP_INS}/50-*")).contains(r#"tls-san: ["nat.example.lan"]"#));
}

#[test]
fn the_filter_runs_alone_and_a_saved_plan_of_one_node_still_probes_all() {
    let site = Site::blank("");
    site.without_k3s("apply").ok();
    site.k3s("records | pve-vm locate | pve-k3s apply --kubeconfig alone.kubeconfig").ok();
    site.assert_whole();
    assert!(site.read("alone.kubeconfig").contains("https://192.168.1.50:6443"));

    site.set(ONE_AGENT);
    site.k3s(&format!("plan -target {AGENT} -out plan")).ok();
    site.sh("pvepipe k3s apply -plan plan").ok();
    assert!(site.cluster()["nodes"][AGENT].is_object());
}

/// k3s's default would uninstall a chart whose upgrade has failed, and a CNI with it.
#[test]
fn no_chart_is_shipped_and_each_in_the_examples_aborts_on_failure() {
    let lab = Lab::default();
    let charts =
        |folder: &str| lab.sh(&format!("grep -rl 'kind: HelmChart' '{}'", repo().join(folder).display())).stdout;
    assert_eq!(charts("pve-k3s") + &charts("scripts"), "");
    assert!(!charts("examples").is_empty());
    for path in charts("examples").lines() {
        assert!(std::fs::read_to_string(path).unwrap().contains("\n  failurePolicy: abort\n"), "{path}");
    }
}
