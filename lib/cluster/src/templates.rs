//! Finds a record's template.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::clone_route::{self, Route};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Record, Template};

use crate::{Cluster, Guest};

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
            [&|guest| guest.is_template, &|guest| Some(guest.node.as_str()) == record.chosen_node()];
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
        let nodes = [Some(guest.node.as_str()), record.chosen_node()].into_iter().flatten();
        let online = nodes.filter(|node| survey.is_online(node));
        let vm = self.listing_storages_meanwhile(online, || self.cached_vm(&guest.node, guest.vmid))?;
        let vm = vm.ok_or_else(missing)?;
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
}
