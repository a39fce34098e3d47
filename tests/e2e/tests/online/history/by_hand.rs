//! What an administrator does in Proxmox. What Proxmox refuses is simply not done.

use pve_sim::{Content, Snapshot, Vm};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use super::model::{KEPT, ROOT, WIPED};
use super::steps::Handiwork;

/// Somebody else's VM, which borrows disks.
pub const STRANGER: u32 = 300;
/// What the source of a move holds.
pub const LEFT_OVER: &str = "left over from a move";

pub struct Hands<'a> {
    pub lab: &'a Lab,
    pub before: &'a Snapshot,
    pub vmid: u32,
}

impl Hands<'_> {
    /// `None` if it could not be done.
    pub fn work(&self, handiwork: Handiwork) -> Option<()> {
        let vm = self.vm();
        match handiwork {
            Handiwork::Swap(one, other) => self.swap(one, other),
            Handiwork::Detach(slot) => self.configure(json!({"delete": slot})),
            Handiwork::Attach => self.attach(),
            Handiwork::MoveDisk { slot, keeps_source } => self.move_disk(slot, keeps_source),
            Handiwork::Grow(slot) => self.call("PUT", "/resize", json!({"disk": slot, "size": "+1G"})),
            Handiwork::Lend(slot) => self.lend(slot),
            Handiwork::Migrate => {
                let target = if vm.node == "pve1" { "pve2" } else { "pve1" };
                self.unless_lending()?;
                self.call("POST", "/migrate", json!({"target": target, "online": 1, "with-local-disks": 1}))
            }
            Handiwork::Rename => self.configure(json!({"name": "renamed"})),
            Handiwork::Stop => self.call("POST", "/status/stop", Value::Null),
            // Whoever starts a VM that pvepipe has never started, or has half rebuilt, decides what it boots with.
            Handiwork::Start if vm.boots == 0 || vm.config["description"].contains(":down") => None,
            Handiwork::Start => self.call("POST", "/status/start", Value::Null),
            Handiwork::Clone => self.call("POST", "/clone", json!({"newid": 400 + self.before.vms.len(), "full": 1})),
            Handiwork::Restore => self.restore(),
        }
    }

    fn vm(&self) -> &Vm {
        &self.before.vms[&self.vmid]
    }

    fn call(&self, method: &str, call: &str, params: Value) -> Option<()> {
        self.lab.admin(method, &format!("/nodes/{}/qemu/{}{call}", self.vm().node, self.vmid), params).ok().map(drop)
    }

    fn configure(&self, settings: Value) -> Option<()> {
        self.call("POST", "/config", settings)
    }

    fn while_stopped(&self, job: impl FnOnce() -> Option<()>) -> Option<()> {
        self.call("POST", "/status/stop", Value::Null)?;
        job()?;
        if self.vm().running { self.call("POST", "/status/start", Value::Null) } else { Some(()) }
    }

    fn swap(&self, one: &str, other: &str) -> Option<()> {
        let config = &self.vm().config;
        let mut crosswise = json!({one: config.get(other)?, other: config.get(one)?});
        crosswise["boot"] = format!("order={ROOT}").into();
        self.while_stopped(|| {
            self.configure(json!({"delete": format!("{one},{other}")}))?;
            self.configure(crosswise)
        })
    }

    /// Each volume goes back to the slot that it was made for.
    fn attach(&self) -> Option<()> {
        let config = &self.vm().config;
        let slot = [KEPT, WIPED].into_iter().find(|slot| !config.contains_key(*slot))?;
        let unused =
            config.keys().filter(|key| key.starts_with("unused")).filter_map(|key| self.before.disk(self.vmid, key));
        let mut its_own = unused.filter(|volume| matches!(&volume.content, Content::Data(text) if text.contains(slot)));
        self.configure(json!({slot: its_own.next()?.volid}))
    }

    fn move_disk(&self, slot: &str, keeps_source: bool) -> Option<()> {
        let source = self.before.disk(self.vmid, slot)?;
        let storage = if source.storage == "Storage" { "local-lvm" } else { "Storage" };
        self.unless_lending()?;
        self.while_stopped(|| {
            self.configure(json!({slot: format!("{storage}:0,import-from={}", source.volid)}))?;
            let (after, node) = (self.lab.snapshot(), &self.vm().node);
            self.lab.set_content(node, &after.disk(self.vmid, slot)?.volid, source.content.clone());
            self.lab.set_content(node, &source.volid, Content::Data(format!("{LEFT_OVER} of {}", source.volid)));
            let (unused, _) = after.vms[&self.vmid].config.iter().find(|(_, value)| **value == source.volid)?;
            if keeps_source { Some(()) } else { self.configure(json!({"delete": unused})) }
        })
    }

    fn lend(&self, slot: &str) -> Option<()> {
        let volume = self.before.disk(self.vmid, slot).filter(|_| self.vm().node == "pve1")?;
        self.lab
            .admin("POST", &format!("/nodes/pve1/qemu/{STRANGER}/config"), json!({"virtio1": volume.volid}))
            .ok()?;
        Some(())
    }

    /// Taking a volume away from under the stranger would be the administrator's own doing.
    fn unless_lending(&self) -> Option<()> {
        self.before.disk(STRANGER, "virtio1").is_none_or(|volume| volume.vmid != self.vmid).then_some(())
    }

    /// Detached volumes are in no backup, and the others are numbered anew.
    fn restore(&self) -> Option<()> {
        let (vm, vmid) = (self.vm(), self.vmid);
        self.unless_lending().filter(|()| vm.boots > 0)?;
        let mut config = vm.config.clone();
        config.retain(|key, _| !key.starts_with("unused"));
        let mut contents = Vec::new();
        for (slot, line) in config.iter_mut().filter(|(slot, _)| *slot == ROOT || slot.starts_with("virtio")) {
            let volume = self.before.disk(vmid, slot)?;
            let name = format!("{}:vm-{vmid}-disk-{}", volume.storage, contents.len());
            *line = line.replace(&volume.volid, &name);
            contents.push((name, volume.content.clone()));
        }
        self.call("POST", "/status/stop", Value::Null)?;
        self.call("DELETE", "", Value::Null)?;
        self.lab.add_vm(&vm.node, vmid, json!(config), false);
        contents.into_iter().for_each(|(volume, content)| self.lab.set_content(&vm.node, &volume, content));
        self.call("POST", "/status/start", Value::Null)
    }
}
