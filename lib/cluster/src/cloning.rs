//! Templates, and the VMs and root disks that come from them.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::clone_route::{self, Route};
use pvepipe_decide::plan::{create, origin, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, join, parallel_map};
use pvepipe_record::{CloneOptions, Code, Failure, Record, Status, Template};

use crate::create::Creation;
use crate::{Cluster, Found, Guest, Search};

/// The short-lived clone that carries a template's disk to another node for `replace`.
fn scratch_record(record: &Record) -> Record {
    Record {
        name: Some(format!("pvepipe-scratch.{}", record.label())),
        stack: record.stack.clone(),
        vmid_range: record.vmid_range,
        pool: record.pool.clone(),
        template: record.template.clone(),
        status: Status { dry_run: record.status.dry_run, ..Status::default() },
        ..Record::default()
    }
}

/// The scratch clone that `vm` needs for a new root disk. Even on shared storage, Proxmox imports another VM's disk only
/// when that VM is on the same node.
pub fn scratch_for(record: &Record, vm: &Vm, template: &Vm) -> Option<Record> {
    let root_storage = || vm.config.drive(vm.config.boot_disk()?)?.storage().map(str::to_owned);
    let clone =
        CloneOptions { linked: false, storage: record.clone_storage().map(str::to_owned).or_else(root_storage) };
    (template.node != vm.node).then(|| Record {
        node: Some(vm.node.clone()),
        clone: Some(clone),
        ..scratch_record(record)
    })
}

impl Cluster {
    /// The record's template, wherever it lives. Of several with one name, the one on the record's node is meant.
    pub fn template(&self, record: &Record) -> Result<Vm> {
        let survey = self.survey(Age::Any)?;
        let wanted = record
            .template
            .as_ref()
            .ok_or_else(|| Failure::new(Code::InvalidRecord, "the record has no `template`"))?;
        let mut guests: Vec<&Guest> = match wanted {
            Template::Vmid(vmid) => survey.guests.get(vmid).into_iter().collect(),
            Template::Name(name) => survey.named(name).collect(),
        };
        let preferences: [&dyn Fn(&Guest) -> bool; 2] =
            [&|guest| guest.is_template, &|guest| Some(&guest.node) == record.node.as_ref()];
        for is_preferred in preferences {
            if guests.iter().any(|guest| is_preferred(guest)) {
                guests.retain(|guest| is_preferred(guest));
            }
        }
        let missing = || {
            let known = survey.vms().filter(|guest| guest.is_template).take(10);
            let known: Vec<_> =
                known.map(|guest| format!("{} ({})", guest.vmid, guest.name.as_deref().unwrap_or_default())).collect();
            let failure = Failure::new(Code::NoSuchTemplate, format!("the cluster has no template {wanted}"));
            if known.is_empty() {
                failure
            } else {
                failure.hint(format!("name one of {}, or make it: `pvepipe template apply`", known.join(", ")))
            }
        };
        let guest = match guests[..] {
            [] => return Err(missing().into()),
            [guest] => guest,
            _ => {
                let all: Vec<_> = guests.iter().map(|guest| guest.vmid.to_string()).collect();
                return Err(Failure::new(Code::BadTemplate, format!("{} are all called {wanted}", all.join(" and ")))
                    .hint("give the VMID")
                    .into());
            }
        };
        if guest.is_container {
            return Err(Failure::new(Code::BadTemplate, format!("{wanted} is a container, not a VM")).into());
        }
        survey.require_online(&guest.node).map_err(|failure| failure.context(format_args!("template {wanted}")))?;
        // Whoever asks for a template goes on to ask how a clone gets from its storages to those of the record's node.
        let nodes =
            [Some(&guest.node), record.node.as_ref()].into_iter().flatten().filter(|node| survey.is_online(node));
        let list_storages = || drop(parallel_map(nodes, 2, |node| self.storages(node)));
        let vm = join(list_storages, || self.cached_vm(&guest.node, guest.vmid))?.ok_or_else(missing)?;
        if !vm.is_template() {
            let failure = Failure::new(Code::BadTemplate, format!("VM {} is not a template", vm.vmid));
            return Err(failure
                .hint(format!("name a template, or turn this VM into one for good: qm template {}", vm.vmid))
                .into());
        }
        Ok(vm)
    }

    pub fn route(&self, record: &Record, template: &Vm) -> Result<Route> {
        let (here, there) = (self.storages(&template.node)?, self.storages(record.node()?)?);
        Ok(clone_route::route(record, template, &here, &there)?)
    }

    pub fn ensure_clone(&self, record: &mut Record, adopt: bool) -> Result<Vm> {
        let vm = self.find_or_create(record, adopt, &|record, vmid| {
            let template = self.template(record)?;
            let route = self.route(record, &template)?;
            let own = template.config.disks().filter_map(|(_, drive)| drive.storage().map(str::to_owned)).collect();
            Ok(Creation {
                request: create::clone(record, &template, &route, vmid)?,
                path: format!("{}/clone", template.path()),
                node: template.node,
                storages: route.storage.map_or(own, |storage| vec![storage]),
            })
        })?;
        let mark = own_mark(record, &vm)?;
        match origin::template_note(record, &mark) {
            Some(note) => record.status.add_note(note),
            None if vm.is_new(&mark) => clone_route::check_whole(&vm, &self.template(record)?)?,
            None => {}
        }
        Ok(vm)
    }

    /// The volume to import a clone's new root disk from.
    pub fn root_source(&self, record: &Record, vm: &Vm) -> Result<String> {
        let mut source = self.template(record)?;
        if let Some(mut scratch) = scratch_for(record, vm, &source) {
            source = self.ensure_clone(&mut scratch, false)?;
            if origin::root_differs(&scratch, &own_mark(&scratch, &source)?) {
                self.remove_scratch(record)?;
                scratch.status = scratch_record(record).status;
                source = self.ensure_clone(&mut scratch, false)?;
            }
        }
        let root = source.config.boot_disk().and_then(|slot| source.config.drive(slot));
        Ok(root.ok_or_else(|| Failure::new(Code::BadTemplate, "the template has no disk"))?.volume().into())
    }

    pub fn remove_scratch(&self, record: &Record) -> Result<()> {
        let mut scratch = scratch_record(record);
        // It exists only during a `replace`, so most surveys settle the matter.
        let survey = self.survey(if record.status.rolling { Age::fresh() } else { Age::Any })?;
        if survey.named(scratch.name()?).next().is_none() {
            return Ok(());
        }
        let Search { found, mut spares } = self.search(&scratch, Age::Any)?;
        if let Found::Ours(vm) = found {
            spares.push(vm);
        }
        spares.into_iter().try_for_each(|vm| self.remove_spare(&mut scratch, vm))
    }
}
