//! Looks once more for a VM's addresses, just before its first boot.
//!
//! Two runs can both pass preflight with one address. But each writes the address into its VM's config before it looks
//! here, so at least one of them sees the other.

use std::collections::HashMap;
use std::sync::Arc;

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::claims;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Phase, Record};

use crate::{Cluster, Guest};

pub(crate) struct Neighbour {
    /// With only its name and its mark.
    vm: Arc<Vm>,
    claims: Vec<String>,
    /// Its addresses are written, and no run is about to change them.
    is_settled: bool,
}

/// The VMs that have each address.
pub type Claimed = HashMap<String, Vec<Arc<Vm>>>;

impl Neighbour {
    fn of(mut vm: Vm) -> Self {
        let mark = vm.mark().ok().flatten();
        // Until it is seeded, a clone has its template's addresses, which it may never use.
        let is_unseeded = mark.as_ref().is_some_and(|mark| mark.phase == Phase::New && mark.seed.is_none());
        let claims = claims::in_use(&vm).iter().filter(|_| !is_unseeded).map(ToString::to_string).collect();
        let is_settled = !is_unseeded && mark.is_some_and(|mark| !mark.is_rolling());
        // A map that is made anew takes less room than one that has been thinned out.
        let settings = std::mem::take(&mut vm.config).current.into_iter();
        vm.config.current = settings.filter(|(key, _)| key == "name" || key == "description").collect();
        Self { vm: vm.into(), claims, is_settled }
    }
}

impl Cluster {
    /// Whether what preflight found free still is. `age` must be later than the writing of the record's own addresses.
    pub fn require_claims_free(&self, record: &Record, age: Age) -> Result<()> {
        if record.status.claims.is_empty() {
            return Ok(());
        }
        let claimed = self.claimed(age)?;
        for claim in &record.status.claims {
            if let Some(rival) = claimed.get(claim).into_iter().flatten().find(|vm| vm.mark_for(record).is_none()) {
                return Err(claims::taken(claim, rival).into());
            }
        }
        Ok(())
    }

    pub fn claimed(&self, age: Age) -> Result<Arc<Claimed>> {
        // It waits out the survey's spacing itself, so that it also serves those who come meanwhile.
        let spacing = |_: &Claimed| self.survey(Age::Any).map(|survey| survey.spacing()).unwrap_or_default();
        self.claimed.get_spaced((), age, spacing, || self.read_claims())
    }

    /// Saves reading again a VM that has just been read for its own start.
    pub fn count_as_a_neighbour(&self, vm: &Vm) {
        let neighbour = Neighbour::of(vm.clone());
        if neighbour.is_settled {
            drop(self.neighbours.get(vm.vmid, Age::fresh(), || Ok(Some(neighbour))));
        }
    }

    /// Preflight has read every VM. Only another run of ours can be racing with this one.
    fn read_claims(&self) -> Result<Claimed> {
        let now = Age::fresh();
        let survey = self.survey(now)?;
        let is_rival = |guest: &&Guest| guest.has_a_stack_tag() && !guest.is_template && survey.is_online(&guest.node);
        let mut claimed = Claimed::new();
        for neighbour in parallel_map(survey.vms().filter(is_rival), 8, |guest| self.neighbour(guest, now)) {
            if let Some(Neighbour { vm, claims, .. }) = &*neighbour? {
                claims.iter().for_each(|claim| claimed.entry(claim.clone()).or_default().push(vm.clone()));
            }
        }
        Ok(claimed)
    }

    /// One that is settled is read once for the whole run.
    fn neighbour(&self, guest: &Guest, now: Age) -> Result<Arc<Option<Neighbour>>> {
        let read = || Ok(self.read(&guest.node, guest.vmid)?.map(Neighbour::of));
        match self.neighbours.get(guest.vmid, Age::Any, read) {
            Ok(known) if Option::as_ref(&known).is_some_and(|neighbour| neighbour.is_settled) => Ok(known),
            _ => self.neighbours.get(guest.vmid, now, read),
        }
    }
}
