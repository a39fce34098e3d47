//! A bare HTTPS client, which sends exactly the bytes that a test gives it.

use pve_sim::{Cluster, Grant, Options, Sim, Storage, StorageKind, Version};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub const VERSIONS: [Version; 2] = [Version::V8, Version::V9];

pub fn options(version: Version) -> Options {
    let mut cluster = Cluster { pools: vec!["a".into(), "b".into()], ..Cluster::default() };
    cluster.storages.push(Storage::new("nfs", StorageKind::Nfs, &["images", "iso"]));
    Options { version, cluster, time_scale: 0.002, ..Options::default() }
}

pub fn start() -> Sim {
    Sim::start(options(Version::V9))
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "never: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn qcow2(virtual_size: u64) -> Vec<u8> {
    [&b"QFI\xfb"[..], &[0; 20], &virtual_size.to_be_bytes(), &[0; 480]].concat()
}

pub fn volumes_of(sim: &Sim, vmid: u32) -> Vec<String> {
    let volumes = sim.snapshot().volumes.into_iter();
    volumes.filter(|volume| volume.vmid == vmid).map(|volume| volume.volid).collect()
}

#[derive(Debug, Default)]
pub struct Reply {
    /// The status and the reason, or nothing if the connection was dropped.
    pub status: String,
    pub headers: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub struct Connection(pub BufReader<rustls::StreamOwned<rustls::ClientConnection, TcpStream>>);

impl Connection {
    pub fn open(sim: &Sim) -> Self {
        Self::to_port(sim, sim.port())
    }

    pub fn to_port(sim: &Sim, port: u16) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(sim.ca_pem().as_bytes()).unwrap()).unwrap();
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
        let config =
            rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let tls = rustls::ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(BufReader::new(rustls::StreamOwned::new(tls, socket)))
    }

    /// `call` is `METHOD PATH`, and each header ends in CRLF.
    pub fn send(&mut self, call: &str, headers: &str, body: &[u8]) -> Reply {
        let line = call.replacen(' ', " /api2/json", 1);
        let head = format!("{line} HTTP/1.1\r\nHost: sim\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
        // A refusal may come, and close the connection, before all is sent.
        let _ = self.0.get_mut().write_all(&[head.as_bytes(), body].concat());
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head).unwrap_or(0) == 0 {
                return Reply::default();
            }
        }
        let (status, headers) = head["HTTP/1.1 ".len()..].split_once("\r\n").unwrap();
        let length = headers.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        Reply { status: status.into(), headers: headers.into(), body }
    }
}

pub struct Client<'a> {
    sim: &'a Sim,
    port: u16,
    pub auth: String,
}

impl<'a> Client<'a> {
    pub fn new(sim: &'a Sim) -> Self {
        Self::with_token(sim, sim.token())
    }

    pub fn with_token(sim: &'a Sim, token: &str) -> Self {
        Self { sim, port: sim.port(), auth: format!("Authorization: PVEAPIToken={token}\r\n") }
    }

    /// With the Administrator role, which is still not root.
    pub fn administrator(sim: &'a Sim) -> Self {
        Self::with_token(sim, &sim.add_token(vec![Grant::administrator()]))
    }

    /// Talks to this node, and not to the first.
    pub fn via(self, node: &str) -> Self {
        Self { port: self.sim.endpoint_of(node).port, ..self }
    }

    pub fn raw(&self, call: &str, headers: &str, body: &[u8]) -> Reply {
        Connection::to_port(self.sim, self.port).send(call, &format!("{}{headers}", self.auth), body)
    }

    /// `METHOD PATH NAME=VALUE…`, already URL-encoded. `~` is short for `/nodes/pve1`.
    pub fn send(&self, line: &str) -> Reply {
        let line = line.replace(" ~", " /nodes/pve1");
        let words: Vec<&str> = line.split_whitespace().collect();
        let (call, form) = (words[..2].join(" "), words[2..].join("&"));
        match words[0] {
            "POST" | "PUT" => self.raw(&call, "", form.as_bytes()),
            _ => self.raw(&format!("{call}?{form}"), "", b""),
        }
    }

    pub fn data(&self, line: &str) -> Value {
        let reply = self.send(line);
        assert_eq!(reply.status, "200 OK", "{line}");
        reply.json()["data"].take()
    }

    /// `200 DATA`, `STATUS REASON ERRORS`, `dropped`, or once a task has ended, `task EXIT-STATUS LOG`.
    pub fn outcome(&self, reply: Reply) -> String {
        let json = reply.json();
        match (json["data"].as_str().filter(|data| data.starts_with("UPID:")), &*reply.status) {
            (Some(upid), _) => self.task_outcome(upid),
            (_, "200 OK") => format!("200 {}", json["data"]),
            (_, "") => "dropped".into(),
            (_, status) => format!("{status} {}", json["errors"]),
        }
    }

    pub fn task_outcome(&self, upid: &str) -> String {
        let task = format!("GET /nodes/{}/tasks/{upid}", upid.split(':').nth(1).unwrap());
        let status = || self.data(&format!("{task}/status"));
        eventually("the task ends", || status()["status"] == "stopped");
        format!("task {} {}", status()["exitstatus"].as_str().unwrap(), self.data(&format!("{task}/log limit=0")))
    }

    /// Runs lines of `CALL => OUTCOME`.
    #[track_caller]
    pub fn expect(&self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (call, wanted) = line.split_once(" => ").unwrap();
            assert_like(call, &self.outcome(self.send(call)), wanted);
        }
    }
}

/// `got` must begin as `wanted` does, where `…` stands for any text.
#[track_caller]
pub fn assert_like(what: &str, got: &str, wanted: &str) {
    let mut pieces = wanted.split('…');
    let rest = got.strip_prefix(pieces.next().unwrap());
    let fits = rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)));
    assert!(fits.is_some(), "{what}\n   got: {got}\nwanted: {wanted}");
}
