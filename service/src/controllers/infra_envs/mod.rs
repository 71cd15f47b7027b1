//! The InfraEnv controller: gives each InfraEnv its tokens and its boot media.

mod bmc_iso;
pub(crate) mod config;
mod connection;
mod credentials;
mod networks;
pub(crate) mod offline;
pub(crate) mod operator;
mod packed;
mod preview;
mod reconcile;
mod triggers;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret as SecretObject;
use muster_assisted_api::Architecture;
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{EnrolmentToken, InfraEnv, NmStateConfig};
use muster_assisted_api::static_network::AppliedNetwork;
use muster_image::{BaseImage, BootMedia, Medium};
use muster_lifecycle::Notice;
use muster_lifecycle::holds::Hold;

use crate::platform::Platform;
use crate::platform::handlers::Handlers;
use crate::platform::k8s::{self, Address, lock};
use crate::platform::limits::Rate;
use crate::platform::options::Options;
use crate::platform::reflector::Reflector;
use crate::platform::site::addresses::Addresses;
use crate::platform::site::pki::Trust;

/// The least time between two Events about refused enrolments in one InfraEnv.
const REFUSAL_INTERVAL: Duration = Duration::from_secs(60);

/// What has been made for one InfraEnv.
struct Environment {
    uid: Option<String>,
    /// What its ISOs call it. Unlike the uid, this survives a restore.
    id: String,
    isos: Vec<Iso>,
    /// Signs the tokens of BMCs. It is absent until the leader has made it.
    bmc_key: Option<Secret>,
    template: Option<bmc_iso::Template>,
    selected: networks::Selected,
    rate: Arc<Rate>,
}

/// One token, and the boot media that carry it.
struct Iso {
    name: String,
    token_hash: String,
    key_hash: String,
    /// Where the media are, without a file name.
    url: String,
    media: Option<BootMedia>,
}

/// An InfraEnv that hosts can enrol in. Tokens are judged by its newest spec, so a revocation waits for no controller.
pub(crate) struct Open {
    pub(crate) object: Arc<InfraEnv>,
    environment: Arc<Environment>,
}

impl Open {
    /// The token that has this value, unless it is revoked. It may have expired.
    pub(crate) fn token(&self, value: &Secret) -> Option<EnrolmentToken> {
        let hash = value.hash();
        self.object
            .spec
            .token(&self.environment.isos.iter().find(|iso| iso.token_hash == hash)?.name)
    }

    /// Counts an enrolment, if that is within the limit.
    pub(crate) fn has_room(&self) -> bool {
        self.environment.rate.allows()
    }
}

/// Every InfraEnv.
pub(crate) struct InfraEnvs {
    platform: Arc<Platform>,
    addresses: Addresses,
    trust: Arc<Trust>,
    enrolment_rate: u32,
    base_folders: Vec<PathBuf>,
    base_absence: Arc<Mutex<Option<String>>>,
    bases: Mutex<BTreeMap<Architecture, BaseImage>>,
    secrets: Arc<Reflector<SecretObject>>,
    network_configs: Arc<Reflector<NmStateConfig>>,
    environments: Mutex<HashMap<Address, Arc<Environment>>>,
    last_refusals: Mutex<HashMap<Address, Instant>>,
    /// Called when the static networks in the ISO of this InfraEnv have changed.
    pub(crate) network_changes: Handlers<Address>,
}

impl InfraEnvs {
    /// Returns once the InfraEnvs that exist are being served.
    pub(crate) async fn start(
        platform: &Arc<Platform>,
        addresses: &Addresses,
        trust: Arc<Trust>,
        options: &Options,
    ) -> Arc<Self> {
        let this = Arc::new(Self {
            secrets: platform
                .scope
                .reflect(&format!("{}={}", k8s::SECRET_LABEL, credentials::PURPOSE))
                .await,
            network_configs: platform.scope.reflect("").await,
            platform: Arc::clone(platform),
            addresses: addresses.clone(),
            trust,
            enrolment_rate: options.max_enrolment_rate,
            base_folders: options.base_images.clone(),
            base_absence: Arc::clone(&options.base_image_absence),
            bases: Mutex::default(),
            environments: Mutex::default(),
            last_refusals: Mutex::default(),
            network_changes: Handlers::default(),
        });
        if let Err(why) = this.base_image(Architecture::default()) {
            tracing::warn!("{why:#}");
        }
        for object in platform.infra_envs.all() {
            // The controller repeats whatever fails here.
            let _ = Arc::clone(&this).reconcile(object).await;
        }
        this.control();
        this
    }

