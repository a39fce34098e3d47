//! A qfence voter's first boot: fixed scripts, and the two files of data that they read.

mod assumptions;
mod env_file;
mod refusal;
#[cfg(test)]
mod tests;

use pvepipe_record::text::without_bom_and_cr;
use pvepipe_record::{Failure, Qfence, Voter};

use crate::part::{GuestFile, Part, SCRIPTS};
use assumptions::{Assumptions, voter_name};

const GO_MIRROR: &str = "https://go.dev/dl";
const NODE_MIRROR: &str = "https://nodejs.org/dist";

const LIBRARY: [(&str, &str); 5] = [
    ("install-packages.sh", include_str!("../guest/install-packages.sh")),
    ("common.sh", include_str!("../guest/qfence/common.sh")),
    ("toolchains.sh", include_str!("../guest/qfence/toolchains.sh")),
    ("build.sh", include_str!("../guest/qfence/build.sh")),
    ("voter.sh", include_str!("../guest/qfence/voter.sh")),
];

pub fn first_boot(qfence: &Qfence) -> Result<Part, Failure> {
    let assumptions = Assumptions::new(qfence.voter, &qfence.assumptions)?;
    let script = match qfence.voter {
        Voter::Site => include_str!("../guest/qfence/site.sh"),
        Voter::Witness => include_str!("../guest/qfence/witness.sh"),
    };
    let mut files = vec![
        file("settings", 0o644, &settings(qfence, &assumptions)),
        file("env", 0o600, &env_file::render(qfence, &assumptions)?),
        file("first-boot", 0o755, script),
    ];
    files.extend(LIBRARY.map(|(name, text)| file(name, 0o644, text)));
    if let Some(script) = &qfence.install_script {
        // A script saved on Windows would fail on its first line.
        files.push(file("install-script", 0o700, &without_bom_and_cr(script)));
        files.push(file("on-demand.sh", 0o755, include_str!("../guest/qfence/on-demand.sh")));
    }
    // The script installs its own packages, so that running it again mends that step too.
    Ok(Part { packages: Vec::new(), files, commands: vec![vec![format!("{SCRIPTS}/qfence/first-boot")]] })
}

fn file(name: &str, mode: u32, content: &str) -> GuestFile {
    GuestFile { path: format!("{SCRIPTS}/qfence/{name}"), mode, content: content.into() }
}

/// Shell assignments: the only way in which a user's text reaches the scripts.
///
/// The `source`, `tls` and `quorum` steps read this file on guests of any age, so its names stay as they are.
fn settings(qfence: &Qfence, assumptions: &Assumptions) -> String {
    let mirrors = &qfence.mirrors;
    let own = [
        ("voter", voter_name(qfence.voter)),
        ("id", &qfence.id),
        ("peers", &qfence.peers),
        ("repo_url", &qfence.repo.url),
        ("repo_ref", &qfence.repo.reference),
        ("repo_private", if qfence.repo.private { "true" } else { "false" }),
        ("go_mirror", mirrors.go.as_deref().unwrap_or(GO_MIRROR).trim_end_matches('/')),
        ("go_proxy", mirrors.go_proxy.as_deref().unwrap_or_default()),
        ("node_mirror", mirrors.node.as_deref().unwrap_or(NODE_MIRROR).trim_end_matches('/')),
        ("npm_registry", mirrors.npm.as_deref().unwrap_or_default()),
    ];
    let assignment = |(name, value): (&str, &str)| format!("{name}='{}'\n", value.replace('\'', r"'\''"));
    own.into_iter().chain(assumptions.iter()).map(assignment).collect()
}
