//! The rounds of one BareMetalHost: look, pair, decide, and do at most one thing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::runtime::controller::Action as Requeue;
use kube::{Api, ResourceExt};
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::resources::{Agent, BareMetalHost, BareMetalHostStatus};
use muster_lifecycle::Notice;
use muster_lifecycle::bare_metal::report::{self, ErrorType};
use muster_lifecycle::bare_metal::{
    self, Action, BmcFacts, NotPaired, PowerPlan, Situation, Way, upgrade,
};
use muster_lifecycle::operator::switch_deadline;

use super::bmc::{Bmc, BmcError, Look};
use super::login::{self, Login};
use crate::controllers::hosts::Hosts;
use crate::platform::k8s;
use crate::platform::site::links::Link;

/// How often the BMC is asked for the machine's power.
const POLL: Duration = Duration::from_secs(60);

/// How often it is asked for its drives and its event log, which takes many requests.
const SURVEY: Duration = Duration::from_secs(600);

/// The least time between two actions on one BMC.
const PAUSE: Duration = Duration::from_millis(500);

type Failure = (ErrorType, anyhow::Error);

pub(super) struct BareMetalHostReconciler {
    pub(super) hosts: Arc<Hosts>,
    pub(super) links: Arc<[Link]>,
    pub(super) last_wake: Option<Instant>,
    pub(super) api: Api<BareMetalHost>,
    /// The newest version known, which may be our own write.
    pub(super) object: Arc<BareMetalHost>,
    /// It is ahead of the stored one until a write succeeds, so a lost race forgets nothing that the BMC has done.
    pub(super) status: BareMetalHostStatus,
    /// When the BMC was last asked, and what it said.
    last_look: Option<(Instant, BmcFacts)>,
    last_survey: Option<Instant>,
    /// An edit of the object ends the wait.
    resume_at: Instant,
    login: Option<Login>,
    /// Whether the BMC took the credentials before this process made its first client.
    was_registered: bool,
    /// See [`upgrade::may_have_ignored_reboot`].
    has_old_reboot: bool,
}

impl BareMetalHostReconciler {
    pub(super) fn new(
        hosts: &Arc<Hosts>,
        links: &Arc<[Link]>,
        object: &Arc<BareMetalHost>,
    ) -> Self {
        Self {
            hosts: Arc::clone(hosts),
            links: Arc::clone(links),
            last_wake: None,
            api: k8s::namespaced_api(&hosts.platform.client, &**object),
            object: Arc::clone(object),
            status: object.status.clone().unwrap_or_default(),
            last_look: None,
            last_survey: None,
            resume_at: Instant::now(),
            login: None,
            was_registered: report::is_registered(object),
            has_old_reboot: upgrade::may_have_ignored_reboot(object),
        }
    }

    pub(super) async fn round(&mut self, stored: Arc<BareMetalHost>) -> kube::Result<Requeue> {
        self.adopt(stored);
        if self.object.is_paused() || self.object.metadata.deletion_timestamp.is_some() {
            k8s::drop_upstreams_finalizers(&self.api, &self.object).await?;
            self.log_out().await;
            return Ok(Requeue::await_change());
        }
        self.expire_switch().await?;
        if Instant::now() >= self.resume_at {
            let outcome = self.attempt().await;
            self.conclude(outcome);
        }
        self.store().await?;
        let due = self.last_look.as_ref().map_or(self.resume_at, |(time, _)| *time + POLL);
        let deadline = switch_deadline(&self.object).map(|it| it.duration_since(k8s::now()));
        let deadline = deadline.map_or(Duration::MAX, |it| it.try_into().unwrap_or_default());
        Ok(Requeue::requeue(due.saturating_duration_since(Instant::now()).min(deadline).max(PAUSE)))
    }

    pub(super) fn adopt(&mut self, stored: Arc<BareMetalHost>) {
        if k8s::version(&*stored) <= k8s::version(&*self.object) {
            return;
        }
        let asked = |host: &BareMetalHost| {
            (host.metadata.generation, host.labels().clone(), host.annotations().clone())
        };
        if asked(&stored) != asked(&self.object) {
            (self.last_look, self.resume_at) = (None, Instant::now());
        }
        // Whichever replica serves the discovery image writes these.
        self.status.network_boot = stored.status.as_ref().and_then(|it| it.network_boot.clone());
        self.status.history.iso_fetched =
            stored.status.as_ref().is_some_and(|it| it.history.iso_fetched);
        self.object = stored;
    }

