//! The connection settings, from the environment. No message here repeats a value, since any may be a secret.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use secrecy::SecretString;

use crate::Limits;
use crate::endpoint::Endpoints;
use crate::limits::CALLS_AT_ONCE;

pub struct Settings {
    pub endpoints: Endpoints,
    pub credentials: Credentials,
    pub trust: Trust,
    pub limits: Limits,
}

pub enum Credentials {
    Token(SecretString),
    Password { user: String, password: SecretString },
}

#[derive(Debug, PartialEq)]
pub enum Trust {
    System,
    CaFile(PathBuf),
    /// Any of them will do, from any endpoint.
    Fingerprints(Vec<[u8; 32]>),
    Anyone,
}

/// What the bpg and Telmate providers also take an endpoint from.
const UNREAD_ENDPOINTS: &[&str] = &["PM_VE_ENDPOINT", "PM_API_URL"];
/// The same for credentials.
const UNREAD_CREDENTIALS: &[&str] = &[
    "PROXMOX_VE_AUTH_TICKET",
    "PROXMOX_VE_CSRF_PREVENTION_TOKEN",
    "PROXMOX_VE_OTP",
    "PM_VE_API_TOKEN",
    "PM_VE_AUTH_TICKET",
    "PM_VE_CSRF_PREVENTION_TOKEN",
    "PM_VE_OTP",
    "PM_VE_USERNAME",
    "PM_VE_PASSWORD",
    "PM_API_TOKEN_ID",
    "PM_API_TOKEN_SECRET",
    "PM_USER",
    "PM_PASS",
];

impl Settings {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let text = |name: &str| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let missing = |message: &str, unread: &[&[&str]]| {
            let set: Vec<_> = unread.concat().into_iter().filter(|name| text(name).is_some()).collect();
            if set.is_empty() {
                anyhow!("{message}")
            } else {
                anyhow!("{message} (set, but not read: {})", set.join(", "))
            }
        };
        let address = text("PROXMOX_VE_ENDPOINT").ok_or_else(|| {
            let message = "PROXMOX_VE_ENDPOINT is not set: export PROXMOX_VE_ENDPOINT=https://HOST:8006";
            missing(message, &[UNREAD_ENDPOINTS, UNREAD_CREDENTIALS])
        })?;
        let password = variable("PROXMOX_VE_PASSWORD").filter(|password| !password.is_empty());
        let credentials = match (text("PROXMOX_VE_API_TOKEN"), text("PROXMOX_VE_USERNAME"), password) {
            (Some(token), ..) => Credentials::Token(bare_token(&token)?.into()),
            (None, Some(user), Some(password)) if user.contains('@') => {
                Credentials::Password { user, password: password.trim_end_matches(['\r', '\n']).into() }
            }
            (None, Some(_), Some(_)) => bail!("PROXMOX_VE_USERNAME needs its realm, as in root@pam"),
            _ => {
                let message = "no credentials: export PROXMOX_VE_API_TOKEN='USER@REALM!ID=SECRET', or \
                               PROXMOX_VE_USERNAME and PROXMOX_VE_PASSWORD";
                return Err(missing(message, &[UNREAD_CREDENTIALS]));
            }
        };
        let insecure = match text("PROXMOX_VE_INSECURE").unwrap_or_default().to_ascii_lowercase().as_str() {
            "1" | "t" | "true" | "yes" => true,
            "" | "0" | "f" | "false" | "no" => false,
            _ => bail!("PROXMOX_VE_INSECURE must be true or false"),
        };
        // The strictest wins, so that a leftover `insecure` cannot undo a pin.
        let trust = match (text("PROXMOX_VE_FINGERPRINT"), text("PROXMOX_VE_CA_FILE")) {
            (Some(pins), _) => {
                Trust::Fingerprints(pins.trim_matches(',').split(',').map(fingerprint).collect::<Result<_, _>>()?)
            }
            (None, Some(path)) => Trust::CaFile(path.into()),
            (None, None) if insecure => Trust::Anyone,
            (None, None) => Trust::System,
        };
        let seconds = |name: &str, default: u64| match text(name) {
            None => Ok(Duration::from_secs(default)),
            Some(value) => (value.parse().ok().filter(|seconds| *seconds < 1e8))
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .with_context(|| format!("{name} must be a number of seconds")),
        };
        let tasks = text("PVEPIPE_TASKS_PER_NODE").map_or(Some(4), |count| count.parse().ok().filter(|&n| n > 0));
        let warm = text("PVEPIPE_WARM_CONNECTIONS")
            .map_or(Some(6), |count| count.parse().ok().filter(|&count| count <= CALLS_AT_ONCE));
        let limits = Limits {
            fault: seconds("PVEPIPE_RETRY_TIMEOUT", 30)?,
            lock: seconds("PVEPIPE_LOCK_TIMEOUT", 300)?,
            task: seconds("PVEPIPE_TASK_TIMEOUT", 3600)?,
            after_stop: seconds("PVEPIPE_STOP_PAUSE", 3)?,
            roll_hold: seconds("PVEPIPE_ROLL_TIMEOUT", 60)?,
            tasks_per_node: tasks.context("PVEPIPE_TASKS_PER_NODE must be a whole number above 0")?,
            warm_connections: warm.with_context(|| {
                format!("PVEPIPE_WARM_CONNECTIONS must be a whole number from 0 to {CALLS_AT_ONCE}")
            })?,
        };
        let endpoints = Endpoints::parse(&address).map_err(|cause| anyhow!("PROXMOX_VE_ENDPOINT {cause}"))?;
        Ok(Self { endpoints, credentials, trust, limits })
    }
}

