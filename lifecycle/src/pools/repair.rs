//! Repairing a host whose Node stays unhealthy: a restart, then a reimage, and then a spare in its place.

use muster_assisted_api::record::{Renewal, RenewalCause, RenewalStep};
use muster_assisted_api::text;

use super::renew::Keeper;
use super::roster::Member;
use super::{PoolsPlan, fit};
use crate::Rejection;

fn repair_of<'a>(member: &Member<'a>) -> Option<&'a Renewal> {
    member.binding.renewal.as_ref().filter(|it| it.cause != RenewalCause::Rollout)
}

impl<'a> Keeper<'a, '_> {
    /// Decides the pool's repairs for this round. It says why an unhealthy Node is not being repaired.
    pub(super) fn repair(&self, plan: &mut PoolsPlan) -> Option<String> {
        if self.roster.situation.control_plane.is_err() {
            return self
                .policy
                .repairs
                .then(|| "nothing is repaired while the cluster's API does not answer".into());
        }
        for member in self.members() {
            let Some(renewal) = repair_of(member) else { continue };
            // A host whose disk is still whole is left as it is once the grounds for its repair have gone.
            let is_open =
                renewal.step != RenewalStep::Installing && member.binding.leaving.is_none();
            let is_recalling = is_open && renewal.step == RenewalStep::Recalling;
            let progress = match is_recalling.then(|| self.brake()).flatten() {
                _ if member.binding.leaving.is_some() => Ok("Its host is being replaced".into()),
                _ if is_open && !self.policy.repairs => {
                    Err("spec.management.autoRepair was switched off".into())
                }
                Some(why) => Ok(format!("Its repair waits: {why}")),
                None => self.go_on(member, renewal, plan),
            };
            match progress {
                Ok(step) => drop(plan.steps.insert(member.binding.machine.clone(), step)),
                Err(why) => self.end(member, Some(why), plan),
            }
        }
        self.policy.repairs.then(|| self.begin_repair(plan))?.map(|why| text::plain(&why))
    }

    /// Why nothing is repaired: so many Nodes are down that the cause is likely none of theirs.
    fn brake(&self) -> Option<String> {
        let (roster, most) = (self.roster, self.policy.max_unhealthy);
        let own: std::collections::HashSet<_> =
            roster.members.iter().filter_map(|it| Some(&it.node?.name)).collect();
        let others = || roster.nodes().iter().filter(|node| !own.contains(&node.name));
        let now = roster.situation.now;
        let is_down = |it: &&Member<'_>| {
            let is_expected = it.record.has_joined()
                || it.record.is_rebound()
                || crate::is_overdue(it.record.phase(), now);
            !it.is_ready() && is_expected && (it.is_left_alone() || repair_of(it).is_some())
        };
        let down = roster.members.iter().filter(is_down).count()
            + others().filter(|node| !node.is_ready).count();
        let all = roster.members.len() + others().count();
        (down > most || down * 2 > all).then(|| {
            format!("{down} of the cluster's {all} Nodes are not Ready, which is more than {most} or than half; look for a common cause")
        })
    }

    fn is_unhealthy(&self, member: &Member<'_>) -> bool {
        let was_not_mended = !member.record.has_joined() && member.binding.last_repair.is_some();
        member.is_left_alone()
            && !member.is_ready()
            && (self.has_stayed_down(member) || was_not_mended)
    }

    /// A cluster has one repair at a time.
    fn begin_repair(&self, plan: &mut PoolsPlan) -> Option<String> {
        let mut unhealthy = self.members().filter(|it| self.is_unhealthy(it)).peekable();
        unhealthy.peek()?;
        if let Some(why) = self.brake() {
            return Some(format!("nothing is repaired: {why}"));
        }
        if plan.is_repairing || self.roster.members.iter().any(|it| repair_of(it).is_some()) {
            return None;
        }
        let mut said = None;
        for member in unhealthy {
            match self.next_repair(member) {
                Ok((cause, step)) => {
                    self.advance(member, &Renewal { cause, ..Renewal::default() }, step, plan);
                    plan.is_repairing = true;
                    return None;
                }
                Err(why) => {
                    said = said.or(Some(format!("{} is not repaired: {why}", member.node_name)))
                }
            }
        }
        said
    }

    /// Each step is taken once, until the Node has been Ready for an hour.
    fn next_repair(&self, member: &Member<'_>) -> Result<(RenewalCause, RenewalStep), Rejection> {
        if member.record.is_restored {
            return Err("its record comes from a backup, and may be out of date; delete its Machine to replace it".into());
        }
        let has_bmc = member.record.has_bmc;
        let first_step = |unfenced| if has_bmc { RenewalStep::Fencing } else { unfenced };
        let last = match member.binding.last_repair {
            None if has_bmc || member.record.live_resident().is_some() => {
                return Ok((RenewalCause::Restart, first_step(RenewalStep::Restarting)));
            }
            None => {
                return Err(
                    "it has no BMC that Muster can use, and no resident that answers".into()
                );
            }
            Some(RenewalCause::Replace) => return Err("every step has been tried".into()),
            Some(last) => last,
        };
        self.target.as_ref().ok_or("its profile or its release is not ready")?;
        (self.roster.situation.check_join)(self.pool)?;
        // The pool's present image would spread by repairs, although it has stopped a rollout.
        let has_failed_on_it = |it: &Member<'_>| {
            let is_of_rollout = it.record.is_rebound() && it.binding.last_repair.is_none();
            is_of_rollout
                && !it.record.has_joined()
                && it.is_left_alone()
                && self.target.as_ref().is_some_and(|target| !it.is_outdated(target))
        };
        if let Some(broken) = self.members().find(|it| has_failed_on_it(it)) {
            return Err(format!(
                "the pool's image has failed on {}; roll out another",
                broken.node_name
            )
            .into());
        }
        if member.node.is_some_and(|node| !self.roster.can_spare(node)) {
            return Err("etcd would lose its quorum".into());
        }
        if last == RenewalCause::Restart {
            self.check_reimage(member)?;
            return Ok((RenewalCause::Reimage, first_step(RenewalStep::Recalling)));
        }
        match fit::spares(self.roster, self.pool) {
            _ if !has_bmc => Err("a reimage has not helped, and no BMC can switch it off; delete its Machine to replace it".into()),
            0 => Err("a reimage has not helped, and no spare fits".into()),
            _ => Ok((RenewalCause::Replace, RenewalStep::Fencing)),
        }
    }
}
