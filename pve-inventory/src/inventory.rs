//! The JSON that Ansible reads from an inventory program.

use std::collections::BTreeMap;
use std::net::IpAddr;

use pvepipe_decide::model::{Mark, Vm, stack_tag};
use pvepipe_decide::plan::native;
use pvepipe_record::{Power, names};
use serde::Serialize;

#[derive(Serialize)]
pub struct Host {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ansible_host: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ansible_user: Option<String>,
    pvepipe_name: String,
    pvepipe_stack: String,
    pvepipe_node: String,
    pvepipe_vmid: u32,
    pvepipe_power: Option<Power>,
    pvepipe_tags: Vec<String>,
}

impl Host {
    /// Ansible reads a variable's value as a template, so only text that has passed a name's checks goes in.
    pub fn of(vm: &Vm, mark: &Mark) -> Self {
        let checked = |text: &str, rule: fn(&str) -> names::Verdict| rule(text).is_ok().then(|| text.to_owned());
        let addresses = native::addressed_cards(vm).flat_map(|(_, nic)| nic.static_addresses());
        let tags = vm.config.tags().filter(|tag| *tag != stack_tag(&mark.stack));
        Self {
            ansible_host: addresses.map(|net| net.addr()).next(),
            ansible_user: mark.user.as_deref().or(vm.config.get("ciuser")).and_then(|user| checked(user, names::user)),
            pvepipe_name: checked(&mark.name, names::dns_name).unwrap_or_else(|| format!("vm{}", vm.vmid)),
            pvepipe_stack: checked(&mark.stack, names::stack).unwrap_or_default(),
            pvepipe_node: vm.node.clone(),
            pvepipe_vmid: vm.vmid,
            pvepipe_power: vm.power,
            pvepipe_tags: tags.filter_map(|tag| checked(tag, names::tag)).collect(),
        }
    }

    /// Ansible warns of a group whose name is no variable's.
    fn groups(&self) -> impl Iterator<Item = String> {
        let tags = self.pvepipe_tags.iter().map(|tag| format!("tag_{tag}"));
        let all =
            [format!("stack_{}", self.pvepipe_stack), format!("node_{}", self.pvepipe_node)].into_iter().chain(tags);
        all.map(|group| group.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    }
}

#[derive(Default, Serialize)]
struct Group {
    hosts: Vec<String>,
}

#[derive(Default, Serialize)]
struct Meta {
    hostvars: BTreeMap<String, Host>,
}

#[derive(Default, Serialize)]
pub struct Inventory {
    #[serde(flatten)]
    groups: BTreeMap<String, Group>,
    #[serde(rename = "_meta")]
    meta: Meta,
}

impl Inventory {
    pub fn of(hosts: Vec<Host>) -> Self {
        let mut namesakes: BTreeMap<String, usize> = BTreeMap::new();
        hosts.iter().for_each(|host| *namesakes.entry(host.pvepipe_name.clone()).or_default() += 1);
        let mut inventory = Self::default();
        for host in hosts {
            let Host { pvepipe_name: name, pvepipe_stack: stack, .. } = &host;
            let name = if namesakes[name] > 1 { format!("{name}.{stack}") } else { name.clone() };
            inventory.meta.hostvars.insert(name, host);
        }
        for (name, host) in &inventory.meta.hostvars {
            host.groups().for_each(|group| inventory.groups.entry(group).or_default().hosts.push(name.clone()));
        }
        inventory
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.meta.hostvars.get(name)
    }
}
