//! `rejoin`: what comes after a VM is up again.

use pvepipe_record::k3s::Membership;

use super::{Run, apply, targets};
use crate::decide::leave::Occasion;

pub fn rejoin(run: &mut Run, occasion: Occasion) {
    let is_marked = run.records.iter().chain(run.peers).any(|record| record.status.k3s_mark.is_some());
    if run.dry_run || !is_marked {
        return;
    }
    let mut survey = run.survey(|record| record.k3s.is_some());
    if occasion == Occasion::Replace
        && let Err(failure) = apply::join(run, &mut survey, false)
    {
        run.fail_all(&run.all(), &failure);
    }
    for index in targets(&survey) {
        // One that had not joined before its restart is left to `apply`.
        let is_blank = survey.cluster.membership(&survey.cluster.nodes[index]) == Membership::Blank;
        if !run.has_failed(index)
            && !is_blank
            && let Err(failure) = survey.pass_gate(index).and_then(|()| survey.end_turn(index))
        {
            run.fail(index, &failure);
        }
    }
    run.report(&survey);
}
