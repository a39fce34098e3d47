//! Trust, login, secrets, and a way to the API that is not always there.

use std::time::Duration;

use pve_sim::{Effect, Fault};
use pvepipe_e2e::{Lab, Web, qcow2};
use serde_json::json;

use crate::fixtures::web;

#[test]
fn an_unknown_certificate_gets_no_credential_and_the_error_has_the_line_to_export() {
    let lab = Lab::default();
    let wrong_pin = format!("export PROXMOX_VE_FINGERPRINT={}", ["AB"; 32].join(":"));
    let wrong_ca = "unset PROXMOX_VE_FINGERPRINT; export PROXMOX_VE_CA_FILE=other.pem";
    lab.write("other.pem", Lab::default().ca_pem());
    for setting in ["unset PROXMOX_VE_FINGERPRINT", &wrong_pin, wrong_ca] {
        let line = format!("export PROXMOX_VE_FINGERPRINT={}", lab.fingerprint());
        lab.pipe(&web(json!({})), &format!("{setting}; pve-clone")).fails("tls").says(&line);
    }
    assert_eq!(lab.requests(), []);
}

#[test]
fn a_ca_file_or_the_insecure_switch_will_do_in_place_of_a_pin() {
    let lab = Lab::default();
    lab.write("ca.pem", lab.ca_pem());
    for setting in ["PROXMOX_VE_CA_FILE=ca.pem", "PROXMOX_VE_INSECURE=true"] {
        let run = lab.sh(&format!("unset PROXMOX_VE_FINGERPRINT; {setting} pve-vm list --all")).ok();
        assert_eq!(run.records()[0]["vmid"], 9000);
    }
}

#[test]
fn a_password_logs_in_again_when_its_ticket_expires() {
    let lab = Lab::default();
    lab.add_user("ops@pve", "p&ss wörd", lab.least_privileges());
    lab.inject(Fault::on("POST", "*/clone", Effect::after(|sim, _| sim.expire_tickets())));
    let login = "unset PROXMOX_VE_API_TOKEN; export PROXMOX_VE_USERNAME=ops@pve PROXMOX_VE_PASSWORD";
    let run = lab.pipe(&web(json!({})), &format!("{login}='p&ss wörd'; pve-clone -v")).ok();
    assert_eq!(lab.requests().iter().filter(|request| request.path == "/access/ticket").count(), 2);
    assert!(!format!("{run:?}").contains("p&ss"));
    lab.pipe(&web(json!({})), &format!("{login}=wrong; pve-clone")).fails("unauthorized");
}

#[test]
fn a_refused_token_is_not_tried_again_for_each_record() {
    let lab = Lab::default();
    let records: Vec<_> = (0..30).map(|index| web(json!({"name": format!("w{index}")}))).collect();
    lab.pipe(&json!(records), "PROXMOX_VE_API_TOKEN='a@pve!b=c' pve-clone").fails("unauthorized");
    assert!(lab.requests().len() <= 2, "only the two reads that open a search, side by side");
}

#[test]
fn an_answer_that_is_not_from_proxmox_is_named_and_a_redirect_is_not_followed() {
    let (lab, elsewhere) = (Lab::default(), Web::start());
    let raw = |status, name: &str, value: &str| Effect::Raw {
        status,
        headers: vec![(name.into(), value.into())],
        body: b"<html>".into(),
    };
    for (effect, text) in [
        (raw(200, "Content-Type", "text/html"), "200 OK, text/html"),
        (raw(307, "Location", &elsewhere.url("x")), "never followed"),
    ] {
        lab.inject(Fault::at_request(1, effect));
        lab.pipe(&web(json!({})), "pve-clone").fails("not_proxmox").says(text);
    }
    assert_eq!(elsewhere.heads(), [""; 0]);
}