    /// `None` for a host that is neither managed nor expected.
    async fn attempt(&mut self) -> Result<Option<PowerPlan>, Failure> {
        if self.object.is_expected() || !self.object.is_managed() {
            self.log_out().await;
            self.last_look = Some((Instant::now(), BmcFacts::default()));
            return if self.object.is_expected() {
                self.decide().await.map(Some)
            } else {
                Ok(None)
            };
        }
        if self.has_old_reboot && upgrade::may_have_ignored_reboot(&self.object) {
            self.remove_annotation(REBOOT).await.map_err(|it| (ErrorType::Power, it.into()))?;
            self.notify(Notice::warning("RebootDropped", upgrade::REBOOT_DROPPED));
        }
        self.has_old_reboot = false;
        if self.last_look.as_ref().is_some_and(|(time, _)| time.elapsed() < POLL) {
            let plan = self.decide().await?;
            // Nothing is done on the strength of an old look at the power.
            if plan.action.is_none() {
                return Ok(Some(plan));
            }
        }
        let mut login = self.log_in().await.map_err(|error| (ErrorType::Registration, error))?;
        let outcome = self.attempt_with(&mut login).await;
        let is_refused = outcome
            .as_ref()
            .is_err_and(|(_, it)| matches!(it.downcast_ref(), Some(BmcError::Credentials)));
        self.status.history.refused_login = is_refused.then(|| login.settings.version.clone());
        self.login = Some(login).filter(|_| !is_refused);
        outcome.map(Some)
    }

    async fn log_in(&mut self) -> anyhow::Result<Login> {
        if self.status.provisioning.state.is_empty() {
            report::register(&self.object, &mut self.status, k8s::now());
            self.store().await?;
        }
        let settings =
            login::settings(&self.hosts.platform.client, &self.object, !self.links.is_empty())
                .await?;
        if self.status.history.refused_login.as_ref() == Some(&settings.version) {
            return Err(BmcError::Credentials.into());
        }
        if let Some(kept) = self.login.take_if(|login| login.settings == settings) {
            return Ok(kept);
        }
        let has_worked = std::mem::take(&mut self.was_registered)
            || self.login.as_ref().is_some_and(|login| login.vouches_for(&settings));
        self.log_out().await;
        Login::new(settings, has_worked)
    }

    async fn log_out(&mut self) {
        if let Some(login) = self.login.take() {
            login.bmc.log_out().await;
        }
    }

    async fn attempt_with(
        &mut self,
        Login { bmc, has_worked, .. }: &mut Login,
    ) -> Result<PowerPlan, Failure> {
        let Look { facts, is_on, health } =
            bmc.look().await.map_err(|it| (ErrorType::Registration, it.into()))?;
        *has_worked = true;
        if self.status.provisioning.state == "registering" {
            self.notify(Notice::normal("BMCAccessValidated", "The BMC takes the credentials"));
        }
        (self.status.powered_on, self.last_look) = (is_on, Some((Instant::now(), facts)));
        let known = self.status.health.get_or_insert_default();
        // A change is the moment to learn its cause.
        if std::mem::replace(&mut known.status, health) != known.status {
            self.last_survey = None;
        }
        // A BMC can take longer to answer than a switch may wait.
        self.expire_switch().await.map_err(|error| (ErrorType::Power, error.into()))?;
        let plan = self.decide().await?;
        if plan.action.is_none() && plan.state == "provisioned" {
            self.survey(&mut **bmc).await;
        }
        if let Some(action) = plan.action.clone() {
            let kind = ErrorType::of(&action);
            report::show(&self.object, &mut self.status, Some(&plan), k8s::now());
            self.status.history.iso_fetched &=
                !matches!(action, Action::BootIso | Action::RestartIntoIso);
            // It fails if the object was edited or deleted while the BMC was being asked.
            self.write().await.map_err(|error| (kind, error.into()))?;
            self.act(action, &mut **bmc).await.map_err(|error| (kind, error))?;
            (self.last_look, self.resume_at) = (None, Instant::now() + PAUSE);
        }
        let settled = self.settle_switch(plan.action.as_ref()).await;
        settled.map_err(|error| (ErrorType::Power, error.into()))?;
        Ok(plan)
    }

