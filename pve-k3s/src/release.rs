//! Gets the files of a release of k3s, verified, from a URL or a folder.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use pvepipe_record::k3s::K3s;
use pvepipe_record::{Code, Failure};

const UPSTREAM: &str = "https://github.com/k3s-io/k3s/releases/download";

/// Whether this entry of `images` is a file of the release, and no path.
pub fn has_archive(name: &str) -> bool {
    name.starts_with("k3s-airgap-images-") && !name.contains('/')
}

/// The URL or path of one of the release's files.
fn location(k3s: &K3s, file: &str) -> String {
    let source = k3s.source.as_deref().unwrap_or(UPSTREAM).trim_end_matches('/');
    let version = k3s.version.to_string();
    let folder = if source.contains("://") { version.replace('+', "%2B") } else { version };
    format!("{source}/{folder}/{file}")
}

/// A folder that lacks the release is found before any VM is made.
pub fn check_folder(k3s: &K3s) -> Result<(), Failure> {
    let folder = location(k3s, "");
    if folder.contains("://") || Path::new(&folder).is_dir() {
        return Ok(());
    }
    let hint = "put the release's k3s and sha256sum-amd64.txt there, or correct k3s_source or k3s_version";
    Err(Failure::new(Code::StepFailed, format!("there is no folder {folder}")).hint(hint))
}

/// The program's name in a release, and the processor's.
fn names_for(machine: &str) -> Result<(&'static str, &'static str), Failure> {
    match machine {
        "x86_64" => Ok(("k3s", "amd64")),
        "aarch64" => Ok(("k3s-arm64", "arm64")),
        _ => Err(Failure::new(Code::K3sRefused, format!("its processor is {machine}"))
            .hint("use an x86_64 or aarch64 image")),
    }
}

pub fn program(k3s: &K3s, machine: &str) -> Result<PathBuf, Failure> {
    fetch(k3s, names_for(machine)?.0, k3s.checksum.as_deref(), machine)
}

/// A digest that was given is the program's, but a list that was given covers the archives too.
pub fn archive(k3s: &K3s, name: &str, machine: &str) -> Result<PathBuf, Failure> {
    fetch(k3s, name, k3s.checksum.as_deref().filter(|given| given.contains(['/', '.'])), machine)
}

fn fetch(k3s: &K3s, file: &str, checksum: Option<&str>, machine: &str) -> Result<PathBuf, Failure> {
    // Agents join side by side, and all wait for the first one's download.
    static FETCHED: Mutex<BTreeMap<[String; 2], Result<PathBuf, Failure>>> = Mutex::new(BTreeMap::new());
    let list = location(k3s, &format!("sha256sum-{}.txt", names_for(machine)?.1));
    let key = [location(k3s, file), checksum.map_or(list, str::to_owned)];
    let mut fetched = FETCHED.lock().unwrap_or_else(PoisonError::into_inner);
    let outcome =
        fetched.entry(key).or_insert_with_key(|[source, sums]| pvepipe_fetch::verified(source, sums, &cache()));
    outcome.clone().map_err(|failure| failure.hint("check k3s_version, k3s_source and k3s_checksum"))
}

fn cache() -> PathBuf {
    let chosen = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    chosen.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache")).join("pvepipe/k3s")
}