fn bare_token(text: &str) -> anyhow::Result<&str> {
    let token = text.trim_matches(['"', '\'']).trim_start_matches("Authorization:").trim();
    let token = token.strip_prefix("PVEAPIToken").map_or(token, |rest| rest.trim_start_matches(['=', ' ']));
    let secret = token.split_once('@').and_then(|(_, rest)| rest.split_once('!')?.1.split_once('='));
    match secret {
        Some((_, secret)) if !secret.is_empty() && token.chars().all(|c| c.is_ascii_graphic()) => Ok(token),
        _ => bail!("PROXMOX_VE_API_TOKEN must have the form USER@REALM!ID=SECRET; in a shell, put it in single quotes"),
    }
}

fn fingerprint(text: &str) -> anyhow::Result<[u8; 32]> {
    // `openssl x509 -fingerprint` puts a label in front.
    let digits = text.rsplit('=').next().unwrap_or(text).trim().replace([':', ' '], "");
    let bytes = hex::decode(digits).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.context("PROXMOX_VE_FINGERPRINT must be a SHA-256 fingerprint: 32 pairs of hex digits, as in AB:CD:…")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "ops@pve!ci=0f-11";

    fn read(extra: &[(&str, &str)]) -> anyhow::Result<Settings> {
        let base = [("PROXMOX_VE_ENDPOINT", "pve"), ("PROXMOX_VE_API_TOKEN", TOKEN)];
        Settings::read(|name| extra.iter().chain(&base).find(|(key, _)| *key == name).map(|(_, v)| v.to_string()))
    }

    #[test]
    fn a_token_is_found_in_what_people_paste() {
        for typed in ["ops@pve!ci=0f-11", "PVEAPIToken=ops@pve!ci=0f-11", "Authorization: PVEAPIToken ops@pve!ci=0f-11"]
        {
            assert_eq!(bare_token(typed).unwrap(), TOKEN);
            assert_eq!(bare_token(&format!("'{typed}'")).unwrap(), TOKEN);
        }
    }

    #[test]
    fn a_malformed_token_is_refused_without_being_shown() {
        for typed in ["0f-11", "ops@pve=0f-11", "ops@pve!ci=0f-11 x"] {
            let message = read(&[("PROXMOX_VE_API_TOKEN", typed)]).err().unwrap().to_string();
            assert!(message.contains("USER@REALM!ID=SECRET") && !message.contains("0f-11"), "{message}");
        }
    }

    #[test]
    fn a_missing_setting_names_what_was_set_in_its_place() {
        for (missing, unread) in [
            ("PROXMOX_VE_ENDPOINT", "PM_VE_ENDPOINT"),
            ("PROXMOX_VE_ENDPOINT", "PM_API_URL"),
            ("PROXMOX_VE_API_TOKEN", "PM_VE_API_TOKEN"),
            ("PROXMOX_VE_API_TOKEN", "PROXMOX_VE_AUTH_TICKET"),
            ("PROXMOX_VE_API_TOKEN", "PROXMOX_VE_OTP"),
        ] {
            let message = read(&[(missing, ""), (unread, "s3cret")]).err().unwrap().to_string();
            assert!(message.contains(missing) && message.contains(unread) && !message.contains("s3cret"), "{message}");
            assert!(!read(&[(missing, "")]).err().unwrap().to_string().contains(unread));
            assert!(read(&[(unread, "s3cret")]).is_ok());
        }
    }

    #[test]
    fn a_pin_outranks_insecure() {
        let pin = format!("sha256 Fingerprint={}", ["Ab"; 32].join(":"));
        let settings = read(&[("PROXMOX_VE_INSECURE", "TRUE"), ("PROXMOX_VE_FINGERPRINT", &pin)]).unwrap();
        assert_eq!(settings.trust, Trust::Fingerprints(vec![[0xab; 32]]));
        assert_eq!(read(&[("PROXMOX_VE_INSECURE", "1")]).unwrap().trust, Trust::Anyone);
        assert_eq!(read(&[]).unwrap().trust, Trust::System);
    }
}
