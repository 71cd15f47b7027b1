//! A pool's rollout: when one begins and ends, and which hosts it takes next.
//!
//! Only a rollout that is stored as running takes a host, and a failure is stored before its host is let go.

use kube::ResourceExt;
use muster_assisted_api::record::{NodeState, Renewal, RenewalCause, RenewalStep};
use muster_assisted_api::resources::{
    NodePool, NodePoolStatus, RolloutState, RolloutStatus, RolloutTarget,
};
use muster_assisted_api::rest::Stage;
use muster_assisted_api::text;

use super::policy::Pace;
use super::renew::Keeper;
use super::roster::Member;
use super::{PoolsPlan, fit};
use crate::clusters::release::Version;
use crate::{Binding, Record};

/// The status of a pool that comes from a backup. Its rollout may have been called off since.
pub fn restore(pool: &NodePool) -> Option<NodePoolStatus> {
    let asked = pool
        .spec
        .rollout
        .as_ref()
        .map(|it| &it.id)
        .filter(|id| pool.rollout().is_none_or(|it| it.request != **id));
    (pool.is_rolling_out() || asked.is_some()).then_some(())?;
    let mut status = pool.status.clone().unwrap_or_default();
    let rollout = status.rollout.get_or_insert_default();
    (rollout.state, rollout.surge) = (RolloutState::Stopped, 0);
    rollout.message = "the service's data was restored from a copy".into();
    asked.into_iter().for_each(|id| rollout.request.clone_from(id));
    Some(status)
}

pub(super) fn is_outdated(record: &Record, target: &RolloutTarget) -> bool {
    let is_other = |it: &Binding| {
        it.profile != target.profile || (it.version.is_some() && it.version != target.version)
    };
    record.binding.as_ref().is_some_and(is_other)
        || record.bound_install().is_some_and(|it| it.image_checksum != target.image_checksum)
}

/// Whether a new rollout of `target` is for this host. One that an earlier rollout has left broken counts too.
pub fn is_due(record: &Record, target: &RolloutTarget, takes_all: bool) -> bool {
    let is_wanted = if record.has_joined() { takes_all } else { record.is_rebound() };
    (record.may_have_joined() || record.is_rebound())
        && record.binding.as_ref().is_some_and(|binding| binding.leaving.is_none())
        && (is_wanted || is_outdated(record, target))
}

fn end(status: &mut RolloutStatus, state: RolloutState, message: &str) {
    if status.is_active() {
        (status.state, status.message, status.surge) = (state, text::plain(message), 0);
    }
}

fn is_rolled(member: &Member<'_>) -> bool {
    member.binding.renewal.as_ref().is_some_and(|it| it.cause == RenewalCause::Rollout)
}

impl<'a, 'b> Keeper<'a, 'b> {
    /// Decides the pool's rollout for this round, and gives its status.
    pub(super) fn roll_out(&self, plan: &mut PoolsPlan) -> Option<RolloutStatus> {
        if let Some(begun) = self.begin() {
            return Some(begun);
        }
        let mut status = self.pool.rollout()?.clone();
        let asked = self.pool.spec.rollout.as_ref();
        let pace = match status.is_by_policy {
            true => self.policy.standing_pace,
            false => asked
                .filter(|it| it.id == status.request)
                .map(|it| Pace::new(it.max_unavailable, it.use_spares)),
        };
        if pace.is_none() {
            end(&mut status, RolloutState::Cancelled, "it was called off");
        } else if self.target.as_ref().is_some_and(|target| *target != status.target) {
            end(
                &mut status,
                RolloutState::Stopped,
                "the pool's profile, its image or the cluster's release has changed",
            );
        }
        if self.roster.situation.control_plane.is_err() {
            if status.is_active() {
                status.message = "it waits for the cluster's API to answer".into();
                plan.surges.insert(self.pool.name_any(), status.surge as usize);
            }
            return Some(status);
        }
        let is_paused =
            self.policy.paused_until.is_some_and(|until| self.roster.situation.now < until);
        self.go_on_with_hosts(&mut status, is_paused, plan);
        if let Some(why) =
            self.members().find_map(|member| self.late_failure(member, status.number))
        {
            end(&mut status, RolloutState::Stopped, &why);
        }
        match pace.filter(|_| status.is_active()) {
            Some(_) if is_paused => {
                (status.state, status.message) =
                    (RolloutState::Paused, "spec.pausedUntil holds it".into());
                // The spares that it has taken stay, and it takes no more.
                let staying = self.members().filter(|it| it.binding.leaving.is_none()).count();
                status.surge = status.surge.min(staying.saturating_sub(self.replicas()) as u32);
            }
            Some(pace) => {
                status.state = RolloutState::Running;
                let takes_all = !status.is_by_policy && asked.is_some_and(|it| it.all);
                self.take_hosts(&mut status, pace, takes_all, plan);
            }
            None => {}
        }
        plan.surges.insert(self.pool.name_any(), status.surge as usize);
        Some(status)
    }

