//! `pve-api GET|DELETE PATH`, or `PUT PATH KEY VALUE`: one call to the cluster in `PROXMOX_VE_*`. With it, `make test-live`
//! checks what the tools report, edits a VM by hand, and removes its image. It is never installed.

use std::process::ExitCode;

use pvepipe_proxmox::{Api, Method, Params};
use serde_json::Value;

fn main() -> ExitCode {
    match call(&Vec::from_iter(std::env::args().skip(1))) {
        Ok(answer) => {
            println!("{answer}");
            ExitCode::SUCCESS
        }
        Err(cause) => {
            eprintln!("pve-api: {cause}");
            ExitCode::FAILURE
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "it plays the person who edits a cluster by hand")]
fn call(arguments: &[String]) -> Result<Value, String> {
    let api = Api::from_environment().map_err(|error| error.to_string())?;
    let answer = match arguments {
        [method, path] if method == "GET" => api.get(path, &[]),
        [method, path] if method == "DELETE" => api.run(Method::DELETE, path, &Params::new()).map(|_| Value::Null),
        [method, path, key, value] if method == "PUT" => {
            api.run(Method::PUT, path, &Params::from([(key.clone(), value.clone())])).map(|_| Value::Null)
        }
        _ => return Err("usage: pve-api GET|DELETE PATH, or pve-api PUT PATH KEY VALUE".into()),
    };
    answer.map_err(|error| error.failure.message)
}
