//! Starts a user's program, and tells it of one record.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::thread;

use pvepipe_record::{Record, names};

/// Starts a hook or a command, with the record on its stdin and in its environment.
pub fn spawn(command: &mut Command, record: &Record) -> io::Result<Child> {
    let address = record.address().map(|address| address.to_string()).unwrap_or_default();
    let (host, port) =
        record.ssh_endpoint.as_deref().and_then(|text| names::ssh_endpoint(text).ok()).unwrap_or((&address, 22));
    let user = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.user.clone());
    let variables = [
        ("NAME", record.label()),
        ("STACK", record.stack().into()),
        ("NODE", record.status.node.clone().unwrap_or_default()),
        ("VMID", record.status.vmid.unwrap_or_default().to_string()),
        ("ADDRESS", address.clone()),
        ("SSH_HOST", host.into()),
        ("SSH_PORT", port.to_string()),
        ("USER", user.unwrap_or_default()),
        ("PRIMARY", u8::from(record.primary).to_string()),
    ];
    let mut child = command
        .envs(variables.map(|(name, value)| (format!("PVEPIPE_{name}"), value)))
        .stdin(Stdio::piped())
        .spawn()?;
    let (stdin, line) = (child.stdin.take(), format!("{}\n", serde_json::json!(record)));
    // A hook need not read its input, so neither a full pipe nor a closed one may hold us up.
    thread::Builder::new().spawn(move || stdin.map(|mut stdin| stdin.write_all(line.as_bytes())))?;
    Ok(child)
}