    /// A BMC that cannot tell of its drives or its log can still switch its machine, so a failure is only logged.
    async fn survey(&mut self, bmc: &mut dyn Bmc) {
        if self.last_survey.is_some_and(|time| time.elapsed() < SURVEY) {
            return;
        }
        self.last_survey = Some(Instant::now());
        let health = self.status.health.get_or_insert_default();
        let drives = bmc.failed_drives().await.map(|drives| health.failed_drives = drives);
        let log =
            bmc.event_log().await.map(|entries| bare_metal::health::read_log(health, &entries));
        if let Err(error) = drives.and(log) {
            tracing::warn!(
                "cannot read the drives or the event log of {}: {error}",
                self.object.name_any()
            );
        }
    }

    async fn decide(&mut self) -> Result<PowerPlan, Failure> {
        let found = self.last_look.as_ref().map_or(Ok(None), |(_, facts)| self.find_agent(facts));
        let paired = found.as_ref().ok().and_then(Option::as_deref);
        if let Some(agent) = paired {
            self.hand_over(agent).await.map_err(|error| (ErrorType::Provisioning, error))?;
        }
        let name = paired.map(ResourceExt::name_any);
        if let Some(name) = name.as_ref().filter(|name| self.status.agent.as_ref() != Some(name)) {
            self.notify(Notice::normal("AgentPaired", format!("The machine is the Agent {name}")));
        }
        self.status.agent = name;
        self.status.hardware = paired.and_then(Agent::hardware).map(bare_metal::hardware_details);
        let (agent, passed_over) = match &found {
            Ok(_) => (Ok(paired), None),
            Err(NotPaired::Doubt(why)) => (Err(why.as_str()), None),
            Err(NotPaired::Unproven(why)) => (Ok(None), Some(why.as_str())),
        };
        if self.object.is_expected() {
            if bare_metal::wants_waking(&self.object, agent) {
                self.wake().await.map_err(|error| (ErrorType::Power, error))?;
            }
            return Ok(bare_metal::expect(&self.object, agent, !self.links.is_empty()));
        }
        Ok(bare_metal::plan(&Situation {
            host: &self.object,
            history: &self.status.history,
            is_on: self.status.powered_on,
            agent,
            passed_over,
            way: self.way(),
            has_iso: self.iso_urls().is_some(),
            now: k8s::now(),
        }))
    }

    /// Records how an attempt ended, and when the next may start.
    fn conclude(&mut self, outcome: Result<Option<PowerPlan>, Failure>) {
        let before = self.status.error_message.clone();
        match outcome {
            Ok(plan) => report::succeed(&self.object, &mut self.status, plan.as_ref(), k8s::now()),
            // The edit that is on its way starts the next round.
            Err((_, error)) if error.downcast_ref().is_some_and(k8s::is_stale) => {
                self.last_look = None
            }
            Err((kind, error)) => {
                let asked_bmc =
                    error.is::<BmcError>() && self.status.history.refused_login.is_none();
                let pause = report::fail(
                    &self.object,
                    &mut self.status,
                    kind,
                    &format!("{error:#}"),
                    asked_bmc,
                    k8s::now(),
                );
                let pause = match error.downcast_ref() {
                    Some(BmcError::NotNow { pause: asked, .. }) => pause.max(*asked),
                    _ => pause,
                };
                (self.last_look, self.resume_at) = (None, Instant::now() + pause);
            }
        }
        report::warning(&self.status)
            .filter(|it| it.message != before)
            .into_iter()
            .for_each(|it| self.notify(it));
    }

    pub(super) fn way(&self) -> Way {
        let has_netboot = !self.links.is_empty();
        match login::boots_by_network(&self.object, has_netboot) {
            false => Way::VirtualMedia,
            true if has_netboot => Way::Network,
            true => Way::OthersNetwork,
        }
    }

    pub(super) fn iso_urls(&self) -> Option<Vec<String>> {
        Some(self.hosts.infra_envs.bmc_iso(&self.object)?.urls)
    }

    pub(super) fn notify(&self, notice: Notice) {
        k8s::publish(&self.hosts.platform.client, &*self.object, notice);
    }

    pub(super) async fn store(&mut self) -> kube::Result<()> {
        if self.object.status.as_ref() == Some(&self.status) { Ok(()) } else { self.write().await }
    }

    /// Stores the status even if it is unchanged, which proves that the object is as it was read.
    async fn write(&mut self) -> kube::Result<()> {
        self.object = Arc::new(
            k8s::patch_status(&self.hosts.platform.client, &*self.object, &self.status).await?,
        );
        Ok(())
    }
}
