//! Which hosts a running rollout takes next, within its budget.

use kube::ResourceExt;
use muster_assisted_api::record::{Install, Renewal, RenewalStep};
use muster_assisted_api::resources::{RolloutState, RolloutStatus, RolloutTarget};
use muster_assisted_api::rest::Stage;
use muster_assisted_api::text;

use super::policy::Pace;
use super::renew::Keeper;
use super::rollout::{end, is_due, is_rolled};
use super::roster::Member;
use super::{Action, PoolsPlan, fit};
use crate::clusters::release::Version;

/// How many hosts a message names.
const NAMED: usize = 5;

impl<'a> Keeper<'a, '_> {
    /// What keeps the whole pool from rolling now.
    fn hindrance(&self, target: &RolloutTarget) -> Option<String> {
        let situation = self.roster.situation;
        if self.target.is_none() {
            return Some(format!(
                "it waits, as the InstallProfile {} or the cluster's release is gone or is not ready",
                target.profile
            ));
        }
        if let Err(why) = (situation.check_join)(self.pool) {
            return Some(format!("it waits, because {why}"));
        }
        let version = |text: Option<&String>| text?.parse::<Version>().ok();
        let running = version(situation.cluster.status.as_ref().and_then(|it| it.version.as_ref()));
        let wanted = version(target.version.as_ref());
        let servers = || self.roster.members.iter().filter(|it| it.is_server());
        let oldest =
            servers().filter_map(|it| version(it.binding.version.as_ref())).chain(running).min();
        let is_ahead = oldest.is_some_and(|oldest| Some(oldest) < wanted);
        (!self.pool.is_master() && (is_ahead || servers().any(is_rolled)))
            .then(|| "it waits for the control plane, which goes first".into())
    }

    pub(super) fn take_hosts(
        &self,
        status: &mut RolloutStatus,
        pace: Pace,
        takes_all: bool,
        plan: &mut PoolsPlan,
    ) {
        let (number, topology_key) = (status.number, fit::topology_key(self.pool));
        let domain = |member: &Member<'a>| member.agent.labels().get(topology_key);
        // An operator's retry has given it the same image as this rollout would.
        let is_retried = |it: &Member<'_>| {
            let is_recent = |install: &Install| {
                install.stage != Stage::Failed && install.stage_start_time > status.start_time
            };
            it.record.is_rebound()
                && !it.record.has_joined()
                && !it.is_outdated(&status.target)
                && it.record.bound_install().is_some_and(is_recent)
        };
        let (mut due, resting): (Vec<_>, Vec<_>) = self
            .members()
            .filter(|it| {
                !is_rolled(it)
                    && it.binding.rollout != Some(number)
                    && !is_retried(it)
                    && is_due(it.record, &status.target, takes_all)
            })
            .partition(|it| it.record.maintenance.is_none());
        // Those that a rollout has broken go first, and the others that are down go last.
        due.sort_by_key(|it| (it.record.has_joined(), !it.is_ready(), domain(it), &it.node_name));
        let busy: Vec<_> =
            self.members().filter(|it| is_rolled(it) || it.binding.leaving.is_some()).collect();
        let draining = busy.iter().filter(|it| it.record.is_at(RenewalStep::Draining)).count();
        let staying = || self.members().filter(|it| it.binding.leaving.is_none());
        let is_new = |it: &&Member<'_>| {
            (it.binding.rollout == Some(number) || is_retried(it)) && it.is_left_alone()
        };
        let unproven = self.members().filter(is_new).find(|it| !it.is_in_service());

        let hindrance = self.hindrance(&status.target).filter(|_| !due.is_empty());
        let spares = if pace.uses_spares && hindrance.is_none() {
            fit::spares(self.roster, self.pool)
        } else {
            0
        };
        let within_reach = if pace.uses_spares {
            (staying().count() + spares).saturating_sub(self.replicas())
        } else {
            0
        };
        // Spares and reimaged hosts together are all that a bad image may cost.
        let extra = staying().count().saturating_sub(self.replicas());
        let allowed =
            pace.max_unavailable.saturating_sub(self.members().filter(|it| is_rolled(it)).count());
        let surge = within_reach.min(allowed.max(extra)).min(due.len() + draining);
        status.surge = surge as u32;

        // Their records say so only in the next round.
        let has_rejoined = |it: &&&Member<'_>| {
            it.record.is_at(RenewalStep::Installing)
                && it.record.maintenance.is_none()
                && it.node.is_some_and(|node| node.is_ready && !node.is_cordoned)
        };
        let rejoined = busy.iter().filter(has_rejoined).count();
        let in_service = self.members().filter(|it| it.is_in_service()).count() + rejoined;
        let mut budget = (pace.max_unavailable + in_service).saturating_sub(self.replicas());
        let joining = self.members().filter(is_new).filter(|it| !it.record.has_joined()).count();
        let mut room = pace.max_unavailable.saturating_sub(busy.len() - rejoined + joining);
        if surge > 0 {
            let joined = staying().filter(|it| it.record.has_joined()).count();
            room = room.min(joined.saturating_sub(self.replicas() + draining));
        }
        let mut place = busy.first().map(|it| domain(it));
        let (mut taken, mut refused) = (Vec::new(), Vec::new());
        let may_take = hindrance.is_none() && unproven.is_none_or(|it| !it.record.has_joined());
        for member in due.iter().filter(|it| {
            may_take && it.binding.renewal.is_none() && it.record.running_install().is_none()
        }) {
            let is_free = !member.is_ready();
            // The end of a rollout is known only once every host that is left has been judged.
            let is_idle = busy.is_empty() && taken.is_empty();
            if !is_idle
                && (room == 0
                    || (budget == 0 && !is_free)
                    || place.is_some_and(|it| it != domain(member)))
            {
                continue;
            }
            if surge == 0
                && let Some(why) = self.objection(member)
            {
                refused.push(format!("{}: {why}", member.node_name));
                continue;
            }
            let is_safe = surge > 0
                || member.node.is_none_or(|node| !node.is_ready || self.roster.can_lose(node));
            if room > 0 && (budget > 0 || is_free) && is_safe && self.takes_turn(member, plan) {
                let renewal = Renewal { rollout: Some(number), ..Renewal::default() };
                self.advance(member, &renewal, RenewalStep::Draining, plan);
                plan.actions.extend(member.node.map(|node| Action::Cordon(node.name.clone())));
                (room, budget, place) =
                    (room - 1, budget - usize::from(!is_free), Some(domain(member)));
                taken.push(*member);
            }
        }

        let names = |all: &[&Member<'_>]| {
            Vec::from_iter(all.iter().take(NAMED).map(|it| it.node_name.as_str())).join(", ")
        };
        let at_work = [busy, taken].concat();
        let out = Vec::from_iter(self.members().filter(|it| !it.is_in_service()));
        status.message = text::plain(&match (hindrance, unproven) {
            _ if !at_work.is_empty() => format!(
                "{} to go after {}",
                due.iter()
                    .filter(|it| !at_work.iter().any(|other| std::ptr::eq(*other, **it)))
                    .count(),
                names(&at_work)
            ),
            (_, Some(new)) => format!("it waits for the Node {} to be Ready", new.node_name),
            (Some(why), None) => why,
            (None, None) if due.is_empty() => {
                let left = if resting.is_empty() {
                    String::new()
                } else {
                    format!(", but for those in maintenance: {}", names(&resting))
                };
                return end(
                    status,
                    RolloutState::Completed,
                    &format!("every host is up to date{left}"),
                );
            }
            (None, None) if refused.len() == due.len() => {
                let (count, first) = (refused.len(), &refused[..refused.len().min(NAMED)]);
                return end(
                    status,
                    RolloutState::Stopped,
                    &format!("{count} cannot be reimaged; {}", first.join(" | ")),
                );
            }
            (None, None) if surge > 0 => "it waits for spares to join".into(),
            (None, None) if out.is_empty() => {
                "it waits for the pool to have all its hosts, and the cluster all its servers"
                    .into()
            }
            (None, None) => format!(
                "it waits, as no more hosts may be out of service than these: {}{}",
                names(&out),
                refused.first().map(|why| format!(". It cannot reimage {why}")).unwrap_or_default()
            ),
        });
    }

    /// Why `member` cannot be reimaged in place until an operator acts.
    fn objection(&self, member: &Member<'_>) -> Option<String> {
        let servers = self.roster.nodes().iter().filter(|node| node.is_server).count();
        if member.is_server() && member.is_ready() && servers < 3 {
            return Some("the cluster would be down without it; have three servers, or roll out with a spare".into());
        }
        self.check_reimage(member).err().map(|why| why.0)
    }
}
