//! HTTP itself, and what the API refuses of any call.

use crate::client::*;
use pve_sim::{Options, Sim, Version};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, HandshakeKind, NamedGroup, RootCertStore};
use serde_json::json;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Instant;

#[test]
fn refuses_what_the_real_api_refuses() {
    for version in VERSIONS {
        let sim = Sim::start(options(version));
        let before = sim.snapshot();
        Client::new(&sim).expect(
            "GET /nothing => 501 Method 'GET /nothing' not implemented
            GET /nodes/pve2/qemu/9000/config => 500 Configuration file 'nodes/pve2/qemu-server/9000.conf' does not exist
            GET /nodes/pve9/qemu => 500 hostname lookup 'pve9' failed
            POST ~/qemu name=a => 400 Parameter verification failed. …vmid…property is missing
            POST ~/qemu vmid=99 => 400 …valid VM ID
            POST ~/qemu vmid=100 name=a_b => 400 …DNS name
            POST ~/qemu vmid=100 onboot=true => 400 …type check ('boolean')
            POST ~/qemu vmid=100 cores=1 cores=2 => 400 …cores
            POST ~/qemu vmid=100 tags=a:b => 400 …tags
            POST ~/qemu vmid=100 ide4=none => 400 …not defined in schema
            POST ~/qemu vmid=100 virtio0=local-lvm:1,ssd=1 => 400 …ssd: property is not defined
            POST ~/qemu vmid=100 virtio0=none,media=cdrom => 400 …unable to parse drive options
            POST ~/qemu vmid=100 net0=virtio,tag=1,tag=2 => 400 …duplicate key
            POST ~/qemu vmid=100 net0=bridge=vmbr0 => 400 …model: property is missing
            POST ~/qemu vmid=100 ipconfig0=ip=10.0.0.1 => 400 …ipconfig0
            POST ~/qemu vmid=100 cpu=fast => 400 …cputype
            POST ~/qemu vmid=100 sshkeys=ssh-ed25519+AAAA => 400 …urlencoded
            POST ~/qemu vmid=100 sshkeys=ssh-ed25519%2520AAAA => 500 SSH public key validation error
            POST ~/qemu vmid=100 scsi0=local:1 => 400 …does not support vm images
            POST ~/qemu vmid=100 scsi0=local-lvm:8,import-from=local:import/a.qcow2 => 400 …special syntax
            POST ~/qemu vmid=100 scsi0=local-lvm:0,import-from=local:iso/a.img => 400 …wrong type 'iso'
            POST ~/qemu vmid=100 scsi0=local-lvm:1 scsi1=local-lvm:1,format=qcow2 => task unable to create VM 100 - unsupported format
            POST ~/qemu/9000/clone newid=100 tags=a => 400 …tags
            PUT ~/qemu/9000/config => 500 no options specified
            GET /cluster/nextid vmid=9000 => 400 …VM 9000 already exists",
        );
        assert_eq!(sim.snapshot(), before);
        let only_on_9 = if version == Version::V9 { "200" } else { "400" };
        Client::new(&sim).expect(&format!("PUT ~/qemu/9000/config allow-ksm=0 => {only_on_9}"));
    }
}

#[test]
fn a_client_that_offers_x25519_first_gets_it_at_once() {
    let sim = start();
    let mut provider = Arc::unwrap_or_clone(CryptoProvider::get_default().unwrap().clone());
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(sim.ca_pem().as_bytes()).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions().unwrap();
    let config = builder.with_root_certificates(roots).with_no_client_auth();

    let mut client = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    client.complete_io(&mut TcpStream::connect(("127.0.0.1", sim.port())).unwrap()).unwrap();
    assert_eq!(client.negotiated_key_exchange_group().unwrap().name(), NamedGroup::X25519);
    assert_eq!(client.handshake_kind(), Some(HandshakeKind::Full));
}

#[test]
fn bodies() {
    let sim = start();
    let (client, config, json) =
        (Client::new(&sim), "/nodes/pve1/qemu/9000/config", "Content-Type: application/json\r\n");
    let status = |method: &str, headers, body: &[u8]| client.raw(&format!("{method} {config}"), headers, body).status;
    assert_like("empty JSON", &status("PUT", json, b""), "500 malformed JSON");
    assert_like("chunked", &status("PUT", "Transfer-Encoding: chunked\r\n", b"0\r\n\r\n"), "501 chunked");
    assert_like("DELETE", &status("DELETE", "", b"purge=1"), "501 Unexpected content");
    assert_eq!(status("PUT", json, br#"{"cores": 4, "onboot": true}"#), "200 OK");
    assert_eq!(sim.snapshot().vms[&9000].config["onboot"], "1");
    let stranger = Client::with_token(&sim, "a@pve!b=c").send("GET /version");
    assert_eq!((&stranger.status[..3], stranger.body.len()), ("401", 0));
}

#[test]
fn connections_live_until_an_error_or_idleness() {
    let sim = start();
    let (auth, mut connection) = (Client::new(&sim).auth, Connection::open(&sim));
    let statuses = ["/version", "/version", "/nothing", "/version"]
        .map(|path| connection.send(&format!("GET {path}"), &auth, b"").status);
    assert_like("one connection", &statuses.join("|"), "200 OK|200 OK|501 ");
    assert_eq!(statuses[3], "");

    let mut idle = Connection::open(&sim);
    assert_eq!(idle.send("GET /version", &auth, b"").status, "200 OK");
    let end = idle.0.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::UnexpectedEof)), "{end:?}");
}

#[test]
fn plain_http_is_redirected() {
    let sim = start();
    let (mut socket, mut reply) = (TcpStream::connect(("127.0.0.1", sim.port())).unwrap(), String::new());
    socket.write_all(b"GET /api2/json/version HTTP/1.1\r\nHost: sim\r\n\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    assert_like("reply", &reply, &format!("HTTP/1.1 301 …Location: {}", sim.endpoint()));
}

#[test]
fn large_answers_are_compressed_on_request() {
    let sim = start();
    (100..120).for_each(|vmid| sim.add_vm("pve1", vmid, json!({}), false));
    let get = |path, headers| Client::new(&sim).raw(path, headers, b"");
    let (zipped, mut unzipped) = (get("GET /cluster/resources", "Accept-Encoding: gzip\r\n"), Vec::new());
    flate2::read::GzDecoder::new(&*zipped.body).read_to_end(&mut unzipped).unwrap();
    assert_eq!(unzipped, get("GET /cluster/resources", "").body);
    assert_eq!(sim.requests()[0].response_bytes, zipped.body.len() as u64);
    assert!(!get("GET /version", "Accept-Encoding: gzip\r\n").headers.contains("gzip"));
}

/// Only a lower bound, which a busy machine cannot break.
#[test]
fn calls_queue_for_a_worker() {
    let sim = Sim::start(Options { workers: 1, time_scale: 10.0, ..options(Version::V9) });
    let began = Instant::now();
    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(|| Client::new(&sim).data("GET /version")))));
    assert!(began.elapsed() >= pve_sim::LATENCY.read * 60);
}
