//! A decision about one host, worked out in full before anything is stored.

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::forecast::Forecast;
use super::{DiskView, HostSummary, installing, retiring, withdrawing};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{
    Action, Agent, AgentClassification, BareMetalHost, InfraEnv, InstallProfile, LocalReference,
};

use crate::Rejection;
use crate::RootDeviceHints;
use crate::host::actions;
use crate::host::validations::NOT_CONNECTED;

/// What an operator wants of a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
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
    /// Take the approval back, and stop or call off an install, a reinstall or a retirement.
    Withdraw,
}

impl Intent {
    /// Its name among the actions that a host offers.
    pub fn action(&self) -> Action {
        match self {
            Self::Approve(_) => Action::Approve,
            Self::Retry => Action::Retry,
            Self::Reinstall(_) => Action::Reinstall,
            Self::Retire { .. } => Action::Retire,
            Self::Withdraw => Action::Withdraw,
        }
    }
}

/// What to change in an Agent's spec with an approval. What is not given stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wishes {
    /// The role. A host that has a profile and no role becomes a worker.
    pub role: Option<String>,
    /// The disk, by any of its names.
    pub disk: Option<String>,
    /// Describes the disk, in place of its name.
    pub disk_hints: Option<RootDeviceHints>,
    /// A second disk, to be one RAID 1 array with it, or `none`.
    pub mirror_disk: Option<String>,
    /// The hostname.
    pub hostname: Option<String>,
    /// The InstallProfile.
    pub profile: Option<String>,
    /// The partitions of the disk to keep, in place of those that the spec names. An empty list keeps none.
    pub keep_partitions: Option<Vec<String>>,
    /// Install although another disk has one of the image's labels.
    pub allow_label_clash: bool,
    /// Whether to install although the image seems to lack one of the host's drivers.
    pub allow_missing_drivers: bool,
}

/// The objects beside an Agent that bear on a decision.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// Its InfraEnv.
    pub infra_env: Option<InfraEnv>,
    /// The InstallProfile that [`Surroundings::profile_name`] gives, if it exists.
    pub profile: Option<InstallProfile>,
    /// The BareMetalHost that it is paired with.
    pub bare_metal_host: Option<BareMetalHost>,
    /// The AgentClassifications of its namespace.
    pub classes: Vec<AgentClassification>,
}

impl Surroundings {
    /// The InstallProfile that `agent` would get: its pool's, the one wished for, its own, or its InfraEnv's.
    pub fn profile_name(&self, agent: &Agent, intent: &Intent) -> Option<String> {
        let wished = match intent {
            Intent::Approve(wishes) | Intent::Reinstall(wishes) => wishes.profile.clone(),
            Intent::Retry | Intent::Retire { .. } | Intent::Withdraw => None,
        };
        let pools = agent.binding().map(|binding| binding.profile.clone());
        let own = LocalReference::name_in(&agent.spec.install_profile_ref);
        let shared = self
            .infra_env
            .as_ref()
            .and_then(|it| LocalReference::name_in(&it.spec.install_profile_ref));
        pools.or(wished).or(own.or(shared).map(str::to_owned))
    }

    pub(super) fn has_bmc(&self) -> bool {
        self.bare_metal_host.as_ref().is_some_and(BareMetalHost::is_managed)
    }
}

/// What a BMC or a resident is asked to do with the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Power {
    /// Shut down whatever runs there, and boot the discovery image.
    RestartIntoIso,
    /// Switch it off once its disks are erased.
    OffWhenErased,
}

/// All that a decision would do.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    /// The decision.
    pub intent: Intent,
    /// The host, as it is now.
    pub host: HostSummary,
    /// The disks that it erases.
    pub erases: Vec<DiskView>,
    /// The disks that a retirement names, as they were last reported. A second decision erases them, in the live image.
    pub erases_later: Vec<DiskView>,
    /// The blank disks of a spare, of which a pool that takes the host erases one.
    pub may_erase: Vec<DiskView>,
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
    /// What a withdrawal stops, and what it leaves.
    pub notes: Vec<String>,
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
) -> Result<Proposal, Rejection> {
    let mut forecast = Forecast::new(agent, surroundings);
    actions::check(intent.action(), &forecast.host, &forecast.request(), &forecast.context)?;
    let mut proposal = Proposal {
        intent: intent.clone(),
        host: HostSummary::of(agent),
        erases: Vec::new(),
        erases_later: Vec::new(),
        may_erase: Vec::new(),
        notes: Vec::new(),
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
        Intent::Withdraw => {
            withdrawing::plan(&mut forecast, &mut proposal)?;
            Vec::new()
        }
        Intent::Approve(_) | Intent::Retry | Intent::Reinstall(_) => {
            installing::plan(&mut forecast, &mut proposal)?
        }
    };
    if proposal.power == Some(Power::RestartIntoIso) {
        proposal.waits.retain(|wait| wait != NOT_CONNECTED);
    }
    // A withdrawal promises nothing about a disk that is being written.
    for disk in agent
        .hardware()
        .filter(|_| *intent != Intent::Withdraw)
        .into_iter()
        .flat_map(|hardware| &hardware.disks)
    {
        let is_pinned = pinned.iter().any(|pin| pin.identity.matches(&disk.into()));
        if is_pinned {
            let is_install = intent.action() != Action::Retire;
            proposal.erases.push(DiskView::erased(agent, disk, &forecast.request(), is_install));
        } else {
            proposal.keeps.push(DiskView::of(agent, disk));
        }
    }
    let later = || proposal.erases_later.iter().chain(&proposal.may_erase);
    proposal.keeps.retain(|disk| later().all(|later| later.id != disk.id));
    proposal.spec_patches = forecast.patches;
    let Proposal { profile, role, hostname, spec_patches, bare_metal_patch, .. } = &proposal;
    let holdings: Vec<_> =
        proposal.erases.iter().map(|disk| (&disk.holds, &disk.kept_partitions)).collect();
    let (disks, system) = ((&agent.metadata.uid, pinned, holdings), (profile, role, hostname));
    // A name says little: the profile may have got another image, and the BareMetalHost another BMC.
    let edition = |object: &ObjectMeta| (object.uid.clone(), object.generation);
    let image = profile.as_ref().and(surroundings.profile.as_ref()).map(|it| edition(&it.metadata));
    let machine = bare_metal_patch.as_ref().zip(surroundings.bare_metal_host.as_ref());
    let machine = machine.map(|(patch, host)| (patch, edition(&host.metadata)));
    let spares: Vec<_> = proposal.may_erase.iter().map(|disk| &disk.id).collect();
    let effect = json!([disks, spares, system, image, proposal.power, spec_patches, machine]);
    proposal.seal = Secret::new(effect.to_string()).hash();
    Ok(proposal)
}
