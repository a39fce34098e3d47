//! The tools that use the network, in one program. Each would otherwise carry its own copy of TLS, HTTP and the stages.
//!
//! It is installed under each tool's name, as hard links. The offline tools stay apart, since a small program starts sooner.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

type Tool = (&'static str, fn() -> ExitCode);

const TOOLS: &[Tool] = &[
    ("pve-check", pve_check::main),
    ("pve-clone", pve_clone::main),
    ("pve-disk", pve_disk::main),
    ("pve-image", pve_image::main),
    ("pve-inventory", pve_inventory::main),
    ("pve-k3s", pve_k3s::main),
    ("pve-roll", pve_roll::main),
    ("pve-seed", pve_seed::main),
    ("pve-vm", pve_vm::main),
    ("pve-wait", pve_wait::main),
    ("virt-vm", virt_vm::main),
];

fn tool_at(path: PathBuf) -> Option<&'static Tool> {
    TOOLS.iter().find(|(name, _)| path.ends_with(name))
}

fn main() -> ExitCode {
    let as_called = env::args_os().next().map(PathBuf::from).and_then(tool_at);
    // A user's own symbolic link may have any name.
    let as_installed = || env::current_exe().and_then(fs::canonicalize).ok().and_then(tool_at);
    if let Some((_, main)) = as_called.or_else(as_installed) {
        return main();
    }
    let names = Vec::from_iter(TOOLS.iter().map(|(name, _)| *name)).join(" ");
    if env::args_os().nth(1).is_some_and(|argument| argument == "--list-tools") {
        println!("{names}");
        return ExitCode::SUCCESS;
    }
    eprintln!("error: this program goes by its file's name, which must be one of: {names}");
    eprintln!("hint: to call a tool by another name, make a symbolic link to it");
    ExitCode::from(2)
}
