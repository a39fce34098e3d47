//! The rules for names. Each function gives the rule that a name breaks, if any.

pub type Verdict = Result<(), &'static str>;

fn made_of(text: &str, others: &str, most: usize) -> bool {
    (1..=most).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn holds(good: bool, rule: &'static str) -> Verdict {
    if good { Ok(()) } else { Err(rule) }
}

pub fn variable(name: &str) -> Verdict {
    holds(
        made_of(name, "_", usize::MAX) && !name.starts_with(|c: char| c.is_ascii_digit()),
        "is no name for an environment variable: use letters, digits and _",
    )
}

pub fn dns_name(name: &str) -> Verdict {
    let label = |label: &str| made_of(label, "-", 63) && !label.starts_with('-') && !label.ends_with('-');
    holds(
        name.len() <= 128 && name.split('.').all(label),
        "is no DNS name: use letters, digits and inner hyphens, in parts of up to 63 joined by dots, 128 in all",
    )
}

pub fn stack(name: &str) -> Verdict {
    holds(
        dns_name(name).is_ok() && name.len() <= 40 && name == name.to_ascii_lowercase(),
        "is no stack name: use up to 40 lower-case letters, digits, and inner hyphens and dots",
    )
}

pub fn tag(tag: &str) -> Verdict {
    holds(
        made_of(tag, "_+.-", 255) && !tag.starts_with(['+', '.', '-']),
        "is no Proxmox tag: use letters, digits and _, and after the first also + . -",
    )
}

/// A storage, a bridge, a model and the like.
pub fn identifier(name: &str) -> Verdict {
    holds(made_of(name, "_.-", 128) && !name.starts_with(['.', '-']), "may hold only letters, digits, _ . and -")
}

pub fn pool(name: &str) -> Verdict {
    name.split('/').try_for_each(identifier)
}

pub fn user(name: &str) -> Verdict {
    holds(
        made_of(name, "_.-", 32) && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'),
        "is no user name: use up to 32 letters, digits, _ . and -, starting with a letter",
    )
}

/// Whether Debian, Ubuntu or Red Hat's images have a group of this name, and no such user. `useradd` then fails, as it
/// cannot make the user's own group.
pub fn is_a_group(name: &str) -> bool {
    const GROUPS: &str = "adm admin audio cdrom crontab dialout dip disk fax floppy input kmem kvm netdev nogroup \
        operator plugdev render sasl sgx shadow src ssh staff sudo tape tty users utmp video voice wheel";
    GROUPS.split_whitespace().any(|group| group == name)
}

/// Whether those images have an account of this name already, with no shell to log in to.
pub fn is_a_system_account(name: &str) -> bool {
    const ACCOUNTS: &str = "backup bin daemon games irc list lp mail man news nobody proxy sshd sync sys uucp www-data";
    ACCOUNTS.split_whitespace().any(|account| account == name)
}

pub fn label(label: &str) -> Verdict {
    holds(made_of(label, "_.-", 16) && !label.starts_with('-'), "must be up to 16 letters, digits, _ . and -")
}

pub fn serial(serial: &str) -> Verdict {
    holds(made_of(serial, "_.-", 20) && !serial.starts_with('-'), "must be up to 20 letters, digits, _ . and -")
}

pub fn mac(mac: &str) -> Verdict {
    let octet = |part: &str| hex::decode(part).ok().filter(|bytes| bytes.len() == 1).map(|bytes| bytes[0]);
    let octets: Option<Vec<u8>> = mac.split(':').map(octet).collect();
    holds(
        octets.is_some_and(|octets| octets.len() == 6 && octets[0] & 1 == 0),
        "is no unicast MAC address, such as BC:24:11:00:00:01",
    )
}

/// Splits `host`, `host:port` or `[v6]:port`. The port is 22 unless given.
pub fn ssh_endpoint(text: &str) -> Result<(&str, u16), &'static str> {
    let is_v6 = |host: &str| host.parse::<std::net::Ipv6Addr>().is_ok();
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !is_v6(text) && !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(22)),
    };
    let host = host.trim_start_matches('[').trim_end_matches(']');
    match port {
        Some(port @ 1..) if is_v6(host) || identifier(host).is_ok() => Ok((host, port)),
        _ => Err("is not HOST:PORT, such as 192.168.2.102:2250 or [fd00::1]:22"),
    }
}
