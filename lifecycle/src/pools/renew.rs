//! Taking one host through a renewal: drain or fence it, recall it, remove its Node, and bind it again.
//!
//! The Node is removed only when the host is in the discovery image, so a recall that fails leaves all as it was.

use jiff::SignedDuration;
use kube::ResourceExt;
use muster_assisted_api::record::{NodeState, Renewal, RenewalCause, RenewalStep};
use muster_assisted_api::resources::{NodePool, RolloutTarget};
use muster_assisted_api::rest::Stage;

use super::observed::Membership;
use super::policy::Policy;
use super::roster::{Member, Roster};
use super::{Action, PoolsPlan, drain, fit, shrink};
use crate::host::recall;
use crate::{PoolEvent, Rejection};

/// How long Kubernetes gets to delete a fenced Node's pods and detach their volumes. It looks every 20 seconds.
const TAINT_HOLD: SignedDuration = SignedDuration::from_secs(30);

/// How long a BMC gets to switch a machine off, over several tries.
const FENCE_PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// One pool, as far as its running hosts are concerned.
pub(super) struct Keeper<'a, 'b> {
    pub(super) roster: &'b Roster<'a>,
    pub(super) pool: &'a NodePool,
    pub(super) policy: Policy,
    /// What it would install, if that is known.
    pub(super) target: Option<RolloutTarget>,
}

/// What is being done to a host, or why that has failed.
pub(super) type Progress = Result<String, String>;

impl<'a, 'b> Keeper<'a, 'b> {
    pub(super) fn members(&self) -> impl Iterator<Item = &'b Member<'a>> + use<'a, 'b> {
        self.roster.members_of(self.pool)
    }

    /// Whether its Node has been down for the whole of `unhealthyTimeout`.
    pub(super) fn has_stayed_down(&self, member: &Member<'_>) -> bool {
        member.record.node.as_ref().is_some_and(|node| {
            matches!(node.state, NodeState::NotReady | NodeState::Missing)
                && self.roster.situation.now.duration_since(node.since)
                    >= self.policy.unhealthy_timeout
        })
    }

    /// Why `member` could not be reimaged, as far as that is known while its old system runs.
    pub(super) fn check_reimage(&self, member: &Member<'_>) -> Result<(), Rejection> {
        recall::check_way_back(member.agent)?;
        self.check_binding(member)
    }

    fn check_binding(&self, member: &Member<'_>) -> Result<(), Rejection> {
        let situation = self.roster.situation;
        if self.pool.spec.role != member.binding.role {
            return Err("its pool has another role now; delete its Machine".into());
        }
        (situation.try_binding)(
            member.agent,
            &fit::binding(situation, self.pool, &member.binding.machine),
        )
    }

    pub(super) fn advance(
        &self,
        member: &Member<'_>,
        from: &Renewal,
        step: RenewalStep,
        plan: &mut PoolsPlan,
    ) {
        plan.tell(
            member,
            PoolEvent::Renew(member.binding.machine.clone(), Renewal { step, ..from.clone() }),
        );
    }

    pub(super) fn end(&self, member: &Member<'_>, failure: Option<String>, plan: &mut PoolsPlan) {
        plan.tell(member, PoolEvent::EndRenewal(member.binding.machine.clone(), failure));
    }

