//! Puts the credentials on a request: the token, or a ticket that a password has bought.

use std::sync::{Arc, Mutex};

use pvepipe_record::{Code, Failure};
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use serde::Deserialize;

use crate::settings::Credentials;
use crate::shared::lock;
use crate::{Params, Result};

#[derive(Deserialize)]
pub struct Ticket {
    ticket: String,
    #[serde(rename = "CSRFPreventionToken", default)]
    csrf: String,
}

pub struct Login {
    credentials: Credentials,
    headers: Mutex<Option<Arc<HeaderMap>>>,
}

impl Login {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, headers: Mutex::default() }
    }

    /// `log_in` is called when there is no ticket yet, by one thread for all.
    pub fn headers(&self, log_in: impl FnOnce(&Params) -> Result<Ticket>) -> Result<Arc<HeaderMap>> {
        let mut current = lock(&self.headers);
        if let Some(headers) = &*current {
            return Ok(headers.clone());
        }
        let pairs = match &self.credentials {
            Credentials::Token(token) => vec![(AUTHORIZATION, format!("PVEAPIToken={}", token.expose_secret()))],
            Credentials::Password { user, password } => {
                let form = [("username".into(), user.clone()), ("password".into(), password.expose_secret().into())];
                let Ticket { ticket, csrf } = log_in(&form.into())?;
                if ticket.contains("!tfa!") {
                    let failure = Failure::new(Code::Unauthorized, format!("{user} needs a second factor"));
                    return Err(failure.hint("use an API token instead").into());
                }
                vec![
                    (COOKIE, format!("PVEAuthCookie={ticket}")),
                    (HeaderName::from_static("csrfpreventiontoken"), csrf),
                ]
            }
        };
        let mut headers = HeaderMap::new();
        for (name, text) in pairs {
            let unusable = |_| Failure::new(Code::Unauthorized, "the credentials do not fit in an HTTP header");
            let mut value = HeaderValue::from_bytes(text.as_bytes()).map_err(unusable)?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(current.insert(headers.into()).clone())
    }

    /// Drops a ticket that was refused, as one is after two hours. False for a token, which stays refused.
    pub fn forget(&self, refused: &Arc<HeaderMap>) -> bool {
        lock(&self.headers).take_if(|current| Arc::ptr_eq(current, refused));
        matches!(self.credentials, Credentials::Password { .. })
    }

    /// The user or the token's id, without its secret.
    pub fn principal(&self) -> &str {
        match &self.credentials {
            Credentials::Token(token) => token.expose_secret().split('=').next().unwrap_or_default(),
            Credentials::Password { user, .. } => user,
        }
    }
}
