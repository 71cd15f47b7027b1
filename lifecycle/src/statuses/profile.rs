//! An InstallProfile's status.

use jiff::Timestamp;
use muster_assisted_api::Architecture;
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{
    Conditions, InstallProfile, InstallProfileSpec, InstallProfileStatus,
};

use crate::ImageFacts;

/// Why a profile is not ready.
pub struct Unready {
    /// One word, in CamelCase.
    pub reason: &'static str,
    /// The same for people.
    pub message: String,
    /// The checksum that a fetch under way must match.
    pub fetching: Option<String>,
}

impl Unready {
    /// With no fetch under way.
    pub fn because(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string(), fetching: None }
    }
}

/// Overriding a check of an image, or changing its kernel arguments, must not bring another image.
fn resolved_for(object: &InstallProfile) -> Option<String> {
    let spec = InstallProfileSpec {
        kernel_arguments: Vec::new(),
        skip_checks: Vec::new(),
        ..object.spec.clone()
    };
    Some(Secret::new(serde_json::to_string(&spec).ok()?).hash())
}

/// The image that its status names under `listed`, unless the spec has changed since.
pub fn current_image(object: &InstallProfile, listed: Architecture) -> Option<&ImageFacts> {
    let is_current = |status: &&InstallProfileStatus| {
        status.observed_generation == object.metadata.generation
            || status.resolved_for == resolved_for(object)
    };
    object.status.as_ref().filter(is_current)?.image_under(listed)
}

/// The status after a check of each image of `object`. It is ready only when all are.
pub fn status(
    object: &InstallProfile,
    outcomes: Vec<(Architecture, Result<ImageFacts, Unready>)>,
    now: Timestamp,
) -> InstallProfileStatus {
    let mut status = InstallProfileStatus::default();
    let mut conditions =
        Conditions::after(object.status.as_ref().map_or(&[], |s| &s.conditions), now);
    let unready =
        outcomes.iter().filter_map(|(listed, outcome)| Some((listed, outcome.as_ref().err()?)));
    match unready.min_by_key(|(_, why)| why.reason == "Fetching") {
        None => conditions.set(
            "Ready",
            true,
            "ImageVerified",
            "The image matches its checksum, and hosts can install it",
        ),
        Some((listed, why)) => {
            let message = format!("{}{}", listed.either("", "for spec.arm64Image: "), why.message);
            conditions.set("Ready", false, why.reason, message)
        }
    };
    for (listed, outcome) in outcomes {
        let facts = outcome.map_or_else(
            |unready| {
                // A checksum that an image has once matched outlasts a lost cache and a dead mirror.
                let verified =
                    current_image(object, listed).filter(|image| image.min_disk_bytes > 0).cloned();
                verified.or(unready
                    .fetching
                    .map(|checksum| ImageFacts { checksum, ..ImageFacts::default() }))
            },
            Some,
        );
        match listed {
            Architecture::X86_64 => status.image = facts,
            Architecture::Aarch64 => status.arm64_image = facts,
        }
    }
    status.resolved_for = resolved_for(object);
    status.observed_generation = object.metadata.generation;
    status.conditions = conditions.finish();
    status
}
