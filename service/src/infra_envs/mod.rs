//! The InfraEnv controller: gives each InfraEnv its token and its boot media.

mod config;
mod connection;
mod credentials;
mod networks;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use credentials::agent_config;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::config::AgentConfig;
use muster_assisted_api::lifecycle::Notice;
use muster_assisted_api::resources::NmStateConfig;
use muster_assisted_api::resources::{BootArtifacts, Conditions, InfraEnv, InfraEnvStatus, labels};
use muster_assisted_api::static_network::{AppliedNetwork, StaticNetwork};
use muster_assisted_api::text;
use muster_image::{BaseImage, BootMedia};
use tokio::sync::broadcast;

use self::credentials::Credentials;
use crate::cluster::{self, lock};
use crate::site::addresses::Addresses;

const RETRY: Duration = Duration::from_secs(5);

/// The least time between two Events about refused enrolments in one InfraEnv.
const REFUSAL_INTERVAL: Duration = Duration::from_secs(60);

/// An InfraEnv that hosts can enrol in.
pub(crate) struct Environment {
    pub(crate) object: Arc<InfraEnv>,
    pub(crate) credentials: Credentials,
    /// Where its boot media are, without a file name.
    pub(crate) media_url: String,
    pub(crate) media: Option<BootMedia>,
    networks: Vec<StaticNetwork>,
}

/// Boot media that can be downloaded.
struct Served {
    url: String,
    etag: String,
    /// Network settings that have no effect.
    unused: Vec<String>,
}

/// Every InfraEnv.
pub(crate) struct InfraEnvs {
    client: Client,
    addresses: Addresses,
    ca: String,
    base_folders: Vec<PathBuf>,
    base: Mutex<Option<BaseImage>>,
    objects: Store<InfraEnv>,
    network_configs: Store<NmStateConfig>,
    environments: Mutex<HashMap<ObjectRef<InfraEnv>, Arc<Environment>>>,
    last_refusals: Mutex<HashMap<ObjectRef<InfraEnv>, Instant>>,
    /// Names each namespace in which an InfraEnv has changed.
    pub(crate) changes: broadcast::Sender<String>,
}

