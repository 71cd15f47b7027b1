//! Making an InfraEnv's boot media. Every replica does that for itself; only the leader writes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use kube::api::PostParams;
use muster_assisted_api::Architecture;
use muster_assisted_api::config::AgentConfig;
use muster_assisted_api::resources::{BootArtifacts, InfraEnv};
use muster_image::BaseImage;
use muster_lifecycle::finalizers;
use muster_lifecycle::statuses::infra_env::{Place, Served, notices, status};

use super::bmc_iso::Template;
use super::credentials::{self, Credentials};
use super::{Environment, InfraEnvs, Iso, config, networks};
use crate::platform::k8s::{self, lock};
use crate::platform::limits::Rate;
use crate::platform::media_urls::{self, INITRD, IPXE_SCRIPT, ISO, KERNEL};
use kube::runtime::controller::Action;

const RETRY: Duration = Duration::from_secs(5);

impl InfraEnvs {
    pub(super) async fn reconcile(self: Arc<Self>, object: Arc<InfraEnv>) -> kube::Result<Action> {
        let (client, is_leader) = (&self.platform.client, self.platform.replicas.is_leader());
        let api = k8s::namespaced_api(client, &*object);
        if let Some(remaining) = finalizers::remaining(&object.metadata).filter(|_| is_leader) {
            // The service has the right to update an InfraEnv, and not to patch one.
            let mut freed = InfraEnv::clone(&object);
            freed.metadata.finalizers = Some(remaining);
            api.replace(&k8s::address(&freed).1, &PostParams::default(), &freed).await?;
            return Ok(Action::await_change());
        }
        let served = match self.prepare(&object, is_leader).await.map_err(anyhow::Error::downcast) {
            Ok(served) => Ok(served),
            // What was served goes on being served, so the status stays as it is.
            Err(Ok(error)) if !k8s::is_refusal(&error) => return Err(error),
            Err(Ok(error)) => Err(k8s::cause(&error)),
            Err(Err(error)) => Err(format!("{error:#}")),
        };
        let status = status(&object, served.as_ref().map_err(String::as_str), k8s::now());
        let before = object.status.as_ref();
        if is_leader && k8s::store_status(client, &*object, &status).await? {
            let notices = before.into_iter().flat_map(|before| notices(before, &status));
            notices.for_each(|notice| k8s::publish(client, &*object, notice));
        }
        let expiries = status
            .enrolment_tokens
            .iter()
            .filter(|token| !token.expired)
            .filter_map(|token| token.expires);
        // A second late, as the status is made in whole seconds.
        let waits = expiries.map(|time| {
            Timestamp::now().duration_until(time).unsigned_abs() + Duration::from_secs(1)
        });
        let pause = waits.chain(served.is_err().then_some(RETRY)).min();
        Ok(pause.map_or(Action::await_change(), Action::requeue))
    }

    /// Lets hosts enrol. A fault that leaves the InfraEnv with no media does not stop those that have booted.
    async fn prepare(&self, object: &InfraEnv, is_leader: bool) -> anyhow::Result<Served> {
        let address = k8s::address(object);
        let before = lock(&self.environments).get(&address).cloned();
        let selected = networks::select(object, self.network_configs.within(&address.0));
        // A mistake in the selector must not release the hosts that wait for their networks.
        let kept = selected
            .as_ref()
            .ok()
            .or(before.as_ref().map(|it| &it.selected))
            .cloned()
            .unwrap_or_default();
        let site = AgentConfig {
            url: self.addresses.hosts.clone(),
            ca: self.trust.authority().certificate_pem.clone(),
            static_networks: kept.networks.clone(),
            ..AgentConfig::default()
        };
        let plan = selected.and_then(|_| config::complete(site, object));
        let credentials = if is_leader {
            Credentials::ensure(&self.platform.client, object, plan.as_ref().ok()).await?
        } else {
            let secret = self.secrets.get(&address.0, &credentials::secret_name(object));
            Credentials::read(&*secret.context("its Secret has not been made yet")?, object)?
        };
        let (id, tokens, bmc_key) =
            (credentials.id(object), credentials.tokens, credentials.bmc_key);
        let mut template = None;

        let made = plan.and_then(|config| {
            let (base, arguments) = (
                self.base_image(config::architecture(&object.spec)?)?,
                config::kernel_arguments(&object.spec),
            );
            let media = tokens.iter().map(|(name, token)| {
                let config = AgentConfig {
                    infra_env_id: id.clone(),
                    token: token.clone(),
                    ..config.clone()
                };
                Ok((name.clone(), base.personalise(&config, &arguments)?))
            });
            let media = media.collect::<anyhow::Result<BTreeMap<_, _>>>()?;
            let config = AgentConfig { infra_env_id: id.clone(), ..config };
            template = Some(Template { base, config, arguments, made: Mutex::default() });
            Ok(media)
        });
        let isos = tokens.into_iter().map(|(name, token)| {
            let key = media_urls::key_for(&id, &token);
            let media = made.as_ref().ok().and_then(|media| media.get(&name).cloned());
            Iso {
                url: media_urls::url(&self.addresses.media, &key),
                key_hash: key.hash(),
                token_hash: token.hash(),
                name,
                media,
            }
        });
        let isos: Vec<_> = isos.collect();
        let place = |iso: &Iso| {
            let [url, kernel, initrd, ipxe_script] =
                [ISO, KERNEL, INITRD, IPXE_SCRIPT].map(|file| format!("{}/{file}", iso.url));
            let (etag, artifacts) = (
                iso.media.as_ref()?.iso().etag().into(),
                BootArtifacts { kernel, initrd, ipxe_script },
            );
            Some((iso.name.clone(), Place { iso: url, etag, artifacts }))
        };
        let served = made.map(|_| Served {
            places: isos.iter().filter_map(place).collect(),
            unused: kept.unused.clone(),
            held: kept.held.iter().map(|(_, why)| why.clone()).collect(),
        });

        let has_changed = before.as_ref().is_none_or(|before| before.selected != kept);
        let rate = before.map_or_else(
            || Arc::new(Rate::per_second(self.enrolment_rate)),
            |before| Arc::clone(&before.rate),
        );
        let environment = Environment {
            uid: object.metadata.uid.clone(),
            id,
            isos,
            bmc_key,
            template,
            selected: kept,
            rate,
        };
        lock(&self.environments).insert(address.clone(), Arc::new(environment));
        if has_changed {
            self.network_changes.call(&address);
        }
        served
    }

    /// Looks for the base image until there is one, so that it can be built while the service runs.
    pub(super) fn base_image(&self, architecture: Architecture) -> anyhow::Result<BaseImage> {
        let mut bases = lock(&self.bases);
        if let Some(open) = bases.get(&architecture) {
            return Ok(open.clone());
        }
        let folders = Vec::from_iter(
            self.base_folders.iter().map(|it| BaseImage::folder_for(it, architecture)),
        );
        let folder = folders.iter().find(|folder| BaseImage::is_in(folder)).with_context(|| {
            let tried = Vec::from_iter(folders.iter().map(|folder| folder.display().to_string())).join(" or ");
            match architecture {
                Architecture::X86_64 => lock(&self.base_absence).clone().unwrap_or(format!("there is no base image in {tried}; run `muster image build`")),
                Architecture::Aarch64 => format!("there is no arm64 base image in {tried}; run `scripts/build --arm64`, or install a package that was made after that"),
            }
        })?;
        let opened = BaseImage::open(folder)?;
        bases.insert(architecture, opened.clone());
        Ok(opened)
    }
}
