//! Finds login passwords that a cloud-config holds in plain text.

use pvepipe_seed::yaml::Yaml;

/// The key that holds one; never the password itself.
pub fn first_in_plain_text(config: &Yaml) -> Option<&'static str> {
    let chpasswd = |key| config.get("chpasswd").and_then(|chpasswd| chpasswd.get(key));
    let default_user = config.get("system_info").and_then(|info| info.get("default_user"));
    [
        ("password", config.get("password").is_some_and(is_plain)),
        ("chpasswd.list", chpasswd("list").is_some_and(list_has_one)),
        ("chpasswd.users", chpasswd("users").is_some_and(|users| users.items().iter().any(change_has_one))),
        ("user", config.get("user").is_some_and(account_has_one)),
        ("users", config.get("users").is_some_and(accounts_have_one)),
        ("system_info.default_user", default_user.is_some_and(account_has_one)),
    ]
    .into_iter()
    .find_map(|(place, found)| found.then_some(place))
}

fn is_given(value: &Yaml) -> bool {
    !value.is_null() && value.text() != Some("")
}

fn is_plain(value: &Yaml) -> bool {
    is_given(value) && !value.text().is_some_and(gives_nothing_away)
}

/// A crypt hash, a locked account, or a request for a random password.
fn gives_nothing_away(text: &str) -> bool {
    let unlocked = text.trim().trim_start_matches(['!', '*']);
    let is_hash = unlocked.starts_with('$') && unlocked.matches('$').count() >= 3;
    is_hash || unlocked.is_empty() || text == "R" || text == "RANDOM"
}

/// `name:password` lines, as one text or as a list.
fn list_has_one(list: &Yaml) -> bool {
    let line_has_one = |line: &str| !gives_nothing_away(line.split_once(':').map_or(line, |(_, password)| password));
    let has_one = |item: &Yaml| is_given(item) && item.text().is_none_or(|text| text.lines().any(line_has_one));
    if let Yaml::List(items) = list { items.iter().any(has_one) } else { has_one(list) }
}

fn change_has_one(change: &Yaml) -> bool {
    let as_text = change.get("type").and_then(Yaml::text) == Some("text");
    change.get("password").is_some_and(|password| is_plain(password) || (as_text && is_given(password)))
}

/// A list of accounts, or a map of them by name.
fn accounts_have_one(users: &Yaml) -> bool {
    users.items().iter().chain(users.entries().iter().map(|(_, account)| account)).any(account_has_one)
}

fn account_has_one(account: &Yaml) -> bool {
    account.entries().iter().any(|(key, value)| match key.text().unwrap_or_default().replace('-', "_").trim() {
        "plain_text_passwd" => is_given(value),
        "passwd" | "hashed_passwd" | "password" => is_plain(value),
        _ => false,
    })
}