impl InfraEnvs {
    /// Returns once the InfraEnvs that exist are being served.
    pub(crate) async fn start(
        client: Client,
        addresses: &Addresses,
        ca: &str,
        base_folders: &[PathBuf],
    ) -> anyhow::Result<Arc<Self>> {
        let api = Api::<InfraEnv>::all(client.clone());
        let own_secrets = watcher::Config::default().labels(&format!(
            "{}={}",
            cluster::SECRET_LABEL,
            credentials::PURPOSE
        ));
        let controller = Controller::new(api.clone(), watcher::Config::default())
            .owns(Api::<Secret>::all(client.clone()), own_secrets);
        let (objects, changes) = cluster::mirror(api.clone()).await?;
        let (network_configs, network_changes) =
            cluster::mirror(Api::<NmStateConfig>::all(client.clone())).await?;
        let network_changes =
            futures::stream::unfold(network_changes.subscribe(), |mut changes| async {
                (changes.recv().await != Err(broadcast::error::RecvError::Closed))
                    .then_some(((), changes))
            });
        let controller = controller.reconcile_all_on(network_changes);
        let this = Arc::new(Self {
            network_configs,
            client,
            addresses: addresses.clone(),
            ca: ca.into(),
            base_folders: base_folders.into(),
            base: Mutex::default(),
            objects,
            environments: Mutex::default(),
            last_refusals: Mutex::default(),
            changes,
        });
        if let Err(why) = this.base_image() {
            tracing::warn!("{why}");
        }
        for object in this.objects.state() {
            // The controller repeats whatever fails here.
            let _ = Self::reconcile(object, Arc::clone(&this)).await;
        }
        let run = controller.run(Self::reconcile, cluster::retry_soon, Arc::clone(&this));
        tokio::spawn(run.for_each(|_| async {}));
        Ok(this)
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<InfraEnv>> {
        self.objects.get(&ObjectRef::new(name).within(namespace))
    }

    /// What a host with these MAC addresses would report, had it booted the InfraEnv's present ISO.
    pub(crate) fn static_network(
        &self,
        namespace: &str,
        name: &str,
        macs: &[String],
    ) -> Option<AppliedNetwork> {
        self.get(namespace, name)?;
        let environment =
            lock(&self.environments).get(&ObjectRef::new(name).within(namespace)).cloned()?;
        environment.networks.iter().find(|network| network.is_for(macs)).map(StaticNetwork::applied)
    }

    /// The first InfraEnv that still exists and passes `test`.
    pub(crate) fn find(&self, test: impl Fn(&Credentials) -> bool) -> Option<Arc<Environment>> {
        let mut environments = lock(&self.environments);
        let (reference, found) =
            environments.iter().find(|(_, environment)| test(&environment.credentials))?;
        let current = self.objects.get(reference);
        if current.is_some_and(|object| {
            object.uid() == found.object.uid() && object.metadata.deletion_timestamp.is_none()
        }) {
            return Some(Arc::clone(found));
        }
        let reference = reference.clone();
        environments.remove(&reference);
        None
    }

    /// Records why a host was turned away, unless another refusal was recorded just now.
    pub(crate) fn note_refusal(&self, environment: &Environment, why: &str) {
        let mut last = lock(&self.last_refusals);
        last.retain(|_, time| time.elapsed() < REFUSAL_INTERVAL);
        if let std::collections::hash_map::Entry::Vacant(entry) =
            last.entry(ObjectRef::from_obj(&*environment.object))
        {
            entry.insert(Instant::now());
            let notice = Notice::warning("EnrolmentRefused", format!("A host was refused: {why}"));
            cluster::publish(&self.client, &*environment.object, notice);
        }
    }

    async fn reconcile(object: Arc<InfraEnv>, this: Arc<Self>) -> kube::Result<Action> {
        let namespace = object.namespace().unwrap_or_default();
        let served = this.prepare(&object).await;
        let status = status(&object, &served);
        if object.status.as_ref() != Some(&status) {
            let api = Api::<InfraEnv>::namespaced(this.client.clone(), &namespace);
            cluster::patch_status(&api, &object, object.status.as_ref(), &status).await?;
        }
        Ok(if served.is_ok() { Action::await_change() } else { Action::requeue(RETRY) })
    }

    /// Makes the InfraEnv's media. Hosts can enrol even if that fails.
    async fn prepare(&self, object: &Arc<InfraEnv>) -> Result<Served, String> {
        let credentials = Credentials::ensure(&self.client, object)
            .await
            .map_err(|error| format!("{error:#}"))?;
        let selected = networks::select(object, self.network_configs.state());
        let reference = ObjectRef::from_obj(&**object);
        let before = lock(&self.environments)
            .get(&reference)
            .map(|environment| environment.networks.clone());
        // A mistake in one NMStateConfig must not release the hosts that wait for theirs.
        let networks = selected
            .as_ref()
            .map_or(before.clone().unwrap_or_default(), |selected| selected.networks.clone());
        let has_changed = before.as_ref() != Some(&networks);
        let site = AgentConfig {
            url: self.addresses.hosts.clone(),
            infra_env_id: credentials.id.clone(),
            token: credentials.token.clone(),
            ca: self.ca.clone(),
            static_networks: networks.clone(),
            ..AgentConfig::default()
        };
        let media_url = format!("{}/images/{}", self.addresses.media, credentials.media_key);
        let made =
            async { Ok::<_, String>((selected?.unused, self.personalise(object, site).await?)) }
                .await;
        let media = made.as_ref().ok().map(|(_, media)| media.clone());
        let served = made.map(|(unused, media)| Served {
            url: media_url.clone(),
            etag: media.iso().etag().into(),
            unused,
        });
        let environment =
            Environment { object: Arc::clone(object), credentials, media_url, media, networks };
        lock(&self.environments).insert(reference, Arc::new(environment));
        if has_changed {
            let _ = self.changes.send(object.namespace().unwrap_or_default());
        }
        served
    }

    async fn personalise(&self, object: &InfraEnv, site: AgentConfig) -> Result<BootMedia, String> {
        let config = config::complete(site, object)?;
        credentials::store_config(&self.client, object, &config)
            .await
            .map_err(|error| format!("{error:#}"))?;
        self.base_image()?
            .personalise(&config, &config::kernel_arguments(&object.spec))
            .map_err(|error| error.to_string())
    }

    /// Looks for the base image until there is one, so that it can be built while the service runs.
    fn base_image(&self) -> Result<BaseImage, String> {
        let mut base = lock(&self.base);
        if let Some(open) = base.as_ref() {
            return Ok(open.clone());
        }
        let folder = self.base_folders.iter().find(|folder| folder.exists()).ok_or_else(|| {
            let tried: Vec<_> =
                self.base_folders.iter().map(|folder| folder.display().to_string()).collect();
            format!("there is no base image in {}; run `muster image build`", tried.join(" or "))
        })?;
        Ok(base.insert(BaseImage::open(folder).map_err(|error| error.to_string())?).clone())
    }
}

fn status(object: &InfraEnv, served: &Result<Served, String>) -> InfraEnvStatus {
    let previous = object.status.clone().unwrap_or_default();
    let mut status = InfraEnvStatus::default();
    let mut conditions = Conditions::after(&previous.conditions, cluster::now());
    match served {
        Ok(Served { url, etag, unused }) => {
            if !unused.is_empty() {
                let message = text::plain(&format!("These have no effect: {}", unused.join(", ")));
                conditions.set("NetworkSettingsIgnored", true, "NotUsedByMuster", message);
            }
            conditions.set("ImageCreated", true, "ImageCreated", "The ISO can be downloaded");
            let unchanged_since =
                previous.created_time.filter(|_| previous.iso_etag.as_ref() == Some(etag));
            status.created_time = unchanged_since.or(Some(cluster::now()));
            status.iso_etag = Some(etag.clone());
            status.iso_download_url = Some(format!("{url}/{}", crate::media::ISO));
            status.boot_artifacts = Some(BootArtifacts {
                kernel: format!("{url}/{}", crate::media::KERNEL),
                initrd: format!("{url}/{}", crate::media::INITRD),
                ipxe_script: format!("{url}/{}", crate::media::IPXE_SCRIPT),
            });
        }
        Err(why) => conditions.set("ImageCreated", false, "ImageCreationError", why),
    }
    conditions.name_ignored(&object.spec.ignored_fields());
    let match_labels = Some(BTreeMap::from([(labels::INFRA_ENV.to_owned(), object.name_any())]));
    status.agent_label_selector = Some(LabelSelector { match_labels, ..LabelSelector::default() });
    status.observed_generation = object.metadata.generation;
    status.conditions = conditions.finish();
    status
}
