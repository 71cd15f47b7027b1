//! What the console's lists show of each kind. Its `types.d.ts` has the same shapes.

use crate::Profile;
use crate::operator::{HostSummary, Switch, cluster, power_patch, roll_call, switch_deadline};
use kube::ResourceExt;
use kube::core::Selector;
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::resources::{
    Agent, BareMetalHost, Condition, HostedCluster, InfraEnv, InstallProfile, KubernetesRelease,
    LocalReference, NodePool, labels,
};
use serde::Serialize;
use serde_json::json;

/// An object that the console lists.
pub trait Listed {
    /// The name of its list.
    const LIST: &str;

    /// Its row there.
    fn row(&self) -> impl Serialize;
}

impl Listed for Agent {
    const LIST: &str = "hosts";

    fn row(&self) -> impl Serialize {
        HostSummary::of(self)
    }
}

impl Listed for InfraEnv {
    const LIST: &str = "infraEnvs";

    fn row(&self) -> impl Serialize {
        let status = self.status.clone().unwrap_or_default();
        json!({
            "namespace": self.namespace(),
            "name": self.name_any(),
            "profile": LocalReference::name_in(&self.spec.install_profile_ref),
            "approvesByItself": self.spec.agent_approval.as_ref().is_some_and(|it| it.auto_approve),
            "isoURL": status.iso_download_url,
            "ipxeURL": status.boot_artifacts.map(|artifacts| artifacts.ipxe_script),
            "createdTime": status.created_time,
            "image": Condition::find(&status.conditions, "ImageCreated"),
        })
    }
}

impl Listed for InstallProfile {
    const LIST: &str = "profiles";

    fn row(&self) -> impl Serialize {
        let profile = Profile::of(self);
        let conditions = self.status.as_ref().map_or(&[][..], |status| &status.conditions);
        json!({
            "namespace": self.namespace(),
            "name": self.name_any(),
            // The rest of a URL may hold a login.
            "file": self.spec.image.url.split('?').next().and_then(|it| it.rsplit('/').next()),
            "firstBoot": self.spec.first_boot,
            "hasResident": self.spec.resident == Some(true),
            "objection": crate::first_boot_objection(&profile),
            "problem": profile.image.err(),
            "ready": Condition::find(conditions, "Ready"),
        })
    }
}

impl Listed for HostedCluster {
    const LIST: &str = "clusters";

    fn row(&self) -> impl Serialize {
        let url = self.control_plane().map(|it| &it.url).filter(|url| !url.is_empty());
        json!({
            "namespace": self.namespace(),
            "name": self.name_any(),
            "kind": cluster::kind(self),
            "version": cluster::version(self),
            "state": cluster::state(self),
            "release": self.release(),
            "address": url.or(self.spec.api_server_address.as_ref()),
        })
    }
}

impl Listed for KubernetesRelease {
    const LIST: &str = "releases";

    fn row(&self) -> impl Serialize {
        json!({
            "name": self.name_any(),
            "distribution": self.spec.distribution.name(),
            "version": self.status.as_ref().map(|status| &status.version),
            "problem": crate::clusters::release::ready(self).err().map(|why| why.0),
        })
    }
}

impl Listed for NodePool {
    const LIST: &str = "pools";

    fn row(&self) -> impl Serialize {
        let status = self.status.clone().unwrap_or_default();
        json!({
            "namespace": self.namespace(),
            "name": self.name_any(),
            "cluster": self.spec.cluster_name,
            "role": self.spec.role,
            "profile": self.spec.install_profile_ref.name,
            "wanted": self.spec.replicas,
            "readyNodes": status.replicas,
            "autoscaling": self.spec.autoscaling,
            "version": status.version,
            "ready": Condition::find(&status.conditions, "Ready"),
            "selector": self.spec.agent_label_selector.clone().and_then(|it| Selector::try_from(it).ok()).map(|it| it.to_string()),
            "unfit": status.unfit,
            "updatedNodes": status.updated_replicas,
            "rollout": status.rollout,
            "isPaused": self.spec.paused_until.is_some(),
            "withheldRepair": status.withheld_repair,
        })
    }
}

impl Listed for BareMetalHost {
    const LIST: &str = "machines";

    fn row(&self) -> impl Serialize {
        let status = self.status.clone().unwrap_or_default();
        let provisioned = Condition::find(&status.conditions, "Provisioned");
        // Whether it is missing changes with its Agent, and is in the feed's overview.
        let if_missing = roll_call([self], []).missing.pop();
        let has_answered = self.is_managed()
            && provisioned.is_some()
            && if_missing.as_ref().is_none_or(|it| it.power != "unknown");
        let fitting: &[_] = match self.spec.online {
            true => &[("restart", Switch::Restart), ("off", Switch::Off)],
            false => &[("on", Switch::On)],
        };
        let switches = fitting.iter().filter(|(_, switch)| power_patch(self, *switch).is_ok());
        json!({
            "namespace": self.namespace(),
            "name": self.name_any(),
            "generation": self.metadata.generation,
            "mac": self.boot_mac(),
            "serial": self.serial(),
            "bmc": self.spec.bmc.as_ref().map(|bmc| &bmc.address),
            "agent": status.agent,
            "wantsPower": self.spec.online,
            "isOn": has_answered.then_some(status.powered_on),
            "isRestarting": self.annotations().contains_key(REBOOT),
            "switchDeadline": switch_deadline(self),
            "labels": labels::listed(self.annotations()),
            "isRetired": self.is_retired(),
            "bootsISO": self.infra_env().is_some() && !provisioned.is_some_and(Condition::is_true),
            "needsConsent": provisioned.is_some_and(|it| it.reason == "ConsentNeeded"),
            "whyMissing": if_missing.map(|it| it.reason),
            "error": status.error_message,
            "switches": switches.map(|(name, _)| name).collect::<Vec<_>>(),
        })
    }
}