    fn replicas(&self) -> usize {
        self.pool.spec.replicas.unsigned_abs() as usize
    }

    /// A new rollout, if the operator or the policy asks for one.
    fn begin(&self) -> Option<RolloutStatus> {
        let (target, last) = (self.target.as_ref()?, self.pool.rollout());
        let asked = self
            .pool
            .spec
            .rollout
            .as_ref()
            .filter(|it| last.map_or("", |last| &last.request) != it.id);
        let may_repeat = |last: &RolloutStatus| {
            last.target != *target
                || last.state == RolloutState::Completed
                || (last.state == RolloutState::Cancelled && last.is_by_policy)
        };
        let is_due = |it: &Member<'_>| {
            it.is_left_alone() && it.is_outdated(target) && is_due(it.record, target, false)
        };
        let is_by_policy = asked.is_none();
        if is_by_policy
            && !(self.policy.standing_pace.is_some()
                && last.is_none_or(may_repeat)
                && self.members().any(is_due))
        {
            return None;
        }
        let mut others = self
            .members()
            .map(|member| &member.binding.profile)
            .filter(|name| **name != target.profile);
        let mut status = RolloutStatus {
            number: last.map_or(0, |last| last.number).saturating_add(1),
            message: "it has begun".into(),
            request: asked
                .map(|it| &it.id)
                .or(last.map(|last| &last.request))
                .cloned()
                .unwrap_or_default(),
            is_by_policy,
            target: target.clone(),
            previous_profile: others.next().cloned(),
            start_time: self.roster.situation.now,
            ..RolloutStatus::default()
        };
        if asked
            .and_then(|it| it.image_checksum.as_ref())
            .is_some_and(|it| *it != target.image_checksum)
        {
            end(
                &mut status,
                RolloutState::Stopped,
                "the profile's image is not that of spec.rollout.imageChecksum",
            );
        }
        Some(status)
    }

    /// A host that is past its drain is seen through, whatever has become of the rollout.
    fn go_on_with_hosts(&self, status: &mut RolloutStatus, is_paused: bool, plan: &mut PoolsPlan) {
        let was_active = self.pool.is_rolling_out();
        for member in self.members().filter(|it| is_rolled(it) && it.binding.leaving.is_none()) {
            let Some(renewal) = &member.binding.renewal else { continue };
            let is_its = renewal.rollout == Some(status.number);
            let is_let_go = match renewal.step {
                RenewalStep::Draining => is_paused || !is_its || !status.is_active(),
                // A later rollout need not wait for it to fail.
                RenewalStep::Installing => {
                    !is_its
                        && member.record.running_install().is_none()
                        && member.is_outdated(&status.target)
                        && !member.is_ready()
                }
                _ => false,
            };
            if is_let_go {
                self.end(member, None, plan);
                continue;
            }
            match self.go_on(member, renewal, plan) {
                Ok(step) => drop(plan.steps.insert(member.binding.machine.clone(), step)),
                Err(why) if was_active => {
                    end(status, RolloutState::Stopped, &format!("{}: {why}", member.node_name))
                }
                Err(why) => self.end(member, Some(why), plan),
            }
        }
    }

    /// Why a host that the rollout `number` has installed counts as its failure, although it is not being renewed.
    fn late_failure(&self, member: &Member<'_>, number: u32) -> Option<String> {
        let now = self.roster.situation.now;
        let install = member
            .record
            .bound_install()
            .filter(|_| member.binding.rollout == Some(number) && member.is_left_alone())?;
        let is_down = member.record.node.as_ref().is_some_and(|node| {
            matches!(node.state, NodeState::NotReady | NodeState::Missing)
                && now.duration_since(node.since) >= self.policy.unhealthy_timeout
        });
        let why = match install.stage {
            _ if member.is_ready() => return None,
            Stage::Failed => format!("its install failed: {}", install.info),
            Stage::Done if is_down => "its Node has joined, and is not Ready any more".into(),
            Stage::Done => return None,
            _ if now.duration_since(install.stage_start_time) < self.policy.startup_timeout => {
                return None;
            }
            _ => format!("it has not joined within {:#}", self.policy.startup_timeout),
        };
        Some(format!("{}: {why}", member.node_name))
    }

    /// What keeps the whole pool from rolling now.
    fn hindrance(&self, target: &RolloutTarget) -> Option<String> {
        let situation = self.roster.situation;
        if self.target.is_none() {
            return Some("it waits for its profile or its release to be ready".into());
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

    fn take_hosts(
        &self,
        status: &mut RolloutStatus,
        pace: Pace,
        takes_all: bool,
        plan: &mut PoolsPlan,
    ) {
        let (number, topology_key) = (status.number, fit::topology_key(self.pool));
        let domain = |member: &Member<'a>| member.agent.labels().get(topology_key);
        let (mut due, resting): (Vec<_>, Vec<_>) = self
            .members()
            .filter(|it| {
                !is_rolled(it)
                    && it.binding.rollout != Some(number)
                    && is_due(it.record, &status.target, takes_all)
            })
            .partition(|it| it.record.maintenance.is_none());
        // Those that a rollout has broken go first, and the others that are down go last.
        due.sort_by_key(|it| (it.record.has_joined(), !it.is_ready(), domain(it), &it.node_name));
        let busy: Vec<_> =
            self.members().filter(|it| is_rolled(it) || it.binding.leaving.is_some()).collect();
        let draining = busy.iter().filter(|it| it.record.is_at(RenewalStep::Draining)).count();
        let staying = || self.members().filter(|it| it.binding.leaving.is_none());
        let is_new = |it: &&Member<'_>| it.binding.rollout == Some(number) && it.is_left_alone();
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
        let surge = within_reach.min(pace.max_unavailable).min(due.len() + draining);
        status.surge = surge as u32;

        let in_service = self.members().filter(|it| it.is_in_service()).count();
        let mut budget = (pace.max_unavailable + in_service).saturating_sub(self.replicas());
        let mut room = pace.max_unavailable.saturating_sub(busy.len());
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
            if let Some(why) = self.objection(member).filter(|_| surge == 0) {
                refused.push(format!("{}: {why}", member.node_name));
                continue;
            }
            let is_safe = surge > 0
                || member.node.is_none_or(|node| !node.is_ready || self.roster.can_lose(node));
            if room > 0 && (budget > 0 || is_free) && is_safe && self.takes_turn(member, plan) {
                let renewal = Renewal { rollout: Some(number), ..Renewal::default() };
                self.advance(member, &renewal, RenewalStep::Draining, plan);
                (room, budget, place) =
                    (room - 1, budget - usize::from(!is_free), Some(domain(member)));
                taken.push(*member);
            }
        }

        let names = |all: &[&Member<'_>]| {
            Vec::from_iter(all.iter().take(5).map(|it| it.node_name.as_str())).join(", ")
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
                let count = refused.len();
                return end(
                    status,
                    RolloutState::Stopped,
                    &format!("{count} cannot be reimaged; {}", refused[0]),
                );
            }
            (None, None) if surge > 0 => "it waits for spares to join".into(),
            (None, None) if out.is_empty() => {
                "it waits for the pool to have all its hosts, and the cluster all its servers"
                    .into()
            }
            (None, None) => format!(
                "it waits, as no more hosts may be out of service than these: {}",
                names(&out)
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
