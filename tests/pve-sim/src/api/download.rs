//! A node fetches a URL. Only loopback is ever dialled; any other URL gives a made-up image.

use super::upload::{check_image, checksum, destination};
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Blob, Intake, Volid};
use crate::{IMAGE_DATA_BYTES, LATENCY, Storage, transfer_time};
use serde_json::json;
use std::io::{ErrorKind, Read};
use std::time::Duration;
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};

const MOST_REDIRECTS: usize = 20;

/// A failure, as wget's exit code and its last words.
type Failure = (u8, String);

fn authorise(call: &Call) -> Outcome<()> {
    let administers = call.may("/", "Sys.Audit") && call.may("/", "Sys.Modify");
    match administers || call.may(&format!("/nodes/{}", call.node), "Sys.AccessNetwork") {
        true => Ok(()),
        false => Err(ApiError::forbidden("")),
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn connection_failure(uri: &Uri, error: &ureq::Error) -> Failure {
    let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
    let why = match error {
        ureq::Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => "Connection refused".into(),
        other => other.to_string(),
    };
    (4, format!("Connecting to {}:{port}... failed: {why}.", uri.host().unwrap_or_default()))
}

/// Follows redirects by hand, so that none leads off this machine. No response means a made-up image.
fn open(call: &Call, head_only: bool) -> Result<Option<Response<ureq::Body>>, Failure> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .disable_verification(call.get("verify-certificates") == Some("0"));
    let config =
        ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false).user_agent("Wget");
    let agent = config.tls_config(tls.build()).timeout_global(Some(Duration::from_secs(600))).build().new_agent();
    let mut url = call.text("url").to_owned();
    for _ in 0..MOST_REDIRECTS {
        let uri: Uri = url.parse().map_err(|_| (1, format!("{url}: Invalid URL")))?;
        let host = uri.host().unwrap_or_default();
        if call.state().without_internet.contains(&call.node) {
            return Err((4, format!("wget: unable to resolve host address '{host}'")));
        }
        if !is_loopback(host) {
            return Ok(None);
        }
        let request = if head_only { agent.head(&url) } else { agent.get(&url) };
        let response = request.call().map_err(|error| connection_failure(&uri, &error))?;
        let (status, location) =
            (response.status(), response.headers().get("location").and_then(|value| value.to_str().ok()));
        url = match location.filter(|_| status.is_redirection()) {
            _ if status.is_success() => return Ok(Some(response)),
            Some(location) if location.contains("://") => location.into(),
            Some(path) if path.starts_with('/') => url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/") + path,
            Some(name) => format!("{}/{name}", url.rsplit_once('/').map_or("", |(folder, _)| folder)),
            None => {
                return Err((
                    8,
                    format!("ERROR {}: {}.", status.as_u16(), status.canonical_reason().unwrap_or_default()),
                ));
            }
        };
    }
    Err((8, format!("{MOST_REDIRECTS} redirections exceeded.")))
}

fn fetch(job: &Call) -> Result<Blob, Failure> {
    let Some(response) = open(job, false)? else { return Ok(Blob::made_up(job.text("url"), checksum(job))) };
    let mut intake = Intake::new(&["sha512", job.get("checksum-algorithm").unwrap_or("sha256")]);
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 64 * 1024]);
    loop {
        match body.read(&mut buffer).map_err(|error| (4, format!("Read error ({error})")))? {
            0 => return Ok(intake.finish()),
            count => intake.push(&buffer[..count]),
        }
    }
}

pub fn metadata(call: &Call) -> Outcome {
    authorise(call)?;
    let response = open(call, true).map_err(|(_, why)| {
        format!("invalid server response: '{}'", why.trim_start_matches("ERROR ").replacen(':', "", 1))
    })?;
    let header = |name| response.as_ref()?.headers().get(name)?.to_str().ok();
    let size = if response.is_some() {
        header("content-length").and_then(|text| text.parse().ok())
    } else {
        Some(IMAGE_DATA_BYTES)
    };
    let name = call.text("url").split(['?', '#']).next().and_then(|path| path.rsplit('/').next());
    Ok(super::merge(json!({"filename": name}), json!({"size": size, "mimetype": header("content-type")})))
}

pub fn download(call: &Call) -> Outcome {
    authorise(call)?;
    let (storage, volid) = destination(call)?;
    call.fork("download", volid.leaf().to_owned(), move |job| run(job, &storage, &volid))
}

fn run(job: &Call, storage: &Storage, volid: &Volid) -> Outcome<()> {
    let (url, path) = (job.text("url"), storage.path_of(&volid.name));
    match job.get("compression") {
        Some(_) if job.text("content") != "iso" => die!("decompression not supported for {}", job.text("content")),
        Some("gz" | "lzo" | "zst" | "bz2") | None => {}
        Some(_) => die!("no decompression method found"),
    }
    job.log(format!("downloading {url} to {path}"));
    let existing = job.state().file(&job.node, volid).cloned();
    job.work(LATENCY.file_task)?;
    if let Some(existing) = existing {
        let Some((algorithm, expected)) = checksum(job) else { die!("refusing to override existing file '{path}'") };
        existing.verify(algorithm, expected).map_err(|why| why + ", aborting")?;
        job.log("calculating checksum of existing file...OK, got correct file already, no need to download");
        return Ok(());
    }
    let temporary = format!("{path}.tmp_dwnl.4096");
    let fits = |blob: Blob| match job.state().has_room(&job.node, storage, blob.size) {
        true => Ok(blob),
        false => Err((3, format!("Cannot write to '{temporary}' (No space left on device)."))),
    };
    let blob = fetch(job).and_then(fits).map_err(|(code, why)| {
        // Proxmox fails with wget's last line, or with its exit code if that is empty, as it is after an HTTP error.
        if code != 8 {
            return format!("download failed: {why}");
        }
        job.log(why);
        format!("download failed: exit code {code}")
    })?;
    job.log(format!("Length: {} [application/octet-stream]", blob.size));
    // wget's progress fills the log's first page, and so hides its end.
    (0..blob.size >> 25).for_each(|line| job.log(format!("{:>7}K ........ ........ ........ ........", line << 15)));
    job.work(transfer_time(blob.size, LATENCY.download_rate))?;
    if let Some((algorithm, expected)) = checksum(job) {
        blob.verify(algorithm, expected)?;
        job.log("calculating checksum...OK, checksum verified");
    }
    check_image(volid, &blob, &temporary).map_err(|error| error.prefixed("failed to verify file: "))?;
    job.log(format!("download of '{url}' to '{path}' finished"));
    job.state().put_file(&job.node, volid, blob)
}
