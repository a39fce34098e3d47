//! The manual's recipe brings a backup back.

use serde_json::json;

use super::*;

const TWO_AGENTS: &str = r#"agent_pools = { work = { ips = ["192.168.1.70", "192.168.1.71"] } }"#;

fn recipe() -> String {
    let page = std::fs::read_to_string(repo().join("docs/k3s.md")).unwrap();
    let section = page.split("## Restore a backup").nth(1).unwrap();
    section.split("```bash\n").nth(1).unwrap().split("```").next().unwrap().into()
}

fn backed_up() -> Site {
    let site = Site::running(TWO_AGENTS);
    site.on("k3s-dev-1", "k3s kubectl create configmap before-the-backup");
    site.k3s("backup").ok();
    site.on("k3s-dev-1", "k3s kubectl create configmap after-the-backup");
    site.sh("cp -r k3s-dev.backups kept").ok();
    site
}

#[track_caller]
fn restore(site: &Site) {
    site.sh("rm -r k3s-dev.backups; mv kept k3s-dev.backups").ok();
    site.sh(&recipe()).ok();
    let world = site.world();
    let [first, restored] = &world["clusters"].as_array().unwrap()[..] else { panic!("{world:#}") };
    assert_eq!((voters_up(first), &first["ca"]), (vec![], &restored["ca"]));
    assert_eq!(voters_up(restored), SERVERS);
    assert_eq!(restored["objects"]["configmaps"], json!(["before-the-backup"]));
    assert_eq!(restored["nodes"].as_object().unwrap().len(), 5);
    site.k3s("status").ok();
}

#[test]
fn a_restore_meets_nodes_that_were_rebuilt_since() {
    let site = backed_up();
    let listed = site.sh("tar -tzf k3s-dev.backups/*; tar -xzOf k3s-dev.backups/* version ca-hash").ok().stdout;
    assert_eq!(
        listed,
        format!("snapshot\ntokens.yaml\nversion\nca-hash\n{VERSION}\n{}\n", site.cluster()["ca"].as_str().unwrap())
    );
    site.yes(&format!("replace -target k3s-dev-2 -target {AGENT}")).ok();
    site.on("k3s-dev-3", &format!("mkdir -p {DB}/snapshots; touch {DB}/snapshots/scheduled"));
    site.take_steps();
    restore(&site);
    assert!(site.take_steps().iter().all(|step| !step.contains("delete node")));
    site.on("k3s-dev-3", &format!("test -e {DB}/snapshots/scheduled"));
}

#[test]
fn a_restore_needs_nothing_but_the_archive() {
    let site = backed_up();
    site.yes("destroy").ok();
    site.without_k3s("apply -wait").ok();
    let send = "pvepipe k3s ssh -var-file lab.tfvars k3s-dev-1 'sudo install /dev/stdin /usr/local/bin/k3s'";
    site.sh(&format!("{send} <releases/{VERSION}/k3s")).ok();
    restore(&site);
}
