//! From an HTTP request to credentials and parameters.

use super::multipart::Multipart;
use crate::access::Credentials;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Blob, Config, config_from_json};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::http::request::Parts;

const LARGEST_POST: u64 = 512 * 1024;
/// About what the sockets' buffers take of a body that nobody reads.
const LARGEST_BUFFERED: u64 = 1024 * 1024;

pub(super) fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(super) fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

pub(super) fn content_length(head: &Parts) -> u64 {
    header(head, "content-length").and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub(super) fn credentials(head: &Parts) -> Credentials {
    let mut cookies = header(head, "cookie").unwrap_or_default().split(';');
    Credentials {
        authorization: header(head, "authorization").map(decode),
        ticket: cookies.find_map(|cookie| cookie.trim().strip_prefix("PVEAuthCookie=")).map(decode),
        csrf_token: header(head, "csrfpreventiontoken").map(Into::into),
    }
}

/// A repeated name's values are joined by NUL, which only lists accept.
pub(super) fn parse_form(text: &str) -> Config {
    let mut params = Config::new();
    for pair in text.split('&').filter(|pair| !pair.is_empty()) {
        let pair = pair.replace('+', " ");
        let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
        let value = decode(value);
        params.entry(decode(name)).and_modify(|held| *held += &format!("\0{value}")).or_insert(value);
    }
    params
}

/// Proxmox never reads a refused upload: a small one waits in buffers, and a large one's sender gets a broken pipe.
/// Here the small one is read, as a scaled delay may be too short for its sender to finish.
pub(super) async fn skip_small_body(head: &Parts, body: &mut Incoming) {
    if content_length(head) <= LARGEST_BUFFERED {
        while let Some(Ok(_)) = body.frame().await {}
    }
}

/// Adds the body's parameters, and returns an uploaded file. Status 0 means that the client went away.
pub(super) async fn read_body(head: &Parts, mut body: Incoming, params: &mut Config) -> Outcome<Option<Blob>> {
    let (length, kind) = (content_length(head), header(head, "content-type").unwrap_or_default());
    let gone = |_| ApiError::new(0, "the client went away");
    let unsupported = |reason: String| Err(ApiError::new(501, reason));
    let writes = matches!(head.method.as_str(), "POST" | "PUT");
    if head.headers.contains_key("transfer-encoding") {
        return unsupported("chunked transfer encoding not supported".into());
    }
    if length > 0 && !writes {
        return unsupported(format!("Unexpected content for method '{}'", head.method));
    }
    if let Some((_, boundary)) = kind.strip_prefix("multipart/form-data").and_then(|rest| rest.split_once("boundary="))
    {
        let mut upload = Multipart::new(boundary.trim_matches('"'), params.clone());
        while let Some(frame) = body.frame().await {
            upload.push(frame.map_err(gone)?.data_ref().map_or(&[], |data| data))?;
        }
        let (fields, file) = upload.finish()?;
        *params = fields;
        return Ok(Some(file));
    }
    if length > LARGEST_POST {
        return unsupported("for data too large".into());
    }
    let bytes = body.collect().await.map_err(gone)?.to_bytes();
    match kind.split(';').next().unwrap_or_default().trim() {
        "application/json" if writes => match serde_json::from_slice(&bytes) {
            Ok(object) => params.extend(config_from_json(&object)),
            Err(_) => die!("malformed JSON string, neither tag, array, object, number, string or atom"),
        },
        "" | "application/x-www-form-urlencoded" => params.extend(parse_form(&String::from_utf8_lossy(&bytes))),
        _ if length == 0 => {}
        other => return Err(ApiError::new(506, format!("upload 'Content-Type '{other}' not implemented"))),
    }
    Ok(None)
}
