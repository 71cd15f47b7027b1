//! How far a machine has come in a network boot.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The annotation of a replica's Lease that holds its [`Report`].
pub const REPORT_ANNOTATION: &str = "muster.internal/netboot.v1";

/// The last thing that a machine asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum Step {
    /// It asked by DHCP, and was not answered.
    Ignored,
    /// It was told what to boot.
    Offered,
    /// It asked for a boot loader.
    Loader,
    /// The boot loader runs, and asked for its script.
    Script,
    /// It asked for the kernel.
    Kernel,
    /// It asked for the live system.
    Initrd,
}

/// Where one machine's network boot stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct NetworkBoot {
    /// The last thing that it asked for.
    pub step: Step,
    /// When it did.
    pub time: Timestamp,
    /// Why it was not answered.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// A sentence, with what to look at if the machine has come no further.
impl fmt::Display for NetworkBoot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (event, advice) = match self.step {
            Step::Ignored => {
                return write!(
                    out,
                    "At {} it asked to boot, and was not answered, as {}",
                    self.time, self.reason
                );
            }
            Step::Offered => (
                "was offered a boot loader",
                "check that the site's DHCP server gives it an address and no boot file, and that no firewall is in the way",
            ),
            Step::Loader => ("fetched a boot loader", "its console shows why that did not start"),
            Step::Script => {
                ("started the boot loader", "its console shows why that did not fetch the kernel")
            }
            Step::Kernel => {
                ("fetched the kernel", "its console shows whether the firmware refused that")
            }
            Step::Initrd => {
                ("fetched the live system", "its console shows what keeps it from the service")
            }
        };
        write!(out, "At {} it {event}. If it comes no further, {advice}", self.time)
    }
}

/// What one replica has seen of network boots since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The interfaces that it answers on, each with its address.
    pub interfaces: Vec<String>,
    /// The machines that asked last, by MAC address.
    pub machines: BTreeMap<String, NetworkBoot>,
}
