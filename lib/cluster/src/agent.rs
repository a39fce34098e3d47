//! Asks a guest's agent for its address.

use std::net::IpAddr;
use std::time::Duration;

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::lease::Lease;
use pvepipe_filter::say;
use pvepipe_proxmox::{Backoff, Result};
use pvepipe_record::{Code, Failure, Record};
use serde::Deserialize;

use crate::Cluster;

#[derive(Deserialize)]
struct Answer {
    result: Reply,
}

/// Proxmox passes an agent's own error on as a success.
#[derive(Deserialize)]
#[serde(untagged)]
enum Reply {
    Interfaces(Vec<Interface>),
    Error(serde_json::Value),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Interface {
    hardware_address: String,
    ip_addresses: Vec<Address>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Address {
    ip_address: String,
}

impl Cluster {
    /// `None` if the VM has no agent.
    pub fn await_address(&self, record: &mut Record, limit: Duration) -> Result<Option<IpAddr>> {
        let vm = self.locate(record)?;
        if Lease::of(record, &vm).is_some() {
            say::info(&record.label(), "asking its agent for its address");
        }
        self.await_address_of(record, &vm, limit)
    }

    pub fn await_address_of(&self, record: &Record, vm: &Vm, limit: Duration) -> Result<Option<IpAddr>> {
        let Some(lease) = Lease::of(record, vm) else { return Ok(None) };
        let backoff = Backoff::retries(limit);
        loop {
            let permit = self.agents.take(vec![vm.node.clone()]);
            let answer = self.api.get(&format!("{}/agent/network-get-interfaces", vm.path()), &[]);
            drop(permit);
            let cause = match answer {
                Ok(Answer { result: Reply::Error(error) }) => {
                    let failure =
                        Failure::new(Code::Refused, format!("its agent will not list its addresses: {error}"));
                    return Err(failure.hint("allow guest-network-get-interfaces, or give an `ssh_endpoint`").into());
                }
                Ok(Answer { result: Reply::Interfaces(result) }) => {
                    let reported = result.iter().flat_map(|Interface { hardware_address, ip_addresses }| {
                        ip_addresses.iter().map(|address| (hardware_address.as_str(), address.ip_address.as_str()))
                    });
                    match lease.pick(reported) {
                        Some(address) => return Ok(Some(address)),
                        None => "the card has none of that family".into(),
                    }
                }
                Err(error) if error.failure.code == Code::Forbidden => {
                    let hint = "grant VM.GuestAgent.Audit on /vms; on Proxmox VE 8, VM.Monitor";
                    return Err(error.failure.hint(hint).into());
                }
                // An agent that has not started yet, or is slow, is a refusal.
                Err(error) if error.failure.code == Code::Refused => error.failure.message,
                Err(error) => return Err(error),
            };
            if !backoff.pause() {
                let message = format!("its agent gave no address within {} s: {cause}", limit.as_secs());
                let hint = "install qemu-guest-agent in the guest, or give the record an `ssh_endpoint`";
                return Err(Failure::new(Code::Timeout, message).hint(hint).into());
            }
        }
    }
}
