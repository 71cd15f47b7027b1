//! The labels that Muster puts on an Agent.

use std::collections::BTreeMap;

use crate::hardware::Hardware;
use crate::text::{is_name, label_value};

/// Names the InfraEnv that an Agent came from.
pub const INFRA_ENV: &str = "infraenvs.agent-install.openshift.io";

/// Names the BareMetalHost that an Agent is paired with.
pub const BARE_METAL_HOST: &str = "agent-install.openshift.io/bmh";

/// The annotation that says the same in full, as a name can be too long for a label.
pub const PAIRED_WITH: &str = "muster.internal/paired-with";

/// On Nodes and Machines: the HostedCluster that owns them.
pub const CLUSTER: &str = "muster.internal/cluster";

/// On Nodes and Machines: their NodePool.
pub const POOL: &str = "muster.internal/pool";

/// Upstream's labels for what a host is made of.
pub fn from_hardware(hardware: &Hardware) -> BTreeMap<String, String> {
    let has_flag = |flag: &str| hardware.cpu.flags.iter().any(|known| known == flag);
    let vendor = &hardware.system_vendor;
    [
        ("cpu-architecture", label_value(&hardware.cpu.architecture)),
        ("cpu-virtenabled", (has_flag("vmx") || has_flag("svm")).to_string()),
        ("host-isvirtual", vendor.is_virtual.to_string()),
        ("host-manufacturer", label_value(&vendor.manufacturer)),
        ("host-productname", label_value(&vendor.product_name)),
        (
            "storage-hasnonrotationaldisk",
            hardware.disks.iter().any(|disk| disk.drive_type == "SSD").to_string(),
        ),
    ]
    .into_iter()
    .map(|(key, value)| (format!("inventory.agent-install.openshift.io/{key}"), value))
    .collect()
}

/// Says why Kubernetes would refuse this label, if it would.
pub fn check(key: &str, value: &str) -> Result<(), String> {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let prefix_is_valid =
        prefix.is_none_or(|prefix| prefix.len() <= 253 && prefix.split('.').all(is_name));
    if prefix_is_valid
        && !name.is_empty()
        && label_value(name) == name
        && label_value(value) == value
    {
        return Ok(());
    }
    Err(format!(
        "{key:?}: {value:?} is not a label; use at most 63 letters, digits and inner '-', '_' or '.'"
    ))
}
