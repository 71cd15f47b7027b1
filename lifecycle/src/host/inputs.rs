//! What the lifecycle is told: the operator's request, and the host's surroundings.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use muster_assisted_api::Architecture;
use muster_assisted_api::keep::Filter;
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::record::{Finding, ImageCheck};
use muster_assisted_api::resources::{
    Agent, AgentSpec, BareMetalHost, Condition, InfraEnv, InstallProfile, LocalReference, labels,
};
use muster_assisted_api::static_network::AppliedNetwork;

use super::expectation::Expectation;
use super::role;
use crate::holds::{self, Hold};
use crate::managers::{self, Editor};
use crate::{EraseRequest, ImageFacts, Minimum, Requester, Role, RootDeviceHints};

/// What the operator asks of a host: its Agent's spec.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// Whether it may be installed.
    pub approved: bool,
    /// The role, as written.
    pub role: String,
    /// The name to give it; empty for the one that it reports.
    pub hostname: String,
    /// The disk to install to; empty for no choice.
    pub disk: String,
    /// Describes the disk where none is named.
    pub hints: RootDeviceHints,
    /// The fingerprint that the disk must have.
    pub fingerprint: Option<String>,
    /// The disk to mirror it on; empty for the profile's choice.
    pub mirror: String,
    /// The fingerprint that this one must have.
    pub mirror_fingerprint: Option<String>,
    /// The names of disks that are not to be written.
    pub protected_disks: Vec<String>,
    /// The partitions of the installation disk that are to stay.
    pub keep: Vec<Filter>,
    /// Its own InstallProfile.
    pub profile: Option<String>,
    /// An install needs this to be above the last one spent.
    pub generation: i64,
    /// The install that may be overwritten.
    pub replace_install_id: Option<String>,
    /// Whether to install although another disk has the image's labels.
    pub allow_label_clash: bool,
    /// Whether to install although the image seems to lack one of the host's drivers.
    pub allow_missing_drivers: bool,
    /// Whether it is to be taken out of service.
    pub retire: bool,
    /// Disks to erase.
    pub erase: Option<EraseRequest>,
    /// The older record that this machine is to take back.
    pub readopt: Option<String>,
    /// Why it is in maintenance.
    pub maintenance: Option<String>,
    /// The boot that its resident may end, for a reinstall or a retirement.
    pub recall: Option<String>,
    /// The fields that hold its install.
    pub holds: Vec<Hold>,
    /// Who asked for each part.
    pub editors: Editors,
}

/// Who last set each part of a request, where that is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Editors {
    /// The approval.
    pub approved: Option<Editor>,
    /// The disk's name, or else the hints.
    pub disk: Option<Editor>,
    /// The mirror's name.
    pub mirror: Option<Editor>,
    /// The fingerprint.
    pub fingerprint: Option<Editor>,
    /// The install generation.
    pub generation: Option<Editor>,
    /// The install that may be overwritten.
    pub replace_install_id: Option<Editor>,
    /// The retirement.
    pub retire: Option<Editor>,
    /// The disks to erase.
    pub erase: Option<Editor>,
}

impl Request {
    /// What the spec of `agent` asks for.
    pub fn of(agent: &Agent) -> Self {
        let mut request = Self::read(agent, &agent.spec, managers::of_spec(&agent.metadata));
        // The release before this one paired under no manager's name, and may still lead while replicas are upgraded.
        let may_be_a_pairings = agent.paired_with().is_some()
            && !agent.annotations().contains_key(labels::MANUAL_APPROVAL)
            && agent.record().is_none_or(|record| !record.was_approved);
        if let Some(editor) = request.editors.approved.as_mut().filter(|_| may_be_a_pairings) {
            editor.is_deliberate &= !matches!(editor.manager.as_str(), "" | "unknown");
        }
        request
    }

