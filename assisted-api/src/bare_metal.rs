//! What a BareMetalHost's annotations and fields say.

use kube::ResourceExt;

use crate::config::Secret;
use crate::enrolment::BootedBy;
use crate::resources::{BareMetalHost, labels};
use crate::text;

/// What the annotations for a BareMetalHost's Agent begin with.
pub const ANNOTATION_PREFIX: &str = "bmac.agent-install.openshift.io";

/// The annotation that gives the Agent its hostname.
pub const HOSTNAME: &str = "bmac.agent-install.openshift.io/hostname";

/// The annotation that gives the Agent its role.
pub const ROLE: &str = "bmac.agent-install.openshift.io/role";

/// Restarts the machine once, and is then removed. With a `/suffix` it keeps the machine off for as long as it is there.
pub const REBOOT: &str = "reboot.metal3.io";

/// Has a machine without a BMC woken over the network once, and is then removed.
pub const WAKE: &str = "muster.internal/wake";

/// The time at which a restart or a switching off is called off, if the BMC has not done it.
pub const SWITCH_DEADLINE: &str = "muster.internal/switch-deadline";

/// The same as `spec.eraseOnce`.
pub const ERASE_ONCE: &str = "muster.internal/erase-once";

/// The serial number that the machine must have. One that gives another is neither booted nor paired.
pub const SERIAL: &str = "muster.internal/serial";

/// The same as `spec.retired`.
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
        self.spec.retired == Some(true) || self.annotations().contains_key(RETIRED)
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

    /// What a machine that boots its BMC's own ISO enrols with.
    pub fn booted_by(&self) -> Option<BootedBy> {
        let address = &self.spec.bmc.as_ref().filter(|_| self.has_bmc())?.address;
        let mut bmc = Secret::new(address).hash();
        bmc.truncate(16);
        Some(BootedBy { bare_metal_host: self.name_any(), bmc })
    }

    /// Whether a consent to overwrite its disk is given, in either spelling, and is not spent yet.
    pub fn has_consent(&self) -> bool {
        let is_spent = self.status.as_ref().is_some_and(|status| status.history.consent_spent);
        let given = [self.spec.erase_once.as_ref(), self.annotations().get(ERASE_ONCE)];
        !is_spent && self.metadata.uid.as_ref().is_some_and(|uid| given.contains(&Some(uid)))
    }

    /// What its annotation `name`, such as `role`, gives its Agent.
    pub fn agent_field(&self, name: &str) -> Option<&str> {
        self.annotations().get(&format!("{ANNOTATION_PREFIX}/{name}")).map(String::as_str)
    }

    /// Whether the host must not reboot yet after the install `id`, because its ISO is about to be ejected.
    pub fn is_ejecting_after(&self, id: &str) -> bool {
        let ejected_for =
            self.status.as_ref().and_then(|status| status.history.ejected_for.as_deref());
        self.is_managed() && self.infra_env().is_some() && ejected_for != Some(id)
    }

    /// Whether `name` is its name, serial number or boot MAC address, in any case or spelling.
    pub fn is_named(&self, name: &str) -> bool {
        let names = self.metadata.name.as_deref().into_iter().chain(self.serial());
        names.chain(self.agent_field("hostname")).any(|known| known.eq_ignore_ascii_case(name))
            || self.boot_mac().is_some_and(|mac| text::is_same_mac(&mac, name))
    }
}
