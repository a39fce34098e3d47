//! The cluster's address, in the forms that people write it.

use std::net::Ipv6Addr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pvepipe_record::Code;
use reqwest::Url;

/// The nodes that serve one cluster's API, and which of them is in use.
pub struct Endpoints {
    urls: Vec<Url>,
    /// It only ever grows, so that several threads which meet one failure move on by one endpoint.
    turn: AtomicUsize,
}

impl Endpoints {
    /// They are joined by commas.
    pub fn parse(list: &str) -> Result<Self, &'static str> {
        let urls: Vec<_> =
            list.split(',').filter(|text| !text.trim().is_empty()).map(parse).collect::<Result<_, _>>()?;
        if urls.is_empty() {
            return Err("names no host: write it as pve.example.lan:8006");
        }
        Ok(Self { urls, turn: AtomicUsize::new(0) })
    }

    pub fn count(&self) -> usize {
        self.urls.len()
    }

    pub fn bases(&self) -> impl Iterator<Item = &str> {
        self.urls.iter().map(base)
    }

    /// The turn of the one in use, to give to [`Self::move_on`] if it fails.
    pub fn in_use(&self) -> usize {
        self.turn.load(Relaxed)
    }

    pub fn at(&self, turn: usize) -> &Url {
        &self.urls[turn % self.urls.len()]
    }

    pub fn move_on(&self, failed_turn: usize) {
        self.turn.fetch_max(failed_turn + 1, Relaxed);
    }
}

pub fn base(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

/// The URL that `/api2/json` is appended to. Without a scheme it is HTTPS on 8006; a full URL keeps its port.
fn parse(text: &str) -> Result<Url, &'static str> {
    let text = text.trim();
    let bare = !text.contains("://");
    let full = match text.parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]"),
        Err(_) => text.to_owned(),
    };
    // A scheme without a default port shows whether a port was written at all, 443 included.
    let portless = bare && Url::parse(&format!("any://{full}")).is_ok_and(|url| url.port().is_none());
    let full = if bare { format!("https://{full}") } else { full };
    let mut url = Url::parse(&full).map_err(|_| "is no host or URL: write it as pve.example.lan:8006")?;
    if url.scheme() != "https" {
        return Err("must use https://, or the credentials would travel in the clear");
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("holds a login: that goes in PROXMOX_VE_API_TOKEN, or PROXMOX_VE_USERNAME and _PASSWORD");
    }
    if portless {
        url.set_port(Some(8006)).map_err(|()| "has no host")?;
    }
    let path = url.path().trim_end_matches('/').trim_end_matches("/api2/json").to_owned();
    url.set_path(&path);
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

/// A URL without a port goes to 443, where there is nothing, or some other web server.
pub fn port_hint(endpoint: &Url, failure: Code) -> Option<String> {
    let host = endpoint.host_str()?;
    (endpoint.port().is_none() && matches!(failure, Code::Unreachable | Code::NotProxmox))
        .then(|| format!("this went to port 443, but Proxmox listens on 8006: try https://{host}:8006"))
}

#[cfg(test)]
mod tests {
    use pvepipe_record::Code;

    #[test]
    fn when_443_fails_8006_is_suggested() {
        let hint = |typed, code| super::port_hint(&super::parse(typed).unwrap(), code);
        assert!(hint("https://pve", Code::Unreachable).unwrap().ends_with("try https://pve:8006"));
        assert!(hint("[fd00::1]:443", Code::NotProxmox).unwrap().ends_with("try https://[fd00::1]:8006"));
        assert_eq!((hint("pve", Code::Unreachable), hint("https://pve", Code::Unauthorized)), (None, None));
    }

    #[test]
    fn every_spelling_gives_the_same_base() {
        for (typed, base) in [
            ("pve", "https://pve:8006/"),
            (" PVE.example.lan/ \r\n", "https://pve.example.lan:8006/"),
            ("pve:8007", "https://pve:8007/"),
            ("pve:443", "https://pve/"),
            ("pve/api2/json", "https://pve:8006/"),
            ("https://pve", "https://pve/"),
            ("https://pve:8006/api2/json/", "https://pve:8006/"),
            ("https://pve:8006/#v1:0:18", "https://pve:8006/"),
            ("https://proxy/pve/api2/json", "https://proxy/pve"),
            ("fd00::1", "https://[fd00::1]:8006/"),
            ("[fd00::1]", "https://[fd00::1]:8006/"),
            ("https://[fd00::1]:8006", "https://[fd00::1]:8006/"),
        ] {
            assert_eq!(super::parse(typed).unwrap().as_str(), base, "{typed:?}");
        }
    }

    #[test]
    fn what_would_leak_a_credential_is_refused() {
        for typed in ["http://pve:8006", "https://root:secret@pve", "root@pve", "pve:port", "a b"] {
            assert!(super::parse(typed).is_err(), "{typed}");
        }
    }
}