    /// What `agent` would ask for with `spec`, whose fields have these `editors`.
    pub(crate) fn read(
        agent: &Agent,
        spec: &AgentSpec,
        mut editors: BTreeMap<String, Editor>,
    ) -> Self {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let mut erase = spec.erase.clone();
        // The released way to ask for a retirement.
        let names_no_disk = erase
            .take_if(|it| it.disks.is_empty() && Some(&it.agent_uid) == agent.metadata.uid.as_ref())
            .is_some();
        let disk_field =
            match (given(&spec.installation_disk_path), given(&spec.installation_disk_id)) {
                (Some(_), _) => "installation_disk_path",
                (None, Some(_)) => "installation_disk_id",
                (None, None) => "rootDeviceHints",
            };
        Self {
            approved: spec.approved,
            role: spec.role.clone(),
            hostname: given(&spec.hostname).unwrap_or_default(),
            disk: spec.disk().into(),
            hints: spec.root_device_hints.as_deref().cloned().unwrap_or_default(),
            fingerprint: given(&spec.disk_fingerprint).map(|text| text.trim().into()),
            mirror: given(&spec.mirror_disk).unwrap_or_default(),
            mirror_fingerprint: given(&spec.mirror_disk_fingerprint).map(|text| text.trim().into()),
            protected_disks: spec.protected_disks.clone().unwrap_or_default(),
            keep: holds::keep_filters(spec),
            profile: LocalReference::name_in(&spec.install_profile_ref).map(str::to_owned),
            generation: spec.install_generation.unwrap_or(1),
            replace_install_id: given(&spec.replace_install_id),
            allow_label_clash: spec.allow_label_clash.unwrap_or(false),
            allow_missing_drivers: spec.allow_missing_drivers.unwrap_or(false),
            retire: spec.retire == Some(true) || names_no_disk,
            erase,
            readopt: given(&spec.readopt),
            maintenance: given(&spec.maintenance),
            recall: given(&spec.recall),
            holds: holds::of_agent(spec),
            editors: Editors {
                approved: editors.remove("approved"),
                disk: editors.remove(disk_field),
                mirror: editors.remove("mirrorDisk"),
                fingerprint: editors
                    .remove("diskFingerprint")
                    .or(editors.remove("mirrorDiskFingerprint")),
                generation: editors.remove("installGeneration"),
                replace_install_id: editors.remove("replaceInstallID"),
                retire: editors.remove(if names_no_disk { "erase" } else { "retire" }),
                erase: editors.remove("erase"),
            },
        }
    }
}

/// An InstallProfile, as far as the lifecycle needs it.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Its image, or why that cannot be installed now.
    pub image: Result<ImageFacts, String>,
    /// How the image takes its first-boot data.
    pub first_boot: FirstBootKind,
    /// Which disk to take where the Agent names none.
    pub hints: RootDeviceHints,
    /// Which disk to mirror that on, where the Agent names none.
    pub mirror_hints: RootDeviceHints,
    /// What each role needs.
    pub minimums: BTreeMap<Role, Minimum>,
    /// Whether it changes the kernel's arguments.
    pub has_kernel_arguments: bool,
    /// The checks of its image that hold no host back.
    pub skipped_checks: Vec<ImageCheck>,
    /// Whether its hosts get the resident.
    pub has_resident: bool,
}

impl Profile {
    /// What the lifecycle reads of `object`, with its `spec.image`.
    pub fn of(object: &InstallProfile) -> Self {
        Self::for_host(object, Architecture::default())
    }

    /// The same with the image for a host of `architecture`.
    pub fn for_host(object: &InstallProfile, architecture: Architecture) -> Self {
        let (listed, _) = object.spec.image_for(architecture);
        let status = object
            .status
            .as_ref()
            .filter(|it| it.observed_generation == object.metadata.generation);
        let image = match status.and_then(|it| {
            Some((Condition::find(&it.conditions, "Ready")?, it.image_under(listed)))
        }) {
            Some((ready, Some(image))) if ready.is_true() => Ok(image.clone()),
            Some((ready, _)) => Err(ready.message.clone()),
            None => Err("its image has not been checked yet".into()),
        };
        Self {
            image,
            first_boot: object.spec.first_boot,
            hints: object.spec.root_device_hints.clone().unwrap_or_default(),
            mirror_hints: object.spec.mirror_device_hints.clone().unwrap_or_default(),
            minimums: object.spec.minimums().unwrap_or_default(),
            has_kernel_arguments: !object.spec.kernel_arguments.is_empty(),
            skipped_checks: object.spec.skip_checks.clone(),
            has_resident: object.spec.resident == Some(true),
        }
    }
}

