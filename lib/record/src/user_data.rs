//! User-data that cannot be merged with ours before the guest boots.

/// One of cloud-init's formats whose meaning only the guest can work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestFormat {
    Jinja,
    Include,
    Mime,
}

impl GuestFormat {
    /// As cloud-init does, this goes by the first line that is not blank, in either case.
    pub fn of(text: &str) -> Option<Self> {
        let line = text.trim_start_matches('\u{feff}').trim_start().lines().next()?.to_ascii_lowercase();
        if line.strip_prefix("## template:").is_some_and(|engine| engine.trim() == "jinja") {
            Some(Self::Jinja)
        } else if line.starts_with("#include") {
            Some(Self::Include)
        } else if line.starts_with("content-type:") || line.starts_with("mime-version:") {
            Some(Self::Mime)
        } else {
            None
        }
    }
}
