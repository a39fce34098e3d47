//! Which VMs a roll takes, and in what order.

use pvepipe_decide::model::{RollKind, RollStep};
use pvepipe_record::{Code, Failure};

const NAMED: &str = "as -target asked";
const RESUMED: &str = "to finish what was begun";

pub struct Candidate {
    pub name: String,
    pub is_target: bool,
    pub is_primary: bool,
    /// Its mark's step in a roll of this kind.
    pub step: Option<RollStep>,
    /// That roll has got no further with it than the `before` hook.
    pub can_be_called_off: bool,
    /// Why it needs rolling, if it does.
    pub reason: Option<String>,
}

/// Gives each chosen candidate's index, with the reason. With targets, no other VM is ever taken.
///
/// A VM that a roll has begun on comes first. Named VMs keep a flag in their marks until all of them are through, so
/// that the same command run again takes only those that are left.
///
/// A roll that has stopped no VM yet is called off if nothing asks for it any more.
pub fn choose(candidates: &[Candidate], has_targets: bool) -> Vec<(usize, String)> {
    let is_in_scope = |candidate: &Candidate| !has_targets || candidate.is_target;
    let has_had_its_turn = |candidate: &Candidate| candidate.step.is_some_and(|step| step > RollStep::Queued);
    let is_under_way = candidates.iter().any(|candidate| has_had_its_turn(candidate) && !candidate.can_be_called_off);
    let is_called_off = |candidate: &Candidate| {
        candidate.can_be_called_off && !has_targets && candidate.reason.is_none() && !is_under_way
    };
    let has_begun = |candidate: &Candidate| has_had_its_turn(candidate) && !is_called_off(candidate);
    let is_resumed = candidates.iter().any(|candidate| is_in_scope(candidate) && has_begun(candidate));
    let reason = |candidate: &Candidate| match candidate.step {
        _ if !is_in_scope(candidate) || is_called_off(candidate) => None,
        Some(RollStep::Passed) => None,
        Some(step) if is_resumed => Some(if step == RollStep::Queued { NAMED } else { RESUMED }.into()),
        _ if !has_targets => candidate.reason.clone(),
        _ => (!is_resumed).then(|| NAMED.into()),
    };
    let mut chosen: Vec<_> =
        candidates.iter().enumerate().filter_map(|(index, candidate)| Some((index, reason(candidate)?))).collect();
    chosen.sort_by_key(|&(index, _)| {
        (!has_begun(&candidates[index]), candidates[index].is_primary, &candidates[index].name)
    });
    chosen
}

/// For a roll without a health check. The failure comes with the first one's index.
pub fn refuse_several(chosen: &[(usize, String)], kind: RollKind) -> Result<(), (usize, Failure)> {
    let [(first, _), _, ..] = chosen else { return Ok(()) };
    let message = format!("{} VMs need a {kind}, and more than one takes a health check", chosen.len());
    let hint = "give -health a command that checks the VM's service, or -target one VM";
    Err((*first, Failure::new(Code::Unhealthy, message).hint(hint)))
}

#[cfg(test)]
mod tests {
    use super::RollStep::{Down, Draining, Passed, Queued};
    use super::*;

    /// The first of the three is the primary.
    fn order(states: [(Option<RollStep>, bool); 3], targets: &[&str]) -> Vec<usize> {
        let candidate = |(index, (step, is_outdated)): (usize, (_, bool))| Candidate {
            name: format!("n{index}"),
            is_target: targets.contains(&format!("n{index}").as_str()),
            is_primary: index == 0,
            step,
            can_be_called_off: step == Some(Draining),
            reason: is_outdated.then(String::new),
        };
        let candidates: Vec<_> = states.into_iter().enumerate().map(candidate).collect();
        choose(&candidates, !targets.is_empty()).into_iter().map(|(index, _)| index).collect()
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
    fn a_roll_that_has_stopped_no_vm_goes_on_only_while_something_asks_for_it() {
        let draining = |is_outdated| [(None, false), (Some(Draining), is_outdated), (Some(Queued), false)];
        assert_eq!(order(draining(false), &[]), [0; 0]);
        assert_eq!(order(draining(true), &[]), [1, 2]);
        assert_eq!(order(draining(false), &["n1"]), [1]);
        assert_eq!(order([(Some(Passed), false), (Some(Draining), false), (None, false)], &[]), [1]);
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
