//! What one attempt to ask a guest came to.

pub enum Answer {
    /// With ssh's last words.
    Silent(String),
    /// The guest answers, but does not run our script.
    Denied(String),
    HostKeyChanged,
    Report(Report),
}

pub struct Report {
    pub boot: Boot,
    /// A later boot without the seed would be taken for a first one.
    pub needs_seed: bool,
    /// Addresses from DHCP.
    pub leases: Vec<String>,
    /// cloud-init's modules that failed.
    pub modules: Vec<String>,
    /// What our own guest scripts gave as the reason for failing.
    pub causes: Vec<String>,
    pub log: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Boot {
    Running,
    Done,
    /// cloud-init has not run in this boot, as after its seed was ejected.
    Skipped,
    Failed,
    /// This boot went well, but the first one never got to its end.
    FailedEarlier,
}

impl Answer {
    /// Reads ssh's exit status, and what it and guest/report.sh printed.
    pub fn read(status: Option<i32>, stdout: &str, stderr: &str) -> Self {
        let values = |key: &str| -> Vec<String> {
            let prefix = format!("pvepipe-{key}: ");
            stdout.lines().filter_map(|line| line.strip_prefix(&prefix)).map(str::to_owned).collect()
        };
        let last_words = || {
            let line = stdout.lines().chain(stderr.lines()).rfind(|line| !line.trim().is_empty());
            line.unwrap_or("ssh gave no reason").trim().to_owned()
        };
        let refused = ["Permission denied (", "Too many authentication failures"];
        match (status, values("state").first()) {
            (Some(255), _) if stderr.contains("Host key verification failed") => Self::HostKeyChanged,
            (Some(255), _) if refused.iter().any(|words| stderr.contains(words)) => Self::Denied(last_words()),
            (Some(255) | None, _) => Self::Silent(last_words()),
            (_, None) => Self::Denied(last_words()),
            (_, Some(state)) => Self::Report(Report {
                boot: boot(state, !values("unfinished").is_empty()),
                needs_seed: !values("needs-seed").is_empty(),
                leases: values("lease"),
                modules: values("module"),
                causes: values("cause"),
                log: values("log"),
            }),
        }
    }
}

/// `degraded` means only warnings, and cloud-init is `disabled` once its seed has been ejected.
fn boot(state: &str, unfinished: bool) -> Boot {
    match state.trim_start_matches("degraded ") {
        "error" => Boot::Failed,
        "done" | "disabled" if unfinished => Boot::FailedEarlier,
        "done" => Boot::Done,
        "disabled" => Boot::Skipped,
        _ => Boot::Running,
    }
}
