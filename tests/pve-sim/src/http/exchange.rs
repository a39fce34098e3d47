//! One request and its answer, with any injected faults between them.

use super::request::{content_length, credentials, decode, header, parse_form, read_body, skip_small_body};
use crate::access::Identity;
use crate::call::Call;
use crate::error::{ApiError, Outcome};
use crate::handle::HOLDS_A_REQUEST;
use crate::journal::without_secrets;
use crate::locks::hold;
use crate::task::Fate;
use crate::world::{Busy, World};
use crate::{Callback, Effect, Handle, LATENCY, Request, Version};
use anyhow::Context;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use serde_json::json;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

const SMALLEST_COMPRESSED: usize = 1025;

pub(super) struct Answer {
    status: u16,
    reason: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Answer {
    pub fn redirect(location: &str) -> Self {
        let headers = vec![("location".into(), location.into()), ("connection".into(), "close".into())];
        Self { status: 301, reason: "Moved Permanently".into(), headers, body: Vec::new() }
    }

    fn of(outcome: Outcome, version: Version) -> Self {
        let fixed = [("server", "pve-api-daemon/3.0"), ("cache-control", "max-age=0"), ("pragma", "no-cache")];
        let headers = fixed.map(|(name, value)| (name.into(), value.into())).into();
        let mut answer = Self { status: 200, reason: "OK".into(), headers, body: Vec::new() };
        let mut body = json!({"data": null});
        match outcome {
            Ok(data) => body["data"] = data,
            Err(error) => {
                answer.status = error.status;
                answer.reason = error.reason.lines().next().unwrap_or_default().into();
                answer.headers.push(("connection".into(), "close".into()));
                if !matches!(error.status, 400 | 403 | 500 | 501) {
                    return answer;
                }
                if version == Version::V9 {
                    let ending = if error.status == 501 { "" } else { "\n" };
                    body["message"] = format!("{}{ending}", error.reason).into();
                }
                if !error.errors.is_empty() {
                    body["errors"] = json!(error.errors);
                }
            }
        }
        answer.headers.push(("content-type".into(), "application/json;charset=UTF-8".into()));
        answer.body = body.to_string().into();
        answer
    }

    fn without_body(mut self) -> Self {
        self.headers.retain(|(name, _)| name != "content-type");
        self.body.clear();
        self
    }

    fn compress(&mut self) {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        if let Ok(body) = encoder.write_all(&self.body).and_then(|()| encoder.finish()) {
            self.body = body;
            self.headers.push(("content-encoding".into(), "gzip".into()));
        }
    }

    pub fn into_response(self) -> anyhow::Result<hyper::Response<Full<Bytes>>> {
        let mut response = hyper::Response::builder().status(self.status);
        if !self.reason.is_empty() {
            let reason = self.reason.replace(char::is_control, " ");
            response = response.extension(hyper::ext::ReasonPhrase::try_from(reason)?);
        }
        let response = self.headers.iter().fold(response, |response, (name, value)| response.header(name, value));
        Ok(response.body(self.body.into())?)
    }
}

/// An error drops the connection.
pub(super) async fn respond(
    world: Arc<World>,
    node: String,
    request: hyper::Request<Incoming>,
    connection: u64,
) -> anyhow::Result<hyper::Response<Full<Bytes>>> {
    let busy = Busy::new(&world);
    let (head, mut body) = request.into_parts();
    let full_path = decode(head.uri.path());
    let api_path = full_path.strip_prefix("/api2/json").map(|path| path.trim_end_matches('/'));
    let (method, path) = (head.method.to_string(), api_path.unwrap_or(&full_path).to_owned());
    let mut entry = Request {
        node,
        connection,
        method,
        path,
        request_bytes: content_length(&head),
        ..hold(&world.journal).arrive()
    };
    let who = match api_path {
        None => {
            Err(ApiError::new(if entry.method == "GET" { 500 } else { 501 }, format!("no such file '{full_path}'")))
        }
        Some("/access/ticket") => Ok(Arc::new(Identity { id: String::new(), acl: Vec::new() })),
        Some(_) => hold(&world.accounts).authenticate(&credentials(&head), &entry.method),
    };
    let who = who.and_then(|who| check_upload(&who, &entry).map(|()| who));
    let mut params = parse_form(head.uri.query().unwrap_or_default());
    let upload = match &who {
        Err(_) if header(&head, "content-type").is_some_and(|kind| kind.starts_with("multipart/")) => {
            skip_small_body(&head, &mut body).await;
            Ok(None)
        }
        _ => read_body(&head, body, &mut params).await,
    };
    entry.params = without_secrets(&params);
    let call = who.and_then(|who| {
        let mut call = Call::new(&world, &entry.node, who, params);
        call.upload = upload?;
        Ok(call)
    });
    let gzip = header(&head, "accept-encoding").is_some_and(|accepted| accepted.contains("gzip"));
    let rtt = world.options.rtt;
    // On a thread of its own, the work goes on even if the client hangs up.
    let answer = tokio::task::spawn_blocking(move || {
        let _busy = busy;
        let mut answer = answer(&world, &mut entry, call).filter(|answer| answer.status != 0);
        if let Some(answer) = &mut answer {
            if gzip && answer.body.len() >= SMALLEST_COMPRESSED {
                answer.compress();
            }
            (entry.status, entry.reason, entry.response_bytes) =
                (answer.status, answer.reason.clone(), answer.body.len() as u64);
        }
        hold(&world.journal).record(entry);
        answer
    });
    let answer = answer.await?.context("dropped on purpose")?;
    super::pause(rtt).await;
    answer.into_response()
}

/// The one privilege that pveproxy checks on the headers, so that it never spools a file that it would refuse.
fn check_upload(who: &Identity, request: &Request) -> Outcome<()> {
    const PRIVILEGE: &str = "Datastore.AllocateTemplate";
    let segments: Vec<&str> = request.path.split('/').collect();
    let ("POST", ["", "nodes", _, "storage", storage, "upload"]) = (request.method.as_str(), &segments[..]) else {
        return Ok(());
    };
    let path = format!("/storage/{storage}");
    match who.has(&path, PRIVILEGE) {
        true => Ok(()),
        false => Err(ApiError::forbidden(&format!("{path}, {PRIVILEGE}"))),
    }
}

fn answer(world: &Arc<World>, entry: &mut Request, call: Outcome<Call>) -> Option<Answer> {
    let version = world.options.version;
    let refusal = |status: &u16, reason: &String| Some(Answer::of(Err(ApiError::new(*status, reason)), version));
    let effects = hold(&world.faults).strike(entry);
    let mut fate = None;
    for effect in &effects {
        match effect {
            Effect::Before(callback) => run_callback(world, callback, entry),
            Effect::Refuse(status, reason) => return refusal(status, reason),
            Effect::DropBefore => return None,
            Effect::Raw { status, headers, body } => {
                return Some(Answer {
                    status: *status,
                    reason: String::new(),
                    headers: headers.clone(),
                    body: body.clone(),
                });
            }
            Effect::FailTask(cause) => fate = Some(Fate::Fail(cause.clone())),
            Effect::WarnTask(line) => fate = Some(Fate::Warn(line.clone())),
            Effect::KillTask => fate = Some(Fate::Kill),
            Effect::HangTask => fate = Some(Fate::Hang),
            Effect::After(_) | Effect::RefuseAfter(..) | Effect::DropAfter | Effect::SwitchOffAfter => {}
        }
    }
    let refused_on_headers = call.as_ref().is_err_and(|error| error.status == 403);
    let outcome = call.and_then(|mut call| {
        call.fate = fate;
        let outcome = crate::api::dispatch(&mut call, &entry.method, &entry.path);
        entry.task = call.forked.get().map(|task| task.upid.clone());
        outcome
    });
    if refused_on_headers || outcome.as_ref().is_err_and(|error| error.status == 401) {
        std::thread::sleep(world.scaled(LATENCY.unauthorized));
    }
    let answer = Answer::of(outcome, version);
    let mut answer = Some(if refused_on_headers { answer.without_body() } else { answer });
    for effect in &effects {
        match effect {
            Effect::After(callback) => run_callback(world, callback, entry),
            Effect::RefuseAfter(status, reason) => answer = refusal(status, reason),
            Effect::DropAfter => answer = None,
            Effect::SwitchOffAfter => {
                await_local_task(world, entry);
                Handle(world.clone()).switch_off(&entry.node);
                answer = None;
            }
            _ => {}
        }
    }
    answer
}

/// Lets the request's task end or hang, if it runs on the node that served the request.
fn await_local_task(world: &World, entry: &Request) {
    let task = entry.task.as_ref().and_then(|upid| hold(&world.tasks).by_upid.get(upid).cloned());
    let Some(task) = task.filter(|task| task.node == entry.node) else { return };
    while task.wait(Duration::from_millis(2)).is_none() && !hold(&task.progress).hung {}
}

fn run_callback(world: &Arc<World>, callback: &Callback, request: &Request) {
    HOLDS_A_REQUEST.set(true);
    callback(&Handle(world.clone()), request);
    HOLDS_A_REQUEST.set(false);
}
