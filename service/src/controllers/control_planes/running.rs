//! A control plane whose programs have been started.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::AddOn;
use muster_lifecycle::clusters::control_plane::{Description, POD_CIDR, PROGRAMS, Settings};
use muster_lifecycle::clusters::release::Use;
use rcgen::KeyPair;

use super::egress::Tunnels;
use super::folder::{Folder, Programs};
use super::keys::{Keys, renewals};
use super::processes::Processes;
use super::workload;
use crate::platform::site::pki::new_key;

const API_PATIENCE: Duration = Duration::from_secs(10);
const PHASE_PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Running {
    pub(super) settings: Settings,
    pub(super) keys: Keys,
    pub(super) client: Client,
    pub(super) description: Description,
    /// Unless it is pods.
    pub(super) processes: Option<Processes>,
    folder: Folder,
    /// One for each leaf. A renewal keeps them, so that no program reads a certificate beside another's key.
    leaf_keys: Vec<KeyPair>,
    issued: i64,
    has_been_ready: bool,
}

impl Running {
    /// Writes its files, which kubeadm reads wherever the programs run, and starts its first processes.
    pub(super) async fn start(
        folder: &Folder,
        settings: Settings,
        keys: Keys,
        tunnels: &Arc<Tunnels>,
    ) -> anyhow::Result<Self> {
        let description = settings.describe();
        let mut this = Self {
            leaf_keys: description.leaves.iter().map(|_| new_key()).collect::<Result<_, _>>()?,
            client: connect(&keys, &settings).await?,
            settings,
            keys,
            description,
            processes: None,
            folder: folder.clone(),
            issued: renewals(),
            has_been_ready: false,
        };
        this.write_config()?;
        if this.settings.pods.is_none() {
            let arguments = this.description.arguments.clone();
            this.processes = Some(Processes::start(folder, arguments, tunnels)?);
        }
        Ok(this)
    }

    /// The files of `config`, with new certificates.
    pub(super) fn config(&self) -> anyhow::Result<Vec<(String, String)>> {
        let mut files = [self.keys.files()?, self.description.files.clone()].concat();
        for (leaf, key) in self.description.leaves.iter().zip(&self.leaf_keys) {
            files.push((format!("{}.key", leaf.name), key.serialize_pem()));
            files.push((format!("{}.crt", leaf.name), self.keys.issue(leaf, key)?));
        }
        Ok(files)
    }

    fn write_config(&self) -> anyhow::Result<()> {
        Ok(self
            .config()?
            .iter()
            .try_for_each(|(name, text)| self.folder.write_config(name, text))?)
    }

    /// The programs read their certificates again by themselves.
    pub(super) async fn renew_if_due(&mut self) -> anyhow::Result<()> {
        if self.issued != renewals() {
            self.write_config()?;
            (self.client, self.issued) = (connect(&self.keys, &self.settings).await?, renewals());
        }
        Ok(())
    }

    /// Whether the API is ready, or why it is so no longer. The other two processes start when it first is.
    pub(super) async fn is_ready(&mut self) -> anyhow::Result<bool> {
        let request = hyper::Request::get("/readyz").body(Vec::new().into())?;
        let why = match self.client.send(request).await {
            Ok(answer) if answer.status().is_success() => {
                self.processes.iter_mut().for_each(|it| it.start_first(PROGRAMS.len()));
                self.has_been_ready = true;
                return Ok(true);
            }
            Ok(answer) => {
                let body = answer.into_body().collect_bytes().await.unwrap_or_default();
                let body = String::from_utf8_lossy(&body);
                let failed =
                    body.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next());
                format!("fails its checks of {}", Vec::from_iter(failed).join(", "))
            }
            Err(_) => "does not answer".into(),
        };
        ensure!(!self.has_been_ready, "its API server {why}; `muster cluster logs` has more");
        Ok(false)
    }

    /// Changes with all that [`set_up`](Self::set_up) would install.
    pub(super) fn digest(&self, programs: &Programs) -> String {
        let kubeadm = self.description.files.iter().find(|(name, _)| name == "kubeadm.yaml");
        let files = Vec::from_iter(programs.files.iter().map(|file| &file.sha256));
        Secret::new(format!(
            "{kubeadm:?} {:?} {files:?} {:?}",
            self.settings.skipped, self.description.objects
        ))
        .hash()
    }

    /// Makes it a cluster that hosts can join, with its add-ons.
    pub(super) async fn set_up(&self, programs: &Programs) -> anyhow::Result<()> {
        for object in &self.description.objects {
            workload::apply(&self.client, &object.to_string()).await?;
        }
        for phase in self.description.phases.iter().filter(|_| programs.has("kubeadm")) {
            self.folder.sandbox("kubeadm").run("bin/kubeadm", phase, PHASE_PATIENCE).await?;
        }
        if programs.has("kubeadm") {
            let (local, public) = (self.settings.local(), self.settings.endpoint.url());
            workload::publish_address(&self.client, &local, &public).await?;
        }
        let is_wanted = !self.settings.skipped.contains(&AddOn::PodNetwork);
        for file in
            programs.files.iter().filter(|it| is_wanted && Use::of(&it.name) == Some(Use::Manifest))
        {
            let bytes = std::fs::read(self.folder.path("bin").join(&file.name))?;
            let text = muster_assisted_api::text::decode(&bytes).unwrap_or_default();
            let text = text.replace(POD_CIDR, &self.settings.networks.pods.to_string());
            workload::apply(&self.client, &text)
                .await
                .with_context(|| format!("in {} of its release", file.name))?;
        }
        Ok(())
    }
}

async fn connect(keys: &Keys, settings: &Settings) -> anyhow::Result<Client> {
    let file = Kubeconfig::from_yaml(&keys.kubeconfig("own", &settings.local())?)?;
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    (config.connect_timeout, config.read_timeout) = (Some(API_PATIENCE), Some(API_PATIENCE));
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(Client::try_from(config)?)
}
