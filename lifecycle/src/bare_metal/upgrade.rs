//! What the first release left undone, and an upgrade must not set off by itself.

use kube::ResourceExt;
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::resources::BareMetalHost;

/// The only trace that the release left of an address that it refused.
const SCHEME_REFUSED: &str = "unsupported scheme";

/// The error of a host for which [`was_left_for_its_scheme`] holds. Storing it keeps that true.
pub const SCHEME_HELD: &str = "spec.bmc.address had an unsupported scheme before the upgrade, so the machine is left \
    alone; to have it switched and booted, change the scheme to redfish-virtualmedia, or keep it and edit any other field of spec";

/// The warning for an annotation that was removed because of [`may_have_ignored_reboot`].
pub const REBOOT_DROPPED: &str = "The annotation reboot.metal3.io was there before the service started, and may be \
    old. It was removed and the machine was not restarted; set it again to restart the machine";

/// Whether the host's address was refused for its scheme, and its spec has not been edited since.
pub fn was_left_for_its_scheme(host: &BareMetalHost) -> bool {
    host.status.as_ref().is_some_and(|status| {
        status.observed_generation == host.metadata.generation
            && status.error_message.contains(SCHEME_REFUSED)
    })
}

/// Whether a host, as it is found at the start, has a reboot annotation that may have been there for months. The
/// release neither obeyed nor removed one under `disablePowerOff`.
pub fn may_have_ignored_reboot(host: &BareMetalHost) -> bool {
    host.status.is_some()
        && host.spec.disable_power_off == Some(true)
        && host.annotations().contains_key(REBOOT)
}
