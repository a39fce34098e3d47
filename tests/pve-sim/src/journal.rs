//! The request log.

use crate::Config;
use anyhow::Context;
use serde::Serialize;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

/// One request over HTTPS.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Request {
    /// In order of arrival, from 1.
    pub number: u64,
    /// The node that the client talked to.
    pub node: String,
    /// Which TLS connection carried it, from 1.
    pub connection: u64,
    pub method: String,
    /// Decoded, without `/api2/json` or the query.
    pub path: String,
    /// From the query and the body, with passwords hidden.
    pub params: Config,
    /// 0 if there was no answer, or none yet.
    pub status: u16,
    pub reason: String,
    /// The UPID of the task that it forked.
    pub task: Option<String>,
    /// Since the simulator started.
    pub start_ms: f64,
    pub duration_ms: f64,
    /// Of the bodies, as sent.
    pub request_bytes: u64,
    pub response_bytes: u64,
}

impl Request {
    /// Anything but a read or a login.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.path != "/access/ticket"
    }
}

pub(crate) struct Journal {
    pub requests: Vec<Request>,
    arrivals: u64,
    began: Instant,
    file: Option<std::fs::File>,
}

impl Journal {
    pub fn new(path: Option<&Path>) -> anyhow::Result<Self> {
        let open = |path| std::fs::File::create(path).with_context(|| format!("cannot write the log {path:?}"));
        Ok(Self { requests: Vec::new(), arrivals: 0, began: Instant::now(), file: path.map(open).transpose()? })
    }

    fn now_ms(&self) -> f64 {
        self.began.elapsed().as_micros() as f64 / 1000.0
    }

    pub fn arrive(&mut self) -> Request {
        self.arrivals += 1;
        Request { number: self.arrivals, start_ms: self.now_ms(), ..Request::default() }
    }

    pub fn record(&mut self, mut request: Request) {
        request.duration_ms = ((self.now_ms() - request.start_ms) * 1000.0).round() / 1000.0;
        if let Some(file) = &mut self.file
            && let Err(error) = file.write_all(format!("{}\n", serde_json::json!(request)).as_bytes())
        {
            eprintln!("pve-sim: cannot write the log: {error}");
        }
        self.requests.push(request);
    }
}

pub(crate) fn without_secrets(params: &Config) -> Config {
    let hide = |(name, value): (&String, &String)| {
        (name.clone(), if name.ends_with("password") || name == "otp" { "<hidden>".into() } else { value.clone() })
    };
    params.iter().map(hide).collect()
}
