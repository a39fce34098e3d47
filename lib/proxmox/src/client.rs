//! Sends calls. A read is repeated through any passing fault; a write only when it is known not to have arrived.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use pvepipe_filter::say;
use pvepipe_record::{Code, Failure};
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::header::HeaderMap;
use reqwest::{Method, Url, redirect};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::endpoint::Endpoints;
use crate::limits::CALLS_AT_ONCE;
use crate::link::Link;
use crate::login::Login;
use crate::polling::Polling;
use crate::settings::Settings;
use crate::shared::Limiter;
use crate::tls::Verifier;
use crate::{Backoff, Error, Limits, Params, Result, Retry, answer, endpoint};

/// A server that has never answered is more likely a wrong address than a restart.
const FIRST_CONTACT: Duration = Duration::from_secs(8);

pub struct Api {
    pub limits: Limits,
    pub(crate) polling: Polling,
    endpoints: Endpoints,
    pub(crate) http: Client,
    pub(crate) verifier: Arc<Verifier>,
    login: Login,
    calls: Limiter,
    pub(crate) link: Link,
    /// A failure that every later call would meet too, each after its own wait.
    fatal_error: OnceLock<Error>,
}

impl Api {
    pub fn from_environment() -> anyhow::Result<Self> {
        let Settings { endpoints, credentials, trust, limits } = Settings::read(|name| std::env::var(name).ok())?;
        let verifier = Verifier::new(trust)?;
        let http = ClientBuilder::from(guarded_client(&verifier)?)
            // Proxmox gives up on a call after 30 s, and closes an idle connection after 5.
            .timeout(Duration::from_secs(45))
            // Each stage finds out for itself that a node is down, so with another to go to, none waits long.
            .connect_timeout(Duration::from_secs(if endpoints.count() > 1 { 3 } else { 10 }))
            .pool_idle_timeout(Duration::from_secs(4))
            .build()
            .map_err(|error| anyhow!("cannot set up HTTPS: {}", root_cause(&error)))?;
        Ok(Self {
            limits,
            polling: Polling::default(),
            endpoints,
            http,
            verifier,
            login: Login::new(credentials),
            calls: Limiter::new(CALLS_AT_ONCE),
            link: Link::default(),
            fatal_error: OnceLock::new(),
        })
    }

    /// What the cluster is called in a record's status: the first endpoint, whichever is in use.
    pub fn endpoint(&self) -> &str {
        self.endpoints.bases().next().unwrap_or_default()
    }

    pub fn has_endpoint(&self, base: &str) -> bool {
        self.endpoints.bases().any(|own| own == base)
    }

    /// Reads through one endpoint after another until `is_sound` accepts the answer. Else it gives the last one.
    pub fn first_sound<T>(&self, read: impl Fn() -> Result<T>, is_sound: impl Fn(&T) -> bool) -> Result<T> {
        for _ in 1..self.endpoints.count() {
            let turn = self.endpoints.in_use();
            match read()? {
                answer if is_sound(&answer) => return Ok(answer),
                _ => self.endpoints.move_on(turn),
            }
        }
        read()
    }

    /// The user or the token's id.
    pub fn principal(&self) -> &str {
        self.login.principal()
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.call(Method::GET, path, &query.iter().map(|&(key, value)| (key.into(), value.into())).collect())
    }

    pub(crate) fn call<T: DeserializeOwned>(&self, method: Method, path: &str, params: &Params) -> Result<T> {
        let in_query = matches!(method, Method::GET | Method::DELETE);
        self.exchange(&method, path, params, &|url, login| {
            let request = self.http.request(method.clone(), url).headers(login);
            Ok(if in_query { request.query(params) } else { request.form(params) }.send())
        })
    }

    /// Sends a request of `deliver`'s making, logged in. `shown` are its parameters for `-v`.
    pub(crate) fn exchange<T: DeserializeOwned>(
        &self,
        method: &Method,
        path: &str,
        shown: &Params,
        deliver: Deliver,
    ) -> Result<T> {
        let log_in = |form: &Params| {
            // Asking for a ticket changes nothing, so it is as safe to repeat as a read.
            self.persist(&Method::GET, |route| {
                self.send(route, &Method::POST, "/access/ticket", form, HeaderMap::new(), &|url, _| {
                    Ok(self.http.post(url).form(form).send())
                })
            })
        };
        self.persist(method, |route| {
            let mut renewed = false;
            loop {
                let headers = self.login.headers(log_in)?;
                match self.send(route, method, path, shown, (*headers).clone(), deliver) {
                    Err(error)
                        if error.failure.code == Code::Unauthorized && !renewed && self.login.forget(&headers) =>
                    {
                        renewed = true
                    }
                    other => return other,
                }
            }
        })
    }

    /// Sends, once, a call for which Proxmox does nothing and asks no login. So it can neither end another call, nor count
    /// as a failed login. Gives whether it succeeded.
    pub(crate) fn greet(&self) -> bool {
        let deliver: Deliver = &|url, _| Ok(self.http.get(url).send());
        self.send::<IgnoredAny>(&mut None, &Method::GET, "/access/ticket", &Params::new(), HeaderMap::new(), deliver)
            .is_ok()
    }

