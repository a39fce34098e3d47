//! Which VMs a roll takes, and in what order.

use pvepipe_decide::model::RollStep;

const NAMED: &str = "as -target asked";
pub const RESUMED: &str = "to finish what was begun";

pub struct Candidate {
    pub name: String,
    pub is_primary: bool,
    /// Its mark's step in a roll of this kind.
    pub step: Option<RollStep>,
    /// Why it needs rolling, if it does.
    pub reason: Option<String>,
}

/// Gives each chosen candidate's index, with the reason. With targets, no other VM is ever taken.
///
/// A VM that a roll has begun on comes first. Named VMs keep a flag in their marks until all of them are through, so
/// that the same command run again takes only those that are left.
pub fn choose(candidates: &[Candidate], targets: &[String]) -> Vec<(usize, String)> {
    let is_in_scope = |candidate: &Candidate| targets.is_empty() || targets.contains(&candidate.name);
    let has_begun = |candidate: &Candidate| candidate.step.is_some_and(|step| step > RollStep::Queued);
    let is_resumed = candidates.iter().any(|candidate| is_in_scope(candidate) && has_begun(candidate));
    let reason = |candidate: &Candidate| match candidate.step {
        _ if !is_in_scope(candidate) => None,
        Some(RollStep::Passed) => None,
        Some(step) if is_resumed => Some(if step == RollStep::Queued { NAMED } else { RESUMED }.into()),
        _ if targets.is_empty() => candidate.reason.clone(),
        _ => (!is_resumed).then(|| NAMED.into()),
    };
    let mut chosen: Vec<_> =
        candidates.iter().enumerate().filter_map(|(index, candidate)| Some((index, reason(candidate)?))).collect();
    chosen.sort_by_key(|&(index, _)| {
        (!has_begun(&candidates[index]), candidates[index].is_primary, &candidates[index].name)
    });
    chosen
}

#[cfg(test)]
mod tests {
    use super::RollStep::{Down, Passed, Queued};
    use super::*;

    /// The first of the three is the primary.
    fn order(states: [(Option<RollStep>, bool); 3], targets: &[&str]) -> Vec<usize> {
        let candidate = |(index, (step, is_outdated)): (usize, (_, bool))| Candidate {
            name: format!("n{index}"),
            is_primary: index == 0,
            step,
            reason: is_outdated.then(String::new),
        };
        let candidates: Vec<_> = states.into_iter().enumerate().map(candidate).collect();
        let targets: Vec<_> = targets.iter().map(|name| name.to_string()).collect();
        choose(&candidates, &targets).into_iter().map(|(index, _)| index).collect()
    }

    #[test]
    fn outdated_vms_go_with_the_primary_last() {
        assert_eq!(order([(None, true); 3], &[]), [1, 2, 0]);
        assert_eq!(order([(None, true), (None, false), (None, true)], &[]), [2, 0]);
    }

    #[test]
    fn a_vm_that_is_down_is_finished_first_but_not_in_place_of_the_target() {
        assert_eq!(order([(Some(Down), false), (None, true), (None, true)], &[]), [0, 1, 2]);
        assert_eq!(order([(None, false), (None, false), (Some(Down), false)], &["n1"]), [1]);
        assert_eq!(order([(None, false), (None, false), (Some(Queued), false)], &[]), [0; 0]);
    }

    #[test]
    fn named_vms_are_taken_once_wherever_the_last_run_died() {
        let both = ["n1", "n2"];
        assert_eq!(order([(None, true), (None, false), (None, false)], &both), [1, 2]);
        assert_eq!(order([(None, false), (Some(Queued), false), (None, false)], &both), [1, 2]);
        assert_eq!(order([(None, false), (Some(Passed), false), (Some(Queued), false)], &both), [2]);
        assert_eq!(order([(None, false), (None, false), (Some(Passed), false)], &both), [0; 0]);
    }
}