    /// Whether a server may go down now. It takes the round's one turn.
    pub(super) fn takes_turn(&self, member: &Member<'a>, plan: &mut PoolsPlan) -> bool {
        let is_busy = |other: &Member<'_>| {
            other.binding.leaving.is_some() || other.binding.renewal.is_some() || other.is_joining()
        };
        // Losing one that is down costs nothing, and may be what the others wait for.
        let must_wait = || member.is_ready() && self.roster.other_servers(member).any(is_busy);
        !member.is_server() || !(must_wait() || std::mem::replace(&mut plan.changes_servers, true))
    }

    /// Takes the next step of `renewal`. The cluster's API answers.
    pub(super) fn go_on(
        &self,
        member: &Member<'a>,
        renewal: &Renewal,
        plan: &mut PoolsPlan,
    ) -> Progress {
        let age = self.roster.situation.now.duration_since(renewal.since);
        let waiting = |message: &str, overdue: &str| match age < self.policy.startup_timeout {
            true => Ok(message.to_owned()),
            false => Err(format!("{overdue} within {:#}", self.policy.startup_timeout)),
        };
        match renewal.step {
            RenewalStep::Draining => self.drain(member, renewal, plan),
            RenewalStep::Fencing => self.fence(member, renewal, plan),
            RenewalStep::Restarting if member.is_ready() => {
                self.end(member, None, plan);
                Ok("Its Node is Ready again".into())
            }
            RenewalStep::Restarting => {
                waiting("Its host is being restarted", "its Node was not Ready after a restart")
            }
            RenewalStep::Recalling if member.agent.is_live() => {
                let message = self.bind_again(member, plan)?;
                match message {
                    None => Ok("Its Node is being removed".into()),
                    Some(why) => waiting(
                        &format!("It is in the discovery image, and waits: {why}"),
                        &format!("{why}; its disk is as it was, as that did not pass"),
                    ),
                }
            }
            RenewalStep::Recalling => {
                recall::failure(member.record).map_or(Ok(()), Err)?;
                if self.target.is_some() {
                    self.check_binding(member).map_err(|why| why.0)?;
                }
                waiting(
                    "Its host is on its way to the discovery image",
                    "it did not boot the discovery image",
                )
            }
            RenewalStep::Installing => match member.record.bound_install() {
                Some(install) if install.stage == Stage::Failed => {
                    Err(format!("its install failed: {}", install.info))
                }
                _ if member.is_ready() => Ok("Its Node has joined again".into()),
                install => {
                    let cause = match install.filter(|it| it.is_written()) {
                        Some(it) if let Some(why) = &it.join_failure => {
                            format!("its join failed ({why}), and did not succeed")
                        }
                        Some(it) if it.has_booted => "its Node was not Ready".into(),
                        Some(_) => "its new system did not call back".into(),
                        None => "its disk was not written".into(),
                    };
                    waiting("Its host is being reimaged", &cause)
                }
            },
        }
    }

    fn drain(&self, member: &Member<'a>, renewal: &Renewal, plan: &mut PoolsPlan) -> Progress {
        match member
            .node
            .and_then(|node| drain::drain(self.roster, node, self.policy.drain_timeout, plan))
        {
            Some(draining) if draining.is_overdue => {
                let cause = draining.message.replacen(
                    "Its Node is being drained of",
                    "its Node still has",
                    1,
                );
                return Err(format!(
                    "{cause}, after {:#}; look at their disruption budgets",
                    self.policy.drain_timeout
                ));
            }
            Some(draining) => return Ok(draining.message),
            None => {}
        }
        let staying = self
            .members()
            .filter(|it| it.record.has_joined() && it.binding.leaving.is_none())
            .count();
        let departures = plan.departures.entry(self.pool.name_any()).or_default();
        if staying > self.replicas() + *departures {
            *departures += 1;
            shrink::begin(self.roster, self.pool, member, true, plan);
            return Ok("Its Node is drained, and a spare has taken its place".into());
        }
        self.check_reimage(member).map_err(|why| why.0)?;
        if member.node.is_some_and(|node| node.is_ready && !self.roster.can_lose(node))
            || !self.takes_turn(member, plan)
        {
            return Ok("Its Node is drained, and it waits for the other servers".into());
        }
        self.advance(member, renewal, RenewalStep::Recalling, plan);
        Ok("Its Node is drained".into())
    }

    fn fence(&self, member: &Member<'_>, renewal: &Renewal, plan: &mut PoolsPlan) -> Progress {
        let now = self.roster.situation.now;
        if renewal.fenced_at.is_none() {
            return match now.duration_since(renewal.since) < FENCE_PATIENCE {
                true => Ok("Its BMC is switching it off".into()),
                false => Err("its BMC has not confirmed that it is off".into()),
            };
        }
        match member.node.map(|node| (node, node.out_of_service_at)) {
            Some((node, None)) => plan.actions.push(Action::MarkOutOfService(node.name.clone())),
            Some((_, Some(since))) if now.duration_since(since) < TAINT_HOLD => {}
            _ => match renewal.cause {
                RenewalCause::Restart => {
                    self.advance(member, renewal, RenewalStep::Restarting, plan)
                }
                RenewalCause::Replace => plan
                    .actions
                    .extend(member.machine.map(|it| Action::DeleteMachine(it.name_any()))),
                RenewalCause::Reimage | RenewalCause::Rollout => {
                    self.advance(member, renewal, RenewalStep::Recalling, plan)
                }
            },
        }
        Ok("Its host is off, and its pods are being moved".into())
    }

    /// For a host that has come to the discovery image. It gives what that waits for, or nothing if it goes on.
    fn bind_again(
        &self,
        member: &Member<'a>,
        plan: &mut PoolsPlan,
    ) -> Result<Option<String>, String> {
        let (situation, wait) = (self.roster.situation, |why: &str| Ok(Some(why.into())));
        let is_asked_for =
            member.binding.renewal.as_ref().is_some_and(|it| it.cause != RenewalCause::Rollout)
                || self.pool.rollout().map(|it| &it.target) == self.target.as_ref();
        if self.target.is_none() || (situation.check_join)(self.pool).is_err() {
            return wait("its profile or its release is not ready");
        }
        if !is_asked_for {
            return Err(
                "its pool has been changed since; restart it to get its old system back".into()
            );
        }
        // A disk or a switch may yet show itself.
        if let Err(why) = self.check_binding(member) {
            return wait(&why.0);
        }
        let has_turn = !member.is_server() || !std::mem::replace(&mut plan.changes_servers, true);
        match member.node {
            Some(node) if node.is_terminating => {
                return wait("its Node is deleted, and a finalizer holds it");
            }
            Some(node)
                if node.membership != Membership::Removing && !self.roster.can_spare(node) =>
            {
                return wait("its Node cannot be spared");
            }
            Some(node) => {
                drain::remove(self.roster, node, has_turn, plan);
                if node.membership != Membership::None {
                    return wait("it is still a member of etcd");
                }
            }
            None if !has_turn
                || (member.is_server()
                    && self.roster.other_servers(member).any(Member::is_joining)) =>
            {
                return wait("another server is joining");
            }
            None => plan.tell(
                member,
                PoolEvent::Bind(fit::binding(situation, self.pool, &member.binding.machine).into()),
            ),
        }
        Ok(None)
    }
}
