//! A node's turn in a roll. It is kept on the Node itself, so that a rerun and any other roll both see it.

use pvepipe_filter::say;
use pvepipe_record::{Code, Failure};

use crate::decide::health::Gate;
use crate::decide::leave::{self, Occasion};
use crate::kubernetes::{CORDONED, TURN};
use crate::survey::Survey;

const MEND_THE_VOLUME: &str =
    "let Longhorn rebuild it; where it cannot, lower its number of replicas, or delete the volume; then run again";

impl Survey {
    fn registered_name(&self, index: usize) -> String {
        self.cluster.registered_name(&self.cluster.nodes[index]).into()
    }

    /// A node that is alive may hold the last good replica of a volume.
    pub fn require_whole_volumes(&self, index: usize) -> Result<(), Failure> {
        let node = &self.cluster.nodes[index];
        let degraded =
            if self.cluster.turn_of(node).is_some() { Vec::new() } else { self.speaker()?.degraded_volumes()? };
        if degraded.is_empty() {
            return Ok(());
        }
        let message = format!("{} stays up, as Longhorn lacks a replica of {}", node.name, degraded.join(", "));
        Err(Failure::new(Code::Unhealthy, message).hint(MEND_THE_VOLUME))
    }

    /// Notes the turn before it looks at the other servers again, so of two rolls at least one sees the other.
    pub fn take_turn(&mut self, index: usize, occasion: Occasion, drains: bool) -> Result<(), Failure> {
        let (name, node) = (self.registered_name(index), &self.cluster.nodes[index]);
        let was_cordoned = self.cluster.kube_node(node).is_some_and(|kube_node| kube_node.spec.unschedulable);
        let was_in_turn = self.cluster.turn_of(node).is_some();
        // The only node has nowhere to send its pods.
        let drains = drains && self.cluster.api.as_ref().is_some_and(|api| api.nodes.len() > 1);
        let (turn, cordoned) = (format!("{TURN}={occasion}"), format!("{CORDONED}=true"));
        let mut annotate = vec!["annotate", "node", &name, "--overwrite", &turn];
        annotate.extend((drains && !was_cordoned).then_some(cordoned.as_str()));
        self.speaker()?.kubectl(&annotate)?;

        let mut outcome = self.check_again(index, occasion);
        if drains && outcome.is_ok() {
            say::info(&self.cluster.nodes[index].name, "draining");
            let drained = self.speaker().and_then(|server| server.drain(&name, self.limits.timeout));
            // A drain can take long.
            outcome = drained.and_then(|()| self.check_again(index, occasion));
        }
        if outcome.is_err() {
            self.uncordon(index)?;
            if !was_in_turn {
                self.end_turn(index)?;
            }
        }
        outcome
    }

    fn check_again(&mut self, index: usize, occasion: Occasion) -> Result<(), Failure> {
        self.refresh_with_servers(&[]);
        leave::check(&self.cluster, &self.cluster.nodes[index], occasion, false).map(drop)
    }

    fn uncordon(&self, index: usize) -> Result<(), Failure> {
        let kube_node = self.cluster.kube_node(&self.cluster.nodes[index]);
        let Some(name) = kube_node.filter(|it| it.annotation(CORDONED).is_some()).map(|it| it.name()) else {
            return Ok(());
        };
        self.speaker()?.kubectl(&["uncordon", name])?;
        self.speaker()?.kubectl(&["annotate", "node", name, &format!("{CORDONED}-")]).map(drop)
    }

    /// Longhorn rebuilds nothing on a cordoned node, so its volumes are waited for last.
    pub fn pass_gate(&mut self, index: usize) -> Result<(), Failure> {
        say::info(&self.cluster.nodes[index].name, "waiting until it is healthy");
        if let Some((_, failure)) = self.await_health(&[index], Gate::Ready).pop() {
            return Err(failure);
        }
        self.uncordon(index)?;
        let lacking = |survey: &Self, _| match survey.speaker().and_then(|server| server.degraded_volumes()) {
            Ok(degraded) => {
                (!degraded.is_empty()).then(|| format!("Longhorn lacks a replica of {}", degraded.join(", ")))
            }
            Err(failure) => Some(failure.message),
        };
        let Some((_, problem)) = lacking(self, index).and_then(|_| self.wait(&[index], lacking).pop()) else {
            return Ok(());
        };
        Err(Failure::new(Code::Unhealthy, problem).hint(MEND_THE_VOLUME))
    }

    pub fn end_turn(&self, index: usize) -> Result<(), Failure> {
        if self.cluster.turn_of(&self.cluster.nodes[index]).is_none() {
            return Ok(());
        }
        self.speaker()?.kubectl(&["annotate", "node", &self.registered_name(index), &format!("{TURN}-")]).map(drop)
    }
}
