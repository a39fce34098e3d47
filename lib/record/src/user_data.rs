//! User-data that cannot be merged with ours before the guest boots.

use crate::{CloudInit, Record};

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

/// With `verbatim` there is no cloud-config of ours, so a field that needs one is refused. Each is `field: cause`.
pub(crate) fn verbatim_problems(record: &Record, cloud_init: &CloudInit) -> Vec<String> {
    if !cloud_init.verbatim {
        return Vec::new();
    }
    if cloud_init.user_data.as_deref().is_none_or(str::is_empty) {
        return vec!["cloud_init.verbatim: needs `user_data` or `user_data_file` beside it".into()];
    }
    let fields = [
        ("cloud_init.user", cloud_init.user.is_some()),
        ("cloud_init.ssh_keys", !cloud_init.ssh_keys.is_empty()),
        ("cloud_init.password_hash", cloud_init.password_hash.is_some()),
        ("cloud_init.upgrade", cloud_init.upgrade.is_some()),
        ("cloud_init.k3s_baseline", cloud_init.k3s_baseline),
        ("cloud_init.qfence", cloud_init.qfence.is_some()),
    ];
    let given = fields.into_iter().filter(|(_, is_given)| *is_given).map(|(field, _)| field.to_owned());
    let mounted = record.disks.iter().enumerate().filter(|(_, disk)| disk.mount.is_some());
    let mounts = mounted.map(|(index, _)| format!("disks[{index}].mount"));
    let cause = "would not reach the guest with `verbatim`: leave it out, and say it in the user_data";
    given.chain(mounts).map(|field| format!("{field}: {cause}")).collect()
}
