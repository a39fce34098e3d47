//! Puts a VM in a pool, and takes it out of any other.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::privileges::Privilege;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Method, Params, Result};
use pvepipe_record::Record;

use super::executor::Operation;
use super::until::send_until;

pub struct JoinPool<'a> {
    pub vm: &'a Vm,
    pub from: Option<&'a str>,
    pub pool: &'a str,
}

impl Operation for JoinPool<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        let on_pool = |pool: &str| Need::At(format!("/pool/{pool}"), Privilege::Named("Pool.Allocate"));
        self.from.into_iter().chain([self.pool]).map(on_pool).chain([Need::on_vm(self.vm, "VM.Allocate")]).collect()
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, _: &mut Record) -> Result<()> {
        let vmid = self.vm.vmid;
        let params = [("poolid", self.pool.to_owned()), ("vms", vmid.to_string()), ("allow-move", "1".into())];
        let params = Params::from(params.map(|(key, value)| (key.into(), value)));
        let has_joined = || {
            let listing = cluster.listing(Age::fresh())?;
            Ok(listing.guests.get(&vmid).is_some_and(|guest| guest.pool.as_deref() == Some(self.pool)))
        };
        send_until(cluster, || cluster.api.run(Method::PUT, "/pools", &params).map(drop), has_joined)
    }
}
