//! A pool's rollout: when one begins, pauses and ends.
//!
//! Only a rollout that is stored as running takes a host, and a failure is stored before its host is let go.

use std::collections::BTreeMap;

use kube::ResourceExt;
use muster_assisted_api::record::{RenewalCause, RenewalStep};
use muster_assisted_api::resources::{
    NodePool, NodePoolStatus, RolloutState, RolloutStatus, RolloutTarget,
};
use muster_assisted_api::rest::Stage;
use muster_assisted_api::text;

use super::PoolsPlan;
use super::policy::Pace;
use super::renew::Keeper;
use super::roster::Member;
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
    record.binding.as_deref().is_some_and(is_other)
        || record
            .bound_install()
            .is_some_and(|it| !target.checksums().contains(&&*it.image_checksum))
}

/// Whether a new rollout of `target` is for this host. One that an earlier rollout has left broken counts too.
pub fn is_due(record: &Record, target: &RolloutTarget, takes_all: bool) -> bool {
    let is_wanted = if record.has_joined() { takes_all } else { record.is_rebound() };
    (record.may_have_joined() || record.is_rebound())
        && record.binding.as_ref().is_some_and(|binding| binding.leaving.is_none())
        && (is_wanted || is_outdated(record, target))
}

pub(super) fn end(status: &mut RolloutStatus, state: RolloutState, message: &str) {
    if status.is_active() {
        (status.state, status.message, status.surge) = (state, text::plain(message), 0);
    }
}

pub(super) fn is_rolled(member: &Member<'_>) -> bool {
    member.binding.renewal.as_ref().is_some_and(|it| it.cause == RenewalCause::Rollout)
}

impl Keeper<'_, '_> {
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

    pub(super) fn replicas(&self) -> usize {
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
        let mut counts = BTreeMap::<_, usize>::new();
        for member in self.members().filter(|it| it.binding.profile != target.profile) {
            *counts.entry(&member.binding.profile).or_default() += 1;
        }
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
            previous_profile: counts
                .into_iter()
                .max_by_key(|(_, count)| *count)
                .map(|(name, _)| name.clone()),
            start_time: self.roster.situation.now,
            ..RolloutStatus::default()
        };
        if asked
            .and_then(|it| it.image_checksum.as_ref())
            .is_some_and(|it| *it != target.checksums().join(" "))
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
                RenewalStep::Draining => {
                    is_paused || !is_its || !status.is_active() || self.target.is_none()
                }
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
        let why = match install.stage {
            _ if member.is_ready() => return None,
            Stage::Failed => format!("its install failed: {}", install.info),
            Stage::Done if self.has_stayed_down(member) => {
                "its Node has joined, and is not Ready any more".into()
            }
            Stage::Done => return None,
            _ if now.duration_since(install.stage_start_time) < self.policy.startup_timeout => {
                return None;
            }
            _ => format!("it has not joined within {:#}", self.policy.startup_timeout),
        };
        Some(format!("{}: {why}", member.node_name))
    }
}
