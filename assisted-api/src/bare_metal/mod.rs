//! What to do with a machine that has a BMC, as pure functions.

mod expected;
mod pairing;
mod plan;

pub use expected::expect;
use kube::ResourceExt;
pub use pairing::{BmcFacts, HOSTNAME, ROLE, agent_patch, pair};
pub use plan::{Action, Plan, Situation, plan};

use crate::operator::HostSummary;
use crate::resources::{Agent, BareMetalHost, labels};
use crate::text;

/// Restarts the machine once, and is then removed. With a `/suffix` it keeps the machine off for as long as it is there.
pub const REBOOT: &str = "reboot.metal3.io";

/// With the BareMetalHost's uid as its value, lets one install overwrite a disk that is not blank.
/// No manifest can hold that value, so applying one again renews no consent.
pub const ERASE_ONCE: &str = "muster.internal/erase-once";

/// The serial number that the machine must have. One that gives another is neither booted nor paired.
pub const SERIAL: &str = "muster.internal/serial";

/// Keeps the machine off once its Agent has nothing left to erase, and keeps a pairing from approving it.
pub const RETIRED: &str = "muster.internal/retired";

const PAUSED: &str = "baremetalhost.metal3.io/paused";
const DETACHED: &str = "baremetalhost.metal3.io/detached";

impl BareMetalHost {
    /// Whether it must not be looked at or changed at all.
    pub fn is_paused(&self) -> bool {
        self.annotations().contains_key(PAUSED)
    }

    /// Whether its BMC is to be left alone.
    pub fn is_detached(&self) -> bool {
        self.annotations().contains_key(DETACHED)
    }

    /// Whether it has been retired.
    pub fn is_retired(&self) -> bool {
        self.annotations().contains_key(RETIRED)
    }

    /// Whether it has a BMC that Muster may use.
    pub fn is_managed(&self) -> bool {
        !self.is_paused() && !self.is_detached() && self.has_bmc()
    }

    /// Whether it names a BMC.
    pub fn has_bmc(&self) -> bool {
        self.spec.bmc.as_ref().is_some_and(|bmc| !bmc.address.is_empty())
    }

    /// Whether someone else boots it, and Muster only waits for its Agent.
    pub fn is_expected(&self) -> bool {
        !self.has_bmc()
            && !self.is_detached()
            && self.infra_env().is_some()
            && self.boot_mac().is_some()
    }

    /// Whether pairing approves its Agent. Without a BMC, only the machine's own word says which one it is.
    pub fn approves(&self) -> bool {
        self.has_bmc()
            && !self.is_retired()
            && !self.annotations().contains_key(labels::MANUAL_APPROVAL)
    }

    /// The serial number that the machine must have.
    pub fn serial(&self) -> Option<&str> {
        self.annotations().get(SERIAL).map(|serial| serial.trim()).filter(|it| !it.is_empty())
    }

    /// The InfraEnv whose ISO it boots, if Muster is to install it.
    pub fn infra_env(&self) -> Option<&str> {
        let name = self.labels().get(labels::INFRA_ENV).filter(|name| !name.is_empty())?;
        (self.spec.externally_provisioned != Some(true)).then_some(name)
    }

    /// Its boot MAC address, in lower case.
    pub fn boot_mac(&self) -> Option<String> {
        self.spec
            .boot_mac_address
            .as_deref()
            .filter(|mac| !mac.is_empty())
            .map(str::to_ascii_lowercase)
    }

    /// Whether its BMC is still that of the machine of `agent`. Its status keeps the last Agent's name after it is
    /// pointed at another machine, for as long as the new BMC does not answer.
    pub fn is_paired_with(&self, agent: &Agent) -> bool {
        let is_named = self.status.as_ref().is_some_and(|it| it.agent == agent.metadata.name);
        is_named && self.has_port_of(&HostSummary::of(agent))
    }

    /// Whether its boot MAC address is one of `host`.
    pub fn has_port_of(&self, host: &HostSummary) -> bool {
        self.boot_mac().is_some_and(|mac| host.macs.iter().any(|own| text::is_same_mac(own, &mac)))
    }

    /// Whether the operator has given a consent that is not spent yet.
    pub fn has_consent(&self) -> bool {
        let is_spent = self.status.as_ref().is_some_and(|status| status.history.consent_spent);
        !is_spent
            && self.metadata.uid.is_some()
            && self.annotations().get(ERASE_ONCE) == self.metadata.uid.as_ref()
    }

    /// Whether the host must not reboot yet after the install `id`, because its ISO is about to be ejected.
    pub fn is_ejecting_after(&self, id: &str) -> bool {
        let ejected_for =
            self.status.as_ref().and_then(|status| status.history.ejected_for.as_deref());
        self.is_managed() && self.infra_env().is_some() && ejected_for != Some(id)
    }
}
