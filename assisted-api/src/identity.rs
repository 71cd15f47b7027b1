//! The facts that tell one machine from another.

use serde::{Deserialize, Serialize};

/// What a machine says about itself when it enrols. Placeholder values are left empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    /// The SMBIOS system UUID, in lower case.
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
    /// The system's serial number.
    pub system_serial: String,
    /// The baseboard's serial number.
    pub board_serial: String,
    /// The permanent addresses of the physical NICs, sorted and in lower case. A BMC's virtual NIC is left out.
    pub mac_addresses: Vec<String>,
}
