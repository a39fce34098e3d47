//! Secrets in URLs.

/// The URL as messages show it: a query may hold a signature, and the host part a login.
pub fn without_secrets(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let host_start = rest.split('/').next().and_then(|host| host.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

/// Any text, without the queries of the URLs and paths in it.
pub fn without_queries(text: &str) -> String {
    let cut = |word: &str| match word.split_once('?') {
        Some((path, query)) if path.contains('/') => format!("{path}{}", &query[query.trim_end().len()..]),
        _ => word.into(),
    };
    text.split_inclusive(char::is_whitespace).map(cut).collect()
}

/// For an image. Its query may be a signature, which is let through.
pub fn check_no_login(url: &str) -> Result<(), &'static str> {
    let host = url.split_once("://").and_then(|(_, rest)| rest.split('/').next()).unwrap_or_default();
    if host.contains('@') {
        Err("holds a login, which Proxmox would log: download it, and give the file's path")
    } else {
        Ok(())
    }
}

/// Git hosts take a token as the user name or in the query too, so only SSH may name a user.
pub fn holds_credential(url: &str) -> bool {
    let (scheme, rest) = url.split_once("://").unwrap_or(("ssh", url));
    // A password may hold a slash, so the whole of what stands before an `@` is looked at.
    let login = rest.rsplit_once('@').map(|(login, _)| login);
    rest.contains('?') || login.is_some_and(|login| login.contains(':') || (scheme != "ssh" && !login.contains('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_queries_are_not_shown() {
        assert_eq!(without_secrets("https://me:p@ss@h:1/a@b/c.img?sig=x#y"), "https://h:1/a@b/c.img");
    }
}
