//! Runs the lifecycle for one host and stores the outcome.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use kube::runtime::controller::Action;
use kube::{Api, ResourceExt};
use muster_assisted_api::resources::Agent;
use muster_lifecycle::enrolment::Liveness;
use muster_lifecycle::{
    self as lifecycle, Context, Event, Host, Notice, PoolEvent, Rejection, Request, audit,
};

use super::registry::key_hash;
use super::surroundings::Snapshot;
use super::{AgentName, Frozen, Hosts, Slot};
use crate::platform::controller::RETRY;
use crate::platform::k8s::{self, lock};

/// How often an update is tried against a newer Agent before the caller is told to come back.
const ATTEMPTS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UpdateError {
    #[error("the Agent is gone, or another key holds it")]
    Gone,
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("{0}")]
    Busy(&'static str),
    #[error("the store failed: {}", k8s::cause(.0))]
    Store(#[from] kube::Error),
}

/// Who must hold the record for an event to apply.
pub(crate) enum Holder {
    Anyone,
    /// The key with this hash, or no key at all.
    Key(Option<String>),
    /// The key with this hash, which must still be silent to the newcomer with that one.
    Silent {
        key: String,
        newcomer: String,
    },
}

impl Hosts {
    /// Applies `event` and returns once the outcome is stored.
    pub(crate) async fn apply(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        holder: Holder,
        event: Event,
    ) -> Result<(), UpdateError> {
        let turn = slot.turn.lock().await;
        self.catch_up(slot).await?;
        let mut attempts = 1..=ATTEMPTS;
        loop {
            let outcome = self.apply_once(slot, &holder, event.clone()).await;
            if !self.should_repeat(slot, &outcome, &mut attempts).await? {
                drop(turn);
                return outcome.inspect(|()| self.schedule(slot));
            }
        }
    }

    /// Whether `event` fits the host's state now. Nothing is stored.
    pub(crate) async fn accepts(&self, slot: &Slot, event: Event) -> bool {
        let agent = slot.agent();
        let snapshot = self.snapshot(slot, &agent, agent.binding()).await;
        snapshot.is_ok_and(|snapshot| {
            lifecycle::step(Host::of(&agent), &Request::of(&agent), &snapshot.context, event)
                .is_ok()
        })
    }

    async fn apply_once(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        holder: &Holder,
        event: Event,
    ) -> Result<(), UpdateError> {
        let agent = slot.agent();
        let is_held = match holder {
            Holder::Anyone => true,
            Holder::Key(key) => key.as_deref() == key_hash(&agent),
            Holder::Silent { key, newcomer } => {
                Some(key.as_str()) == key_hash(&agent)
                    && self.liveness(slot, newcomer) == Liveness::Silent
            }
        };
        if !is_held {
            return Err(UpdateError::Gone);
        }
        let proposed = if let Event::Pool(PoolEvent::Bind(binding)) = &event {
            Some(&**binding)
        } else {
            None
        };
        let mut context = self.snapshot(slot, &agent, proposed.or(agent.binding())).await?.context;
        let is_enrolment = matches!(event, Event::Enrolled { .. });
        context.connected |= is_enrolment;
        let (host, notices) =
            lifecycle::step(Host::of(&agent), &Request::of(&agent), &context, event)?;
        let claim = is_enrolment.then(|| agent.presence().probes);
        self.store(slot, &agent, host, &context, claim, notices).await?;
        if is_enrolment {
            lock(&slot.presence).hear(Instant::now());
        }
        Ok(())
    }

    /// Brings the Agent in line with its spec and surroundings, and starts its install if that is due.
    pub(super) async fn reconcile(self: Arc<Self>, name: Arc<AgentName>) -> kube::Result<Action> {
        let Some(slot) = self.get(&k8s::address(&*name)) else { return Ok(Action::await_change()) };
        let _turn = slot.turn.lock().await;
        let agent = slot.agent();
        k8s::drop_upstreams_finalizers(&self.api(&agent), &agent).await?;
        let mut attempts = 1..=ATTEMPTS;
        let outcome = loop {
            let outcome = self.reconcile_once(&slot).await;
            match self.should_repeat(&slot, &outcome, &mut attempts).await {
                Ok(true) => {}
                other => break other.and(outcome),
            }
        };
        outcome.or_else(|error| match error {
            UpdateError::Gone => Ok(Action::await_change()),
            // The store may have closed, and the next start reconciles every host.
            _ if self.is_stopping() => Ok(Action::await_change()),
            UpdateError::Store(error) => Err(error),
            other => {
                tracing::warn!(
                    "cannot update the Agent {}/{}: {other}",
                    slot.address.0,
                    slot.address.1
                );
                Ok(Action::requeue(RETRY))
            }
        })
    }

    async fn reconcile_once(self: &Arc<Self>, slot: &Arc<Slot>) -> Result<Action, UpdateError> {
        let mut next = Action::await_change();
        lock(&self.waiting).remove(&slot.address);
        if slot.is_closed() || !self.speaks_for(slot) {
            return Ok(next);
        }
        let (agent, claim) = (slot.agent(), *lock(&slot.claim));
        let request = Request::of(&agent);
        let Snapshot { mut context, infra_env, profiles } =
            self.snapshot(slot, &agent, agent.binding()).await?;
        let event = self.readopt(&agent, &context).await?;
        let (mut host, mut notices) = lifecycle::step(Host::of(&agent), &request, &context, event)?;

        let mut starting = None;
        let ready = lifecycle::assess(&host, &request, &context).ready;
        if let Some(profile) = ready.and_then(|install| profiles.get(&install.profile)) {
            let turn = self.starting.lock().await;
            if self.room() < self.weight(&agent) {
                context.delay = Some(format!(
                    "{} hosts are installing, which is the limit; its turn will come",
                    self.active_installs()
                ));
                lock(&self.waiting).insert(slot.address.clone());
            } else {
                match Frozen::freeze(&self.platform.client, &agent, profile, infra_env.as_deref())
                    .await
                {
                    Ok((install_id, callback_hash)) => {
                        starting = Some((turn, install_id.clone()));
                        let (started, more) = lifecycle::step(
                            host,
                            &request,
                            &context,
                            Event::Start { install_id, callback_hash },
                        )?;
                        host = started;
                        notices.extend(more);
                    }
                    Err(error) => {
                        context.delay =
                            Some(format!("cannot prepare the first-boot data: {error:#}"));
                        next = Action::requeue(RETRY);
                    }
                }
            }
        }
        let stored = self.store(slot, &agent, host, &context, claim, notices).await;
        // Any other failure leaves it open whether the install was recorded.
        if let Some((_, install_id)) = starting.filter(|_| is_stale(&stored)) {
            Frozen::discard(&self.platform.client, &slot.address.0, &install_id);
        }
        stored?;
        lock(&slot.claim).take_if(|newest| Some(*newest) == claim);
        self.label(&slot.agent(), infra_env.as_deref()).await.map(|()| next)
    }

    /// After a write that lost a race, fetches the newer Agent and says whether to try again.
    async fn should_repeat<T>(
        self: &Arc<Self>,
        slot: &Slot,
        outcome: &Result<T, UpdateError>,
        attempts: &mut (impl Iterator + Send),
    ) -> Result<bool, UpdateError> {
        if !is_stale(outcome) || attempts.next().is_none() {
            return Ok(false);
        }
        self.read_again(slot).await.map(|()| true)
    }

    async fn store(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        agent: &Agent,
        host: Host,
        context: &Context,
        claim: Option<i64>,
        notices: Vec<Notice>,
    ) -> Result<(), UpdateError> {
        let mut status = lifecycle::status(agent, host, &Request::of(agent), context);
        if let Some(probes) = claim {
            status.presence.replica.clone_from(&self.platform.replicas.me);
            status.presence.answered = status.presence.answered.max(probes);
        }
        let was_running = agent.record().and_then(|record| record.running_install());
        let ended = was_running.filter(|_| status.record.running_install().is_none());
        if agent.status.as_ref() != Some(&status) || !notices.is_empty() {
            self.platform.audit(audit::of_disks(agent, &status.record, Timestamp::now())).await?;
            slot.queue(&mut status.notices, notices.iter().map(k8s::stamp));
            self.remember_written(Agent {
                metadata: k8s::write_status(&self.platform.client, agent, &status).await?,
                spec: agent.spec.clone(),
                // A copy has no spare capacity, and thousands are kept.
                status: Some(status.clone()),
            });
        }
        if let Some(ended) = ended {
            Frozen::discard(
                &self.platform.client,
                &agent.namespace().unwrap_or_default(),
                &ended.id,
            );
            self.admit_waiting();
        }
        notices.iter().for_each(|notice| k8s::log(agent, notice));
        self.announce(slot);
        Ok(())
    }

    pub(crate) fn api(&self, agent: &Agent) -> Api<Agent> {
        k8s::namespaced_api(&self.platform.client, agent)
    }
}

fn is_stale<T>(outcome: &Result<T, UpdateError>) -> bool {
    matches!(outcome, Err(UpdateError::Store(error)) if k8s::is_stale(error))
}
