//! An install that Muster's service orders: its plan, and the reports on it.

use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_assisted_api::config::{AgentConfig, Secret};
use muster_assisted_api::orders::{InstallBundle, InstallOrder};
use muster_assisted_api::plan::{
    DEFAULT_ARCHITECTURE, DefaultNetwork, File, FirstBoot, InstallPlan, Payload,
};
use muster_assisted_api::rest::Stage;
use muster_assisted_api::static_network::{TAKEN_OVER, TAKEN_OVER_PATH};
use uuid::Uuid;

use super::jobs::Worker;
use super::{callback, site_settings};
use crate::install::{self, Download, Orderer, Overseer};
use crate::locked::locked;
use crate::machine::Machine;
use crate::retry::insist;
use crate::service::{Attempt, Fault, InstallTracker, Route};

/// True if the machine has left for its installed system.
pub(super) async fn run(worker: &Worker<'_, impl Machine>, order: InstallOrder) -> Attempt<bool> {
    let conversation = Conversation { worker, order, bundle: Mutex::default() };
    let outcome = install::execute(worker.machine, &conversation).await;
    outcome.map_err(|fault| Fault::Final(format!("the install failed: {fault}")))?;
    let bundle = std::mem::take(&mut *locked(&conversation.bundle));
    Ok(worker.machine.play_installed_system(worker.link, &bundle).await)
}

struct Conversation<'a, M> {
    worker: &'a Worker<'a, M>,
    order: InstallOrder,
    /// That of the latest attempt.
    bundle: Mutex<InstallBundle>,
}

impl<M: Machine> Conversation<'_, M> {
    async fn report(&self, stage: Stage, info: &str, percent: u8) -> Attempt<()> {
        insist(|| self.worker.link.install_progress(&self.order.install_id, stage, info, percent))
            .await
    }

    async fn report_outcome(&self, stage: Stage, info: &str) -> Attempt<()> {
        self.worker.report_disks().await;
        self.report(stage, info, 100).await
    }
}

impl<M: Machine> Overseer for Conversation<'_, M> {
    /// The service stores that it gave leave, so that the install can resume after a power cut.
    async fn begin(&self) -> Attempt<()> {
        self.report(Stage::Writing, "0%", 0).await
    }

    async fn progress(&self, info: &str, percent: u8) -> Attempt<()> {
        let link = self.worker.link;
        link.install_progress(&self.order.install_id, Stage::Writing, info, percent).await
    }
}

impl<M: Machine> Orderer for Conversation<'_, M> {
    fn host_id(&self) -> Uuid {
        self.worker.link.id
    }

    async fn plan(&self) -> Attempt<(InstallPlan, Download)> {
        let (link, id) = (self.worker.link, &self.order.install_id);
        let bundle = link.bundle(id).await?;
        let plan = InstallPlan {
            install_id: id.parse().map_err(|_| damaged("an install id"))?,
            targets: std::iter::once(&self.order.warrant)
                .chain(&self.order.mirror)
                .cloned()
                .collect(),
            payload: Payload {
                url: Secret::new(link.image_url(id)),
                checksum: bundle.image_checksum.clone(),
            },
            first_boot: first_boot(&bundle, self.worker.config, &link.route())?,
            architecture: bundle.architecture.clone().unwrap_or(DEFAULT_ARCHITECTURE.into()),
        };
        let tracker = bundle.shares_image.then(|| InstallTracker::new(link, id));
        *locked(&self.bundle) = bundle;
        Ok((plan, Download { client: link.client(), tracker }))
    }

    async fn confirm(&self) -> Attempt<()> {
        self.report(Stage::Writing, "100% (sealing)", 100).await
    }

    async fn retrying(&self, info: &str) -> Attempt<()> {
        self.report(Stage::Starting, info, 0).await
    }

    async fn written(&self, note: &str) -> Attempt<()> {
        self.report_outcome(Stage::Rebooting, note).await
    }

    async fn failed(&self, why: &str) {
        let _ = self.report_outcome(Stage::Failed, why).await;
    }

    async fn farewell(&self) {
        self.worker.machine.upload_log(self.worker.link).await;
    }
}

fn damaged(what: &str) -> Fault {
    Fault::Final(format!("the service sent {what} that this agent cannot read"))
}

/// The service's part, the call back to it by the route that works, and the InfraEnv's settings.
fn first_boot(bundle: &InstallBundle, config: &AgentConfig, route: &Route) -> Attempt<FirstBoot> {
    let user_data = BASE64_STANDARD.decode(bundle.user_data.as_ref().map_or("", Secret::expose));
    let mut data = FirstBoot {
        kind: bundle.first_boot,
        hostname: Some(bundle.hostname.clone()),
        ssh_authorized_keys: bundle.ssh_authorized_keys.clone(),
        default_network: DefaultNetwork::AsDiscovered,
        files: callback::files(route, config, bundle),
        units: vec![callback::UNIT.into()],
        user_data: user_data.map_err(|_| damaged("user data"))?,
        image_files: bundle.image_files.clone(),
    };
    data.files.extend(
        bundle.files.iter().map(|file| File::new(&file.path, file.mode, file.contents.expose())),
    );
    data.units.extend_from_slice(&bundle.units);
    // Its resident needs that for the way back.
    let taken_over = config.static_networks.iter().find(|it| it.name == TAKEN_OVER);
    data.files.extend(
        taken_over.map(|it| File::new(TAKEN_OVER_PATH, 0o644, serde_json::json!(it).to_string())),
    );
    site_settings::add(config, &mut data);
    Ok(data)
}
