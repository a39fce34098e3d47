//! Writes HA resources and rules. Each has a fixed id, so one that is sent twice is made once.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::ha::{self, Rule};
use pvepipe_decide::plan::needs::Need;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Complaint, Error, Method, Params, Result, Retry};
use pvepipe_record::Record;

use super::executor::Operation;
use super::until::send_until;

const RESOURCES: &str = "/cluster/ha/resources";
const RULES: &str = "/cluster/ha/rules";

pub enum WriteResource<'a> {
    Add(&'a Vm),
    /// Gives it the record's comment.
    Describe(&'a Vm),
    Remove(&'a Vm),
}

impl Operation for WriteResource<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        match self {
            Self::Add(vm) => ha::needs_of_enrolment(vm),
            Self::Describe(_) | Self::Remove(_) => ha::privileges(),
        }
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let (Self::Add(vm) | Self::Describe(vm) | Self::Remove(vm)) = self;
        let (sid, comment) = (format!("vm:{}", vm.vmid), ha::comment(record));
        // HA would otherwise start a VM that its owner has stopped.
        let state = if vm.is_running() { "started" } else { "stopped" };
        let (method, path, params) = match self {
            Self::Add(_) => {
                (Method::POST, RESOURCES.into(), vec![("sid", sid.as_str()), ("state", state), ("comment", &comment)])
            }
            Self::Describe(_) => (Method::PUT, format!("{RESOURCES}/{sid}"), vec![("comment", comment.as_str())]),
            Self::Remove(_) => (Method::DELETE, format!("{RESOURCES}/{sid}"), Vec::new()),
        };
        let wanted = (method != Method::DELETE).then_some(&comment);
        let is_done = || {
            let all = cluster.ha_resources(Age::fresh())?;
            Ok(all.iter().find(|resource| resource.vmid == vm.vmid).map(|resource| &resource.comment) == wanted)
        };
        send_until(cluster, || call(cluster, method.clone(), &path, &params), is_done)
    }
}

/// A rule without members is removed.
pub struct WriteRule<'a> {
    pub rule: &'a Rule,
    pub exists: bool,
}

impl Operation for WriteRule<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        ha::privileges()
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, _: &mut Record) -> Result<()> {
        let Rule { id, members, .. } = self.rule;
        let resources = members.iter().map(|vmid| format!("vm:{vmid}")).collect::<Vec<_>>().join(",");
        let mut params = vec![("type", "resource-affinity"), ("affinity", "negative"), ("resources", &resources)];
        let (method, path) = if members.is_empty() {
            params.clear();
            (Method::DELETE, format!("{RULES}/{id}"))
        } else if self.exists {
            (Method::PUT, format!("{RULES}/{id}"))
        } else {
            params.push(("rule", id));
            (Method::POST, RULES.into())
        };
        let is_done = || {
            let has = cluster.ha_rules()?.into_iter().flatten().find(|rule| rule.id == *id);
            Ok(has.map(|rule| rule.members).unwrap_or_default() == *members)
        };
        // No rule is sent that has too many VMs, so the manager has yet to wake up to the cluster's first resource.
        let wait_for_manager =
            |error: Error| if error.is(Complaint::TooFewHaNodes) { error.retry(Retry::NotSent) } else { error };
        send_until(cluster, || call(cluster, method.clone(), &path, &params).map_err(wait_for_manager), is_done)
    }
}

fn call(cluster: &Cluster, method: Method, path: &str, params: &[(&str, &str)]) -> Result<()> {
    let params: Params = params.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    cluster.api.run(method, path, &params).map(drop)
}
