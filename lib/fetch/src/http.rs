//! One GET, with time-outs and a few retries.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use pvepipe_filter::say;
use pvepipe_record::Failure;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};

use crate::failure::failed;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    attempts: u32,
    /// Doubles with each attempt.
    first_pause: Duration,
    /// How long the server may say nothing. A transfer as a whole has no limit, as images are large and lines slow.
    silence: Duration,
}

pub(crate) const LIMITS: Limits =
    Limits { attempts: 4, first_pause: Duration::from_millis(500), silence: Duration::from_secs(30) };

pub(crate) enum Fault {
    Transient(String),
    Permanent(Failure),
}

/// Gives `consume` the body and its length, from the start again after a fault that may pass.
pub(crate) fn get<T>(
    url: &str,
    subject: &str,
    limits: Limits,
    mut consume: impl FnMut(&mut dyn Read, Option<u64>) -> Result<T, Fault>,
) -> Result<T, Failure> {
    let agent = agent(limits.silence);
    let mut attempt = 1;
    loop {
        let outcome =
            agent.get(url).call().map_err(Fault::from).and_then(|response| match response.status().as_u16() {
                200 => {
                    let length = response.body().content_length();
                    consume(&mut response.into_body().into_reader(), length)
                }
                status => Err(Error::StatusCode(status).into()),
            });
        match outcome {
            Ok(value) => return Ok(value),
            Err(Fault::Permanent(failure)) => return Err(failure),
            Err(Fault::Transient(cause)) if attempt == limits.attempts => {
                let hint = "check the address, the network and HTTPS_PROXY, then run again";
                return Err(failed(format!("{cause} (tried {attempt} times)")).hint(hint));
            }
            Err(Fault::Transient(cause)) => say::warn(subject, format_args!("{cause}; trying again")),
        }
        std::thread::sleep(limits.first_pause * 2u32.pow(attempt - 1));
        attempt += 1;
    }
}

fn agent(silence: Duration) -> Agent {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the workspace's one provider")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(provider));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("pvepipe/", env!("CARGO_PKG_VERSION")))
        .max_idle_connections(0)
        .timeout_resolve(Some(silence))
        .timeout_connect(Some(silence))
        .timeout_per_read(Some(silence))
        .timeout_per_write(Some(silence));
    config.build().into()
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let permanent = |cause: &str| Self::Permanent(failed(cause));
        let untrusted = |error: &dyn std::fmt::Display| {
            let hint = "for a private CA, add it to the system's store or set SSL_CERT_FILE";
            Self::Permanent(failed(format!("TLS failed: {error}")).hint(hint))
        };
        match error {
            Error::StatusCode(status) => {
                let reason = ureq::http::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
                let cause = format!("the server answered {status} {}", reason.unwrap_or_default());
                if matches!(status, 408 | 429 | 500 | 502..=504) { Self::Transient(cause) } else { permanent(&cause) }
            }
            Error::Rustls(error) => untrusted(&error),
            Error::Io(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => untrusted(&error),
            Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Transient("the connection closed before the end".into())
            }
            Error::Io(error) => Self::Transient(error.to_string()),
            Error::Timeout(_) => Self::Transient("the server did not answer in time".into()),
            Error::HostNotFound | Error::ConnectionFailed | Error::ConnectProxyFailed(_) => {
                Self::Transient(error.to_string())
            }
            // These two may quote a URL, its signature included.
            Error::BadUri(_) => permanent("the address, or one that it redirects to, is no valid URL"),
            Error::Protocol(_) => permanent("the server's answer is not valid HTTP"),
            _ => permanent(&error.to_string()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Permanent(failure)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_server_that_falls_silent_is_given_up_on() {
        for said in ["", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc"] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("http://{}/", listener.local_addr().unwrap());
            let server = std::thread::spawn(move || {
                let answer = |mut stream: std::net::TcpStream| stream.write_all(said.as_bytes()).map(|()| stream);
                listener.incoming().take(2).map(|stream| stream.and_then(answer)).collect::<Vec<_>>()
            });
            let limits = Limits { attempts: 2, first_pause: Duration::ZERO, silence: Duration::from_millis(300) };
            let failure = get(&url, "", limits, |body, _| Ok(io::copy(body, &mut io::sink())?)).unwrap_err();
            assert_eq!(failure.message, "the server did not answer in time (tried 2 times)");
            drop(server);
        }
    }
}
