//! Reads Proxmox's answer. Its error text is in the status line, and for a bad parameter in the body too.

use std::collections::BTreeMap;
use std::io::Read;

use pvepipe_record::{Code, Failure};
use reqwest::blocking::Response;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result, Retry};

/// A listing of 100,000 VMs fits.
const MAX_BODY: u64 = 64 << 20;

#[derive(Deserialize)]
struct Success<T> {
    data: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    message: Option<String>,
    errors: BTreeMap<String, String>,
}

/// `call` is the method and path, for messages.
pub fn read<T: DeserializeOwned>(response: Response, call: &str) -> Result<T> {
    let status = response.status().as_u16();
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
    let (kind, location) = (header(CONTENT_TYPE).unwrap_or_else(|| "no content type".into()), header(LOCATION));
    let reason = match response.extensions().get::<hyper::ext::ReasonPhrase>() {
        Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()).into_owned(),
        None => response.status().canonical_reason().unwrap_or_default().into(),
    };
    let mut body = Vec::new();
    let complete = response.take(MAX_BODY).read_to_end(&mut body);
    let failed = |code, text: String| Error::from(Failure::new(code, format!("{call}: {text}")));
    let stranger =
        |what: &str| failed(Code::NotProxmox, format!("the answer is not from Proxmox: {status} {reason}, {what}"));
    match status {
        200 if complete.is_err() => {
            Err(failed(Code::Unreachable, "the answer was cut short".into()).retry(Retry::Lost))
        }
        200 => match serde_json::from_slice::<Success<T>>(&body) {
            Ok(success) => Ok(success.data),
            Err(error) if kind.contains("json") => Err(stranger(&format!("unexpected JSON ({error})"))),
            Err(_) => Err(stranger(&kind)),
        },
        300..=399 => {
            let target = location.unwrap_or_default();
            Err(stranger(&format!("a redirect to {}, which is never followed", target.split('?').next().unwrap_or(""))))
        }
        595 => {
            Err(failed(Code::NodeOffline, format!("the node cannot be reached: 595 {reason}")).retry(Retry::NotSent))
        }
        502..=504 | 596..=599 => Err(failed(Code::Unreachable, format!("{status} {reason}")).retry(Retry::Lost)),
        _ if kind.contains("html") || status == 404 => Err(stranger(&kind)),
        401 => Err(failed(Code::Unauthorized, format!("Proxmox refuses the credentials: {reason}"))),
        _ => {
            let refusal: Refusal = serde_json::from_slice(&body).unwrap_or_default();
            // A reverse proxy may rewrite the status line, so the body's copy goes first.
            let mut text = format!("{call}: {}", refusal.message.unwrap_or(reason).trim());
            text.extend(refusal.errors.iter().map(|(parameter, cause)| format!(" {parameter}: {}.", cause.trim())));
            Err(Error::from_text(if status == 403 { Code::Forbidden } else { Code::Refused }, text))
        }
    }
}