    /// Whether a call is under way, other than a poll.
    pub(crate) fn is_busy(&self) -> bool {
        self.calls.is_in_use("calls")
    }

    fn persist<T>(&self, method: &Method, attempt: impl Fn(&mut Route) -> Result<T>) -> Result<T> {
        let known = self.link.has_answered();
        let backoff = Backoff::retries(if known { self.limits.fault } else { self.limits.fault.min(FIRST_CONTACT) });
        let others = self.endpoints.count() - 1;
        let (mut untried, mut down_in_a_row) = (others, 0);
        let mut route = None;
        loop {
            if let Some(error) = self.fatal_error.get() {
                return Err(error.clone());
            }
            let error = match attempt(&mut route) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let passing = matches!(error.retry, Retry::Lost | Retry::Locked | Retry::Transient);
            let no_server = error.failure.code == Code::Unreachable && error.retry == Retry::NotSent;
            down_in_a_row = if no_server { down_in_a_row + 1 } else { 0 };
            if error.retry == Retry::NotSent || (passing && method == Method::GET) {
                // Each endpoint gets its try, however long the others took to fail.
                if error.failure.code == Code::Unreachable && untried > 0 {
                    untried -= 1;
                    continue;
                }
                // An endpoint that is down never has the last word while another answers, as that would end every later call.
                if (1..=others).contains(&down_in_a_row) || backoff.pause() {
                    continue;
                }
            } else if error.retry != Retry::Never {
                return Err(error);
            }
            let error = error.retry(Retry::Never);
            if no_server || matches!(error.failure.code, Code::Tls | Code::Unauthorized) {
                return Err(self.fatal_error.get_or_init(|| error).clone());
            }
            return Err(error);
        }
    }

    fn send<T: DeserializeOwned>(
        &self,
        route: &mut Route,
        method: &Method,
        path: &str,
        shown: &Params,
        login: HeaderMap,
        deliver: Deliver,
    ) -> Result<T> {
        // Polls have a pace of their own. On a slow link they would fill the queue, and hold up the next task's start.
        let is_poll = path.split('/').nth(3) == Some("tasks");
        let _permit = self.calls.take(vec![if is_poll { "polls" } else { "calls" }.into()]);
        let (call, started) = (format!("{method} {path}"), Instant::now());
        let turn = route.unwrap_or_else(|| self.endpoints.in_use());
        let url = self.endpoints.at(turn);
        self.link.note_call();
        let response = deliver(&format!("{}/api2/json{path}", endpoint::base(url)), login)?;
        let status = response.as_ref().map_or("no answer".into(), |response| response.status().as_u16().to_string());
        say::trace(format_args!(
            "{call}{} -> {status} in {} ms",
            without_secrets(shown),
            started.elapsed().as_millis()
        ));
        let result = response.map_err(|error| self.undelivered(&error, &call, url)).and_then(|response| {
            self.link.note_answer(started.elapsed());
            answer::read(response, &call)
        });
        result.map_err(|mut error| {
            // A node that cannot reach another may be the one that is cut off.
            if matches!(error.failure.code, Code::Unreachable | Code::NodeOffline) {
                self.endpoints.move_on(turn);
                *route = Some(turn + 1);
            }
            error.failure.hint = endpoint::port_hint(url, error.failure.code).or(error.failure.hint);
            error
        })
    }

    fn undelivered(&self, error: &reqwest::Error, call: &str, url: &Url) -> Error {
        let cause = root_cause(error);
        let unreachable = |message| Error::from(Failure::new(Code::Unreachable, message));
        match self.verifier.refusal() {
            Some(refusal) => refusal.into(),
            None if error.is_connect() => {
                unreachable(format!("cannot reach {}: {cause}", endpoint::base(url))).retry(Retry::NotSent)
            }
            None => unreachable(format!("{call}: no answer: {cause}")).retry(Retry::Lost),
        }
    }
}

/// The turn of the endpoint that a call tries next, once one has failed it. It goes through them in order by itself: were it to
/// follow the one in use, other calls that fail could carry it past the only one that answers, again and again.
type Route = Option<usize>;

/// Sends a request to a URL, with the login's headers.
type Deliver<'a> = &'a dyn Fn(&str, HeaderMap) -> Result<reqwest::Result<Response>>;

/// What every client that carries the credentials starts from.
pub(crate) fn guarded_client(verifier: &Arc<Verifier>) -> anyhow::Result<reqwest::ClientBuilder> {
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(verifier.client_config()?)
        .redirect(redirect::Policy::none())
        .user_agent(concat!("pvepipe/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10)))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn without_secrets(params: &Params) -> String {
    let show = |(key, value): (&String, &String)| match key.as_str() {
        "password" | "cipassword" => format!(" {key}=(withheld)"),
        "url" => format!(" {key}={:?}", value.split('?').next().unwrap_or_default()),
        _ => format!(" {key}={value:?}"),
    };
    params.iter().map(show).collect()
}