/// What the BMC of a host can do, and what it says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BmcView {
    /// Whether it would switch the machine, and boot it into discovery.
    pub is_usable: bool,
    /// Its word on the machine's health.
    pub finding: Finding,
    /// The start of the fence for which the machine is off.
    pub fenced_for: Option<Timestamp>,
}

/// A host's surroundings.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The time.
    pub now: Timestamp,
    /// Whether the host has been heard from lately.
    pub connected: bool,
    /// When it was last heard, if that is known.
    pub last_heard: Option<Timestamp>,
    /// Whether the store adds the operator's token to the name of a field manager.
    pub names_users: bool,
    /// Whether its InfraEnv demands a fingerprint for every disk that holds anything.
    pub requires_fingerprint: bool,
    /// The fields of its InfraEnv and its BareMetalHost that hold its install.
    pub holds: Vec<Hold>,
    /// Whether it is paired with a BareMetalHost that has it installed, and gives it no role.
    pub bare_metal_host_has_no_role: bool,
    /// Its Agent's uid.
    pub agent_uid: String,
    /// The InstallProfile that the host's InfraEnv names now.
    pub infra_env_profile: Option<String>,
    /// Those of the profiles named here or in the request that exist.
    pub profiles: BTreeMap<String, Profile>,
    /// Another host that is approved or installed with the same hostname.
    pub hostname_rival: Option<String>,
    /// The static network that the InfraEnv's ISO now has for this host.
    pub static_network: Option<AppliedNetwork>,
    /// Why an install that is otherwise ready cannot start now.
    pub delay: Option<String>,
    /// Its BMC, if Muster manages one.
    pub bmc: Option<BmcView>,
    /// Whether its resident has been heard from lately.
    pub hears_resident: bool,
    /// For a pool's host: the InstallProfile that the pool names now.
    pub pools_profile: Option<String>,
    /// What its classes expect of its hardware.
    pub expectations: Vec<Expectation>,
}

impl Context {
    /// What the objects beside `agent` say of it. The caller adds what only it knows.
    pub fn of(
        agent: &Agent,
        infra_env: Option<&InfraEnv>,
        machine: Option<&BareMetalHost>,
    ) -> Self {
        let spec = infra_env.map(|object| &object.spec);
        let mut holds = infra_env.map(holds::of_infra_env).unwrap_or_default();
        holds.extend(
            machine.into_iter().flat_map(|it| holds::of_bare_metal_host(it, agent.hardware())),
        );
        // Before the pairing, the Agent still lacks the name and the hints that its BareMetalHost has for it.
        let paired = machine.filter(|it| agent.paired_with() == it.metadata.name.as_deref());
        Self {
            bare_metal_host_has_no_role: paired.is_some_and(|it| {
                it.infra_env().is_some()
                    && !it.is_retired()
                    && it.agent_field("role").is_none_or(role::is_open)
            }),
            agent_uid: agent.uid().unwrap_or_default(),
            infra_env_profile: spec
                .and_then(|it| LocalReference::name_in(&it.install_profile_ref))
                .map(str::to_owned),
            requires_fingerprint: spec.is_some_and(|it| it.require_disk_fingerprint == Some(true)),
            holds,
            bmc: paired.and_then(crate::bare_metal::health::view),
            hears_resident: agent.record().is_some_and(|record| record.live_resident().is_some()),
            ..Self::default()
        }
    }

    pub(super) fn requester(&self, editor: Option<&Editor>) -> Requester {
        editor.map(|editor| editor.requester(self.names_users)).unwrap_or_default()
    }
}
