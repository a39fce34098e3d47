//! What one feature of a record adds to the first boot.

/// Where our scripts go in the guest.
pub const SCRIPTS: &str = "/usr/local/lib/pvepipe";

/// The files are written, then the packages are installed, then the commands run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    /// By their Debian names.
    pub packages: Vec<String>,
    pub files: Vec<GuestFile>,
    /// Argument lists, run in order as root. The first to fail ends the first boot, and fails cloud-init's status.
    pub commands: Vec<Vec<String>>,
}

/// A file in the guest, owned by root.
#[derive(Clone, Debug, PartialEq)]
pub struct GuestFile {
    pub path: String,
    pub mode: u32,
    pub content: String,
}

impl Part {
    /// Installs a script and runs it.
    pub fn script(name: &str, content: &str, arguments: &[String]) -> Self {
        let path = format!("{SCRIPTS}/{name}");
        Self {
            packages: Vec::new(),
            commands: vec![[std::slice::from_ref(&path), arguments].concat()],
            files: vec![GuestFile { path, mode: 0o700, content: content.into() }],
        }
    }

    pub fn then(mut self, next: Self) -> Self {
        self.packages.extend(next.packages);
        self.files.extend(next.files);
        self.commands.extend(next.commands);
        self
    }
}
