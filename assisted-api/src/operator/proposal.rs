//! A decision about one host, worked out in full before anything is stored.

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::forecast::Forecast;
use super::{DiskView, HostSummary, installing, retiring};
use crate::config::Secret;
use crate::resources::{Agent, BareMetalHost, InstallProfile};

/// What an operator wants of a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Intent {
    /// Let it be installed, now or when a pool takes it.
    Approve(Wishes),
    /// Try a failed install again.
    Retry,
    /// Overwrite the system that Muster has installed.
    Reinstall(Wishes),
    /// Erase disks, and keep the machine off. A host that is not in the live image is first brought there.
    Retire {
        /// The disks, by any of their names.
        #[serde(default)]
        disks: Vec<String>,
        /// Every disk that can be written and is not on a SAN.
        #[serde(default)]
        all_disks: bool,
    },
}

/// What to change in an Agent's spec with an approval. What is not given stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Wishes {
    /// The role. A host that has a profile and no role becomes a worker.
    pub role: Option<String>,
    /// The disk, by any of its names.
    pub disk: Option<String>,
    /// The hostname.
    pub hostname: Option<String>,
    /// The InstallProfile.
    pub profile: Option<String>,
    /// Install although another disk has one of the image's labels.
    pub allow_label_clash: bool,
}

/// The objects beside an Agent that bear on a decision.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Surroundings {
    /// The InstallProfile that its InfraEnv names.
    pub infra_env_profile: Option<String>,
    /// The InstallProfile that [`Surroundings::profile_name`] gives, if it exists.
    pub profile: Option<InstallProfile>,
    /// The BareMetalHost that it is paired with.
    pub bare_metal_host: Option<BareMetalHost>,
}

impl Surroundings {
    /// The InstallProfile that `agent` would get: its pool's, the one wished for, its own, or its InfraEnv's.
    pub fn profile_name(&self, agent: &Agent, intent: &Intent) -> Option<String> {
        let wished = match intent {
            Intent::Approve(wishes) | Intent::Reinstall(wishes) => wishes.profile.clone(),
            Intent::Retry | Intent::Retire { .. } => None,
        };
        let pools = agent.binding().map(|binding| binding.profile.clone());
        pools.or(wished).or(agent.spec.request().profile).or(self.infra_env_profile.clone())
    }

    pub(super) fn has_bmc(&self) -> bool {
        self.bare_metal_host.as_ref().is_some_and(BareMetalHost::is_managed)
    }
}

/// What a BMC is asked to do with the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Power {
    /// Boot the ISO, cutting the power of whatever runs there.
    RestartIntoIso,
    /// Switch it off once its disks are erased.
    OffWhenErased,
}

/// All that a decision would do.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Proposal {
    /// The decision.
    pub intent: Intent,
    /// The host, as it is now.
    pub host: HostSummary,
    /// The disks that it erases.
    pub erases: Vec<DiskView>,
    /// The disks that a retirement names, as they were last reported. A second decision erases them, in the live image.
    pub erases_later: Vec<DiskView>,
    /// The host's other disks.
    pub keeps: Vec<DiskView>,
    /// The InstallProfile that is written.
    pub profile: Option<String>,
    /// The installed system's role.
    pub role: Option<String>,
    /// The installed system's name.
    pub hostname: Option<String>,
    /// What happens to the machine's power.
    pub power: Option<Power>,
    /// What the host would still wait for.
    pub waits: Vec<String>,
    /// The same for two proposals only if they do the same to the same disks, with the same contents.
    pub seal: String,
    /// Merge patches of the Agent's spec. The service must take up each before the next is stored.
    #[serde(skip)]
    pub spec_patches: Vec<Value>,
    /// A merge patch of the BareMetalHost, to be stored after those.
    #[serde(skip)]
    pub bare_metal_patch: Option<Value>,
}

/// What `intent` would do to `agent`, or why it cannot be done.
pub fn propose(
    agent: &Agent,
    surroundings: &Surroundings,
    intent: &Intent,
) -> Result<Proposal, String> {
    let mut forecast = Forecast::new(agent, surroundings)?;
    let mut proposal = Proposal {
        intent: intent.clone(),
        host: HostSummary::of(agent),
        erases: Vec::new(),
        erases_later: Vec::new(),
        keeps: Vec::new(),
        profile: None,
        role: None,
        hostname: None,
        power: None,
        waits: Vec::new(),
        seal: String::new(),
        spec_patches: Vec::new(),
        bare_metal_patch: None,
    };
    let pinned = match intent {
        Intent::Retire { disks, all_disks } => {
            retiring::plan(&mut forecast, &mut proposal, disks, *all_disks)?
        }
        _ => Vec::from_iter(installing::plan(&mut forecast, &mut proposal)?),
    };
    for disk in agent.hardware().into_iter().flat_map(|hardware| &hardware.disks) {
        let is_pinned = pinned.iter().any(|pin| pin.identity.matches(&disk.into()));
        let list = if is_pinned { &mut proposal.erases } else { &mut proposal.keeps };
        list.push(DiskView::of(agent, disk));
    }
    proposal.keeps.retain(|disk| proposal.erases_later.iter().all(|later| later.id != disk.id));
    proposal.spec_patches = forecast.patches;
    let Proposal { profile, role, hostname, spec_patches, bare_metal_patch, .. } = &proposal;
    let holdings: Vec<_> = proposal.erases.iter().map(|disk| &disk.holds).collect();
    let (disks, system) = ((&agent.metadata.uid, pinned, holdings), (profile, role, hostname));
    // A name says little: the profile may have got another image, and the BareMetalHost another BMC.
    let edition = |object: &ObjectMeta| (object.uid.clone(), object.generation);
    let image = profile.as_ref().and(surroundings.profile.as_ref()).map(|it| edition(&it.metadata));
    let machine = bare_metal_patch.as_ref().zip(surroundings.bare_metal_host.as_ref());
    let machine = machine.map(|(patch, host)| (patch, edition(&host.metadata)));
    let effect = json!([disks, system, image, proposal.power, spec_patches, machine]);
    proposal.seal = Secret::new(effect.to_string()).hash();
    Ok(proposal)
}