    /// What a host with these MAC addresses would report, had it booted the InfraEnv's present ISO, and why its
    /// NMStateConfig holds its install, if it does.
    pub(crate) fn static_network(
        &self,
        infra_env: &Address,
        macs: &[String],
    ) -> (Option<AppliedNetwork>, Option<Hold>) {
        let Some(environment) = lock(&self.environments).get(infra_env).cloned() else {
            return (None, None);
        };
        let networks::Selected { networks, held, .. } = &environment.selected;
        (
            networks.iter().find(|network| network.is_for(macs)).map(|network| network.applied()),
            held.iter()
                .find(|(network, _)| network.is_for(macs))
                .map(|(_, why)| Hold::of_network(why)),
        )
    }

    pub(crate) fn by_id(&self, id: &str) -> Option<Open> {
        self.find(|environment| environment.id == id)
    }

    /// The InfraEnv, the media and the folder's URL that `key` leads to, while its token is good.
    pub(crate) fn by_media_key(&self, key: &Secret) -> Option<(Arc<InfraEnv>, BootMedia, String)> {
        let hash = key.hash();
        let open =
            self.find(|environment| environment.isos.iter().any(|iso| iso.key_hash == hash))?;
        let iso = open.environment.isos.iter().find(|iso| iso.key_hash == hash)?;
        open.object.spec.token(&iso.name).filter(|token| !token.has_expired(k8s::now()))?;
        Some((Arc::clone(&open.object), iso.media.clone()?, iso.url.clone()))
    }

    /// The media of an InfraEnv, with the first of its tokens that has not expired.
    pub(crate) fn media(&self, namespace: &str, name: &str) -> Option<BootMedia> {
        let Open { object, environment } = self.by_name(namespace, name)?;
        let is_good = |iso: &&Iso| {
            object.spec.token(&iso.name).is_some_and(|token| !token.has_expired(k8s::now()))
        };
        environment.isos.iter().find(is_good)?.media.clone()
    }

    /// The first script of every GRUB that boots by the network.
    pub(crate) fn grub_entry(&self) -> Option<Medium> {
        lock(&self.bases).values().next().map(BaseImage::grub_entry)
    }

    fn find(&self, test: impl Fn(&Environment) -> bool) -> Option<Open> {
        let environments = lock(&self.environments);
        let mut found = environments.iter().filter(|(_, environment)| test(environment));
        found.find_map(|((namespace, name), environment)| self.open(namespace, name, environment))
    }

    fn by_name(&self, namespace: &str, name: &str) -> Option<Open> {
        self.open(namespace, name, lock(&self.environments).get(&(namespace.into(), name.into()))?)
    }

    fn open(&self, namespace: &str, name: &str, environment: &Arc<Environment>) -> Option<Open> {
        let object = self.platform.infra_envs.get(namespace, name)?;
        let is_current =
            object.metadata.uid == environment.uid && object.metadata.deletion_timestamp.is_none();
        is_current.then(|| Open { object, environment: Arc::clone(environment) })
    }

    /// Records why a host was turned away, unless another refusal was recorded just now.
    pub(crate) fn note_refusal(&self, object: &InfraEnv, why: &str) {
        let mut last = lock(&self.last_refusals);
        last.retain(|_, time| time.elapsed() < REFUSAL_INTERVAL);
        if let Entry::Vacant(entry) = last.entry(k8s::address(object)) {
            entry.insert(Instant::now());
            let notice = Notice::warning("EnrolmentRefused", format!("A host was refused: {why}"));
            k8s::publish(&self.platform.client, object, notice);
        }
    }
}