#[test]
fn passing_faults_are_ridden_out() {
    let lab = Lab::default();
    for (status, reason) in
        [(595, "No route to host"), (596, "Connection timed out"), (502, "Bad Gateway"), (503, "Unavailable")]
    {
        let faults = [
            ("GET", "/cluster/resources"),
            ("POST", "*/clone"),
            ("PUT", "*/config"),
            ("GET", "*/status"),
            ("POST", "*/start"),
        ];
        let injected =
            faults.map(|(method, path)| lab.inject(Fault::on(method, path, Effect::refuse(status, reason)).times(2)));
        lab.pipe(&web(json!({"name": format!("w{status}")})), "pve-clone | pve-vm start").ok();
        assert_eq!(injected.map(|fault| fault.fired()), [2; 5]);
        assert_eq!(lab.vm(&format!("w{status}")).1.boots, 1);
    }
}

#[test]
fn a_restarting_proxy_and_closed_idle_connections_are_ridden_out() {
    let lab = Lab::with(|options| options.idle_timeout = Duration::from_millis(250));
    lab.inject(Fault::on("POST", "*/clone", Effect::after(|sim, _| sim.proxy_down_for(Duration::from_millis(700)))));
    lab.pipe(&web(json!({})), r#"{ cat; sleep 2; echo '{"name":"web2","node":"pve1","template":9000}'; } | pve-clone"#)
        .ok();
    assert_eq!(lab.take_writes().iter().filter(|write| write.path.ends_with("/clone")).count(), 2);
}

#[test]
fn a_write_whose_answer_was_lost_is_looked_up_and_not_sent_again() {
    let lab = Lab::default();
    for path in ["*/download-url", "*/qemu", "*/config", "*/upload", "*/start"] {
        lab.inject(Fault::on("POST", path, Effect::DropAfter));
    }
    lab.inject(Fault::on("PUT", "*/resize", Effect::time_out_after()));
    lab.sh("pvepipe k3s apply -var node_count=1").ok().says("1 added");
    // As in an undisturbed run, but that the quorum is proved again after the import's answer was lost.
    assert_eq!(lab.take_writes().len(), 12 + 1);
}

#[test]
fn a_permanent_refusal_fails_at_once() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/clone", Effect::refuse(500, "the admin says no")).always());
    lab.pipe(&web(json!({})), "pve-clone").fails("refused").says("the admin says no");
    assert_eq!(lab.take_writes().len(), 1);
}

#[test]
fn a_token_from_a_variables_file_is_in_no_output_file_argument_list_or_image_request() {
    let (lab, images) = (Lab::default(), Web::start());
    let secret = lab.token().split_once('=').unwrap().1.to_owned();
    let (url, packed) = (images.url("a.qcow2.gz"), lab.path("a.qcow2.gz"));
    lab.write("a.qcow2", qcow2(1, 1));
    lab.sh("gzip a.qcow2").ok();
    images.serve("a.qcow2.gz", std::fs::read(packed).unwrap());
    let endpoint = format!("127.0.0.1:{}/api2/json", lab.port());
    lab.write(
        "secret.auto.tfvars",
        format!("proxmox_endpoint = \"{endpoint}\"\nproxmox_api_token = \" PVEAPIToken={} \"\n", lab.token()),
    );
    let (processes, folder) = (lab.path("processes"), lab.path("tmp"));
    lab.inject(Fault::on(
        "POST",
        "*/upload",
        Effect::before(move |_, _| {
            let entries =
                std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path().join("cmdline"));
            let files = entries.chain(std::fs::read_dir(&folder).unwrap().flatten().map(|entry| entry.path()));
            std::fs::write(&processes, files.flat_map(std::fs::read).flatten().collect::<Vec<_>>()).unwrap();
        }),
    ));
    let run = lab.sh(&format!("unset PROXMOX_VE_API_TOKEN PROXMOX_VE_ENDPOINT; pvepipe k3s apply -v -save steps -var node_count=1 -var image_source={url}")).ok();
    let kept = lab.sh("cat steps/* processes").ok().stdout;
    assert!(kept.contains("k3s-dev-1") && !images.heads().is_empty());
    for text in [run.stdout, run.stderr, kept, images.heads().concat(), format!("{:?}", lab.snapshot())] {
        assert!(!text.contains(&secret));
    }
}
