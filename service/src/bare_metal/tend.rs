//! The task that looks after one BareMetalHost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use kube::api::{Patch, PatchParams};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use muster_assisted_api::bare_metal::{
    self, Action, BmcFacts, ERASE_ONCE, Plan, REBOOT, Situation,
};
use muster_assisted_api::lifecycle::{Event, Notice};
use muster_assisted_api::resources::{Agent, BareMetalHost, BareMetalHostStatus, Conditions};
use muster_assisted_api::text;
use muster_redfish::{BootMode, Error as BmcError, IfRunning, PowerState};
use serde_json::json;

use super::login::{self, Login};
use crate::cluster::{self, lock};
use crate::hosts::{Holder, Hosts};

/// How often the object and its Agent are looked at. That costs no I/O.
const TICK: Duration = Duration::from_millis(500);

/// How often the BMC is asked for the machine's power.
const POLL: Duration = Duration::from_secs(60);

/// The first and the longest pause after a failure. An edit of the object ends it.
const BACKOFF: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(300));

const REGISTRATION: &str = "registration error";
const PROVISIONING: &str = "provisioning error";
const POWER: &str = "power management error";

/// Metal3's type for an error, and the error.
type Failure = (&'static str, anyhow::Error);

/// What the BMC last said.
struct Sighting {
    time: Instant,
    facts: BmcFacts,
    rival: Option<String>,
}

struct Tender {
    hosts: Arc<Hosts>,
    api: Api<BareMetalHost>,
    /// The newest version known, which may be our own write.
    object: Arc<BareMetalHost>,
    status: BareMetalHostStatus,
    sighting: Option<Sighting>,
    resume_at: Instant,
}

pub(super) async fn run(hosts: Arc<Hosts>, object: Arc<BareMetalHost>) {
    let api = Api::namespaced(hosts.client.clone(), &object.namespace().unwrap_or_default());
    let status = object.status.clone().unwrap_or_default();
    let mut tender =
        Tender { hosts, api, object, status, sighting: None, resume_at: Instant::now() };
    let tag = tender.tag();
    lock(&tender.hosts.bare_metal.fetches).insert(tag.clone(), tender.status.history.iso_fetched);
    while tender.refresh() {
        if !tender.object.is_paused() && Instant::now() >= tender.resume_at {
            let outcome = tender.tend().await;
            tender.conclude(outcome).await;
        }
        tokio::time::sleep(TICK).await;
    }
    lock(&tender.hosts.bare_metal.fetches).remove(&tag);
}

impl Tender {
    /// Takes in edits. False once the object is gone.
    fn refresh(&mut self) -> bool {
        let stored = self.hosts.bare_metal.objects.get(&ObjectRef::from_obj(&*self.object));
        let Some(stored) = stored.filter(|stored| stored.metadata.uid == self.object.metadata.uid)
        else {
            return false;
        };
        if cluster::version(&*stored) > cluster::version(&*self.object) {
            self.adopt(stored);
        }
        self.object.metadata.deletion_timestamp.is_none()
    }

    fn adopt(&mut self, newer: Arc<BareMetalHost>) {
        let asked = |host: &BareMetalHost| {
            (host.metadata.generation, host.labels().clone(), host.annotations().clone())
        };
        if asked(&newer) != asked(&self.object) {
            (self.sighting, self.resume_at) = (None, Instant::now());
        }
        self.object = newer;
    }

    /// Stands in this host's ISO URL, so that a fetch shows which BMC made it.
    fn tag(&self) -> String {
        self.object.uid().unwrap_or_default().chars().take(8).collect()
    }

    fn iso_url(&self) -> Option<String> {
        let infra_env =
            self.hosts.infra_envs.get(&self.object.namespace()?, self.object.infra_env()?)?;
        let (folder, file) =
            infra_env.status.as_ref()?.iso_download_url.as_ref()?.rsplit_once('/')?;
        Some(format!("{folder}/{}/{file}", self.tag()))
    }

    fn notify(&self, notice: Notice) {
        cluster::publish(&self.hosts.client, &*self.object, notice);
    }

    /// One round: look, pair, decide, and do at most one thing.
    async fn tend(&mut self) -> Result<Option<Plan>, Failure> {
        if !self.object.is_managed() {
            self.sighting = None;
            return Ok(None);
        }
        let mut login = None;
        let outcome = self.tend_with(&mut login).await;
        if let Some(Login { bmc, version }) = login {
            let is_refused = outcome.as_ref().is_err_and(|(_, error)| {
                matches!(error.downcast_ref(), Some(BmcError::Credentials))
            });
            self.status.history.refused_login = is_refused.then_some(version);
            bmc.close().await;
        }
        outcome.map(Some)
    }

    async fn tend_with(&mut self, login: &mut Option<Login>) -> Result<Plan, Failure> {
        let mut plan =
            match self.sighting.as_ref().is_some_and(|sighting| sighting.time.elapsed() < POLL) {
                true => Some(self.decide().await?),
                false => None,
            };
        // Nothing is done on the strength of an old look at the power.
        if plan.as_ref().is_none_or(|plan| plan.action.is_some()) {
            self.look(login).await.map_err(|error| (REGISTRATION, error))?;
            plan = None;
        }
        let plan = match plan {
            Some(plan) => plan,
            None => self.decide().await?,
        };
        if let Some((action, login)) = plan.action.clone().zip(login.as_mut()) {
            let kind = if matches!(
                action,
                Action::PowerOn | Action::PowerOff { .. } | Action::EndReboot
            ) {
                POWER
            } else {
                PROVISIONING
            };
            self.show(Some(&plan));
            // It fails if the object was edited or deleted while the BMC was being asked.
            self.write().await.map_err(|error| (kind, error.into()))?;
            self.act(action, login).await.map_err(|error| (kind, error))?;
            self.sighting = None;
        }
        Ok(plan)
    }

    async fn look(&mut self, login: &mut Option<Login>) -> anyhow::Result<()> {
        if self.status.provisioning.state.is_empty() {
            self.status.provisioning.state = "registering".into();
            self.store().await?;
        }
        let prepared = login::prepare(&self.hosts.client, &self.object).await?;
        if self.status.history.refused_login.as_ref() == Some(&prepared.version) {
            return Err(BmcError::Credentials.into());
        }
        let identity = login.insert(prepared).bmc.identity().await?;
        if self.status.provisioning.state == "registering" {
            self.notify(Notice::normal("BMCAccessValidated", "The BMC takes the credentials"));
        }
        self.status.powered_on = identity.power != PowerState::Off;
        let facts = BmcFacts {
            uuid: identity.uuid,
            serials: identity.serial_number.into_iter().chain(identity.sku).collect(),
        };
        self.sighting = Some(Sighting {
            time: Instant::now(),
            facts,
            rival: self.hosts.bare_metal.rival(&self.object),
        });
        Ok(())
    }

    async fn decide(&mut self) -> Result<Plan, Failure> {
        self.status.history.iso_fetched =
            lock(&self.hosts.bare_metal.fetches).get(&self.tag()) == Some(&true);
        let agent = self.pair().await.map_err(|error| (PROVISIONING, error))?;
        let name = agent.as_ref().ok().and_then(|agent| Some(agent.as_ref()?.name_any()));
        if let Some(name) = name.as_ref().filter(|name| self.status.agent.as_ref() != Some(name)) {
            self.notify(Notice::normal("AgentPaired", format!("The machine is the Agent {name}")));
        }
        self.status.agent = name;
        Ok(bare_metal::plan(&Situation {
            host: &self.object,
            history: &self.status.history,
            is_on: self.status.powered_on,
            agent: agent.as_ref().map(|agent| agent.as_deref()).map_err(String::as_str),
            has_iso: self.iso_url().is_some(),
            now: cluster::now(),
        }))
    }

    /// Finds the machine's Agent and hands it what the BareMetalHost says. The inner error is why there is none.
    async fn pair(&mut self) -> anyhow::Result<Result<Option<Arc<Agent>>, String>> {
        let (Some(sighting), Some(mac), Some(_)) =
            (&self.sighting, self.object.boot_mac(), self.object.infra_env())
        else {
            return Ok(Ok(None));
        };
        let conflict = |rival| {
            Ok(Err(format!(
                "the BareMetalHost {rival} has the same boot MAC address; correct one of them"
            )))
        };
        if let Some(rival) =
            sighting.rival.as_ref().and_then(|_| self.hosts.bare_metal.rival(&self.object))
        {
            return conflict(rival);
        }
        let namespace = self.object.namespace().unwrap_or_default();
        let slots = self.hosts.with_mac(&namespace, &mac);
        let agents: Vec<Arc<Agent>> = slots.iter().map(|slot| slot.agent()).collect();
        let paired = match bare_metal::pair(
            &sighting.facts,
            &agents.iter().map(|agent| &**agent).collect::<Vec<_>>(),
        ) {
            Ok(paired) => paired.and_then(|paired| {
                slots.iter().zip(&agents).find(|(_, agent)| std::ptr::eq(&***agent, paired))
            }),
            Err(why) => return Ok(Err(why)),
        };
        let Some((slot, agent)) = paired else { return Ok(Ok(None)) };
        if let Some(patch) =
            bare_metal::agent_patch(&self.object, agent).map_err(|why| anyhow!(why))?
        {
            // One that came after the last look counts too, before anything is handed over.
            if let Some(rival) = self.hosts.bare_metal.rival(&self.object) {
                self.sighting = None;
                return conflict(rival);
            }
            let agents = Api::<Agent>::namespaced(self.hosts.client.clone(), &namespace);
            match agents
                .patch(&agent.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                .await
            {
                Err(error) if !cluster::has_code(&error, 409) => {
                    return Err(error).context("cannot update its Agent");
                }
                _ => {}
            }
        } else if self.object.has_consent()
            && !self.status.history.consent_spent
            && self.hosts.accepts(slot, Event::Consent).await
        {
            // Spent first: a consent that is lost is asked for again, and one that is used twice destroys data.
            self.status.history.consent_spent = true;
            self.store().await?;
            self.hosts.apply(slot, Holder::Anyone, Event::Consent).await?;
            self.notify(Notice::normal("ConsentSpent", format!("{ERASE_ONCE} has been used")));
        }
        // One that was not needed must not lie in wait for whatever the disk holds in a year.
        let has_disk = agent
            .record()
            .is_some_and(|record| record.approved_disk().is_some() || record.install.is_some());
        self.status.history.consent_spent |= has_disk && self.object.has_consent();
        Ok(Ok(Some(Arc::clone(agent))))
    }

    async fn act(&mut self, action: Action, Login { bmc, .. }: &mut Login) -> anyhow::Result<()> {
        if matches!(action, Action::RestartIntoIso | Action::EndReboot) {
            let patch = json!({"metadata": {"resourceVersion": self.object.resource_version(), "annotations": {REBOOT: null}}});
            self.object = Arc::new(
                self.api
                    .patch(&self.object.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                    .await?,
            );
        }
        let (reason, message) = match action {
            Action::BootIso | Action::RestartIntoIso => {
                let url = self.iso_url().context("its InfraEnv has no ISO")?.parse()?;
                if let Some(mode) = self.object.spec.boot_mode.as_deref() {
                    bmc.set_boot_mode(if mode == "legacy" {
                        BootMode::Legacy
                    } else {
                        BootMode::Uefi
                    })
                    .await?;
                }
                lock(&self.hosts.bare_metal.fetches).insert(self.tag(), false);
                bmc.boot_iso(
                    &url,
                    if action == Action::BootIso { IfRunning::Refuse } else { IfRunning::Restart },
                )
                .await?;
                (self.status.history.iso_boot_time, self.status.powered_on) =
                    (Some(cluster::now()), true);
                (self.status.history.ejected_for, self.status.history.restarted_for) = (None, None);
                (
                    "ProvisioningStarted",
                    "The machine is switched on with the ISO as its boot device",
                )
            }
            Action::Eject(install) => {
                bmc.boot_from_disk().await?;
                (self.status.history.iso_boot_time, self.status.history.ejected_for) =
                    (None, Some(install));
                ("ProvisioningComplete", "The ISO is ejected, and the disk is the boot device")
            }
            Action::RestartIntoDisk(install) => {
                bmc.boot_from_disk().await?;
                self.status.history.restarted_for = Some(install);
                self.store().await?;
                bmc.restart().await?;
                ("PowerCycled", "The machine came back to the ISO, and was restarted from its disk")
            }
            Action::PowerOn => {
                bmc.power_on().await?;
                ("PowerOn", "The machine is switched on")
            }
            Action::PowerOff { gently } => {
                if !gently
                    || matches!(
                        bmc.shut_down().await,
                        Err(BmcError::NoEffect(_)
                            | BmcError::Unsupported(_)
                            | BmcError::Refused(_))
                    )
                {
                    bmc.power_off().await?;
                }
                anyhow::ensure!(
                    bmc.power_state().await? == PowerState::Off,
                    "the machine is still on"
                );
                ("PowerOff", "The machine is switched off")
            }
            _ => return Ok(()),
        };
        self.notify(Notice::normal(reason, message));
        Ok(())
    }

    /// Records how a round ended, and when the next may start.
    async fn conclude(&mut self, outcome: Result<Option<Plan>, Failure>) {
        let before = self.status.error_message.clone();
        let status = &mut self.status;
        match outcome {
            // Something has just been edited, and is read at the next tick.
            Err((_, error))
                if error.downcast_ref().is_some_and(|error| {
                    cluster::has_code(error, 409) || cluster::has_code(error, 404)
                }) => {}
            Ok(plan) => {
                let stuck = plan.as_ref().filter(|plan| plan.is_stuck);
                status.error_type = stuck.map(|_| PROVISIONING.into());
                status.error_message =
                    stuck.map(|plan| text::plain(&plan.message)).unwrap_or_default();
                status.error_count = stuck.is_some().into();
                self.show(plan.as_ref());
            }
            Err((kind, error)) => {
                let is_local = !error.is::<BmcError>() || status.history.refused_login.is_some();
                let message = text::plain(&format!("{error:#}"));
                status.error_count += i64::from(!is_local || message != before);
                (status.error_type, status.error_message, status.operational_status) =
                    (Some(kind.into()), message, "error".into());
                status.observed_generation = self.object.metadata.generation;
                // Looking at a Secret again troubles no BMC.
                let doublings = if is_local { 0 } else { (status.error_count - 1).clamp(0, 16) };
                (self.sighting, self.resume_at) =
                    (None, Instant::now() + (BACKOFF.0 * (1 << doublings)).min(BACKOFF.1));
            }
        }
        if !self.status.error_message.is_empty() && self.status.error_message != before {
            let reason = match self.status.error_type.as_deref() {
                Some(REGISTRATION) => "RegistrationError",
                Some(POWER) => "PowerManagementError",
                _ => "ProvisioningError",
            };
            self.notify(Notice::warning(reason, self.status.error_message.clone()));
        }
        if let Err(error) = self.store().await {
            tracing::debug!(
                "the status of the BareMetalHost {} is stored at the next tick: {error}",
                self.object.name_any()
            );
        }
    }

    /// Puts `plan` in the status; `None` is a host whose BMC is not used.
    fn show(&mut self, plan: Option<&Plan>) {
        let status = &mut self.status;
        let previous = std::mem::take(&mut status.conditions);
        let mut conditions = Conditions::after(&previous, cluster::now());
        status.operational_status = match plan {
            Some(plan) => {
                conditions.set(
                    "Provisioned",
                    plan.state == "provisioned",
                    plan.reason,
                    text::plain(&plan.message),
                );
                status.provisioning.state = plan.state.into();
                if status.error_type.is_some() { "error" } else { "OK" }
            }
            None if self.object.is_detached() => "detached",
            None => {
                status.provisioning.state = "unmanaged".into();
                "discovered"
            }
        }
        .into();
        conditions.name_ignored(&self.object.spec.ignored_fields());
        status.conditions = conditions.finish();
        status.observed_generation = self.object.metadata.generation;
    }

    async fn store(&mut self) -> kube::Result<()> {
        if self.object.status.as_ref() == Some(&self.status) { Ok(()) } else { self.write().await }
    }

    /// Stores the status even if it is unchanged, which proves that the object is as it was read.
    async fn write(&mut self) -> kube::Result<()> {
        self.object = Arc::new(
            cluster::patch_status(
                &self.api,
                &self.object,
                self.object.status.as_ref(),
                &self.status,
            )
            .await?,
        );
        Ok(())
    }
}
