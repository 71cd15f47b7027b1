//! The InstallProfile controller: has each image fetched and checked before any host needs it.

mod cache;
mod facts;
mod origin;
mod registry;
mod sources;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
pub(crate) use cache::{CachedImage, Fetch, ImageCache};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use muster_assisted_api::Architecture;
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::resources::{InstallProfile, LocalReference};
use muster_lifecycle::statuses::profile::{Unready, current_image, status};
use muster_lifecycle::{ImageFacts, kernel_arguments};
use muster_writer::first_boot::{self, Kind};
pub(crate) use origin::Origin;

use crate::platform::Platform;
use crate::platform::controller::Builder;
use crate::platform::k8s;
use kube::runtime::controller::Action;

/// The keys under which other tools keep user data, best first.
const USER_DATA_KEYS: [&str; 4] = ["userData", "user-data", "userdata", "value"];

/// Its frozen copy must fit in one Secret, in Base64, beside the SSH keys.
const MAX_USER_DATA: usize = 640 << 10;

struct Profiles {
    platform: Arc<Platform>,
    cache: Arc<ImageCache>,
}

pub(crate) fn start(platform: &Arc<Platform>, cache: &Arc<ImageCache>) {
    let this = Arc::new(Profiles { platform: Arc::clone(platform), cache: Arc::clone(cache) });
    Builder::of(&platform.profiles, &platform.replicas).run(0, this, Profiles::reconcile);
}

impl Profiles {
    async fn reconcile(self: Arc<Self>, object: Arc<InstallProfile>) -> kube::Result<Action> {
        if !self.platform.replicas.is_leader() {
            // Every replica keeps a copy of the image that the leader has settled on.
            for (listed, _) in object.spec.images() {
                if let Some(image) = current_image(&object, listed) {
                    self.cache.want(&Origin::of(&object, listed), &image.checksum).await;
                }
            }
            return Ok(Action::requeue(cache::RENEWAL));
        }
        let (mut outcomes, mut pause) = (Vec::new(), cache::RENEWAL);
        for (listed, _) in object.spec.images() {
            let outcome = self.check(&object, listed).await;
            // The cache keeps only what is asked for again, and user data can change at any time.
            pause = pause.min(match &outcome {
                Ok(_) => cache::RENEWAL,
                Err(Unready { fetching: Some(_), .. }) => Duration::from_secs(1),
                Err(_) => Duration::from_secs(5),
            });
            outcomes.push((listed, outcome));
        }
        let status = status(&object, outcomes, k8s::now());
        k8s::store_status(&self.platform.client, &*object, &status).await?;
        Ok(Action::requeue(pause))
    }

    async fn check(
        &self,
        object: &InstallProfile,
        listed: Architecture,
    ) -> Result<ImageFacts, Unready> {
        object.spec.minimums().map_err(|why| Unready::because("InvalidSpec", why))?;
        let arguments = &object.spec.kernel_arguments;
        kernel_arguments::check(&object.spec)
            .map_err(|why| Unready::because("InvalidSpec", why))?;
        origin::check(object.spec.image_for(listed).1)
            .map_err(|why| Unready::because("InvalidSpec", why))?;
        // A sums file or a tag is read once for each edit, so that a mirror's next release changes no profile by itself.
        let checksum = match current_image(object, listed) {
            Some(image) => image.checksum.clone(),
            None => {
                let resolved = self.cache.sources.resolve(object, listed).await;
                resolved.map_err(|why| Unready::because("ImageUnavailable", why))?
            }
        };
        let fetch = self.cache.want(&Origin::of(object, listed), &checksum).await;
        if let Err(error) = user_data(&self.platform.client, object).await {
            let fetching = matches!(fetch, Fetch::Ready(_) | Fetch::Running(_)).then_some(checksum);
            return Err(Unready {
                fetching,
                ..Unready::because("UserDataError", format!("{error:#}"))
            });
        }
        match fetch {
            Fetch::Ready(image) => match kernel_arguments::edits(&image.boot_files, arguments) {
                Ok(_) => Ok(image.facts.clone()),
                Err(why) => Err(Unready {
                    fetching: Some(checksum),
                    ..Unready::because("InvalidSpec", why)
                }),
            },
            Fetch::Failed(why) => Err(Unready::because("ImageUnavailable", why)),
            Fetch::Running(percent) => {
                let message = percent
                    .map_or("its image waits for other images to be fetched".into(), |percent| {
                        format!("its image is being fetched and checked ({percent}%)")
                    });
                Err(Unready { fetching: Some(checksum), ..Unready::because("Fetching", message) })
            }
        }
    }
}

/// The profile's user data as it is now, checked.
pub(crate) async fn user_data(
    client: &Client,
    profile: &InstallProfile,
) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(name) = LocalReference::name_in(&profile.spec.user_data_ref) else { return Ok(None) };
    let secret = k8s::namespaced_api::<Secret>(client, profile).get_opt(name).await?;
    let secret = secret.with_context(|| {
        format!("the Secret {name} of spec.userDataRef does not exist; create it")
    })?;
    let Some(data) = k8s::pick_entry(&mut secret.data.unwrap_or_default(), &USER_DATA_KEYS) else {
        bail!(
            "the Secret {name} must hold the user data under the key userData, or have one key only"
        );
    };
    ensure!(
        data.0.len() <= MAX_USER_DATA,
        "the user data in the Secret {name} is over {} KiB; shorten it",
        MAX_USER_DATA >> 10
    );
    let kind = match profile.spec.first_boot {
        FirstBootKind::CloudInit => Kind::CloudInit,
        FirstBootKind::Ignition => Kind::Ignition,
        FirstBootKind::None => Kind::None,
    };
    first_boot::check_user_data(kind, &data.0)
        .map_err(|error| anyhow!("in the Secret {name}, {error}"))?;
    Ok(Some(data.0))
}
