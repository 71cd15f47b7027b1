//! Metal3's BareMetalHost: a machine that Muster boots through its BMC, or waits for.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hardware_details::HardwareDetails;
use super::{Condition, LocalReference, any_object};
use crate::record::RootDeviceHints;

/// A machine's BMC, and what is asked of the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "metal3.io",
    version = "v1alpha1",
    kind = "BareMetalHost",
    shortname = "bmh",
    shortname = "bmhost"
)]
#[kube(
    namespaced,
    status = "BareMetalHostStatus",
    doc = "A machine that Muster boots through its BMC."
)]
#[kube(
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.operationalStatus","priority":1}"#
)]
#[kube(printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.provisioning.state"}"#)]
#[kube(printcolumn = r#"{"name":"Consumer","type":"string","jsonPath":".spec.consumerRef.name"}"#)]
#[kube(
    printcolumn = r#"{"name":"BMC","type":"string","jsonPath":".spec.bmc.address","priority":1}"#
)]
#[kube(printcolumn = r#"{"name":"Online","type":"string","jsonPath":".spec.online"}"#)]
#[kube(printcolumn = r#"{"name":"Error","type":"string","jsonPath":".status.errorType"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct BareMetalHostSpec {
    /// Whether the machine should be switched on.
    pub online: bool,
    /// Its BMC. Without one, someone else boots the machine, and its Agent is paired but not approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc: Option<BmcAccess>,
    /// The address of one of its ports. It guards against a mistyped BMC address, and finds the Agent of a machine
    /// that was booted some other way. It is needed for a network boot, and where there is no BMC.
    #[serde(rename = "bootMACAddress", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^$|^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$"))]
    pub boot_mac_address: Option<String>,
    /// The firmware interface to boot the ISO with. Without it, the machine's own is left as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["UEFI", "UEFISecureBoot", "legacy"]))]
    pub boot_mode: Option<String>,
    /// Which disk to install to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_device_hints: Option<RootDeviceHints>,
    /// Someone else installs this machine: manage its power, and nothing more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub externally_provisioned: Option<bool>,
    /// Never switch the machine off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_power_off: Option<bool>,
    /// With this object's `metadata.uid` as its value, lets one install overwrite a disk that is not blank. It counts
    /// only where an operator sets it, and not from a manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erase_once: Option<String>,
    /// Keep the machine off once its Agent has nothing left to erase, and approve no Agent of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retired: Option<bool>,
    /// For people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Who uses the machine. It is shown, and has no other effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer_ref: Option<Opaque>,
    /// Muster never cleans a disk unasked, so `metadata` has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["metadata", "disabled"]))]
    pub automated_cleaning_mode: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware_profile: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspection_mode: Option<String>,
    /// Muster cannot obey this, so it holds the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preprovisioning_network_data_name: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_deploy: Option<Opaque>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firmware: Option<Opaque>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Opaque>,
    /// Muster cannot obey this, so it holds the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<Opaque>,
    /// Muster cannot obey this, so it holds the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_data: Option<Opaque>,
    /// Muster cannot obey this, so it holds the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<Opaque>,
    /// Muster cannot obey this, so it holds the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raid: Option<Opaque>,
    /// Muster cannot obey this, so it holds the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_interfaces: Option<Vec<Opaque>>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taints: Option<Vec<Opaque>>,
}

/// An object that is kept as it was written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Opaque(#[schemars(schema_with = "any_object")] pub Value);

impl BareMetalHostSpec {
    /// The fields that Muster does not act on, each with whether it is set.
    pub fn ignored_fields(&self) -> Vec<(&str, bool)> {
        vec![
            ("automatedCleaningMode", self.automated_cleaning_mode.as_deref() == Some("metadata")),
            ("bootMode's Secure Boot", self.boot_mode.as_deref() == Some("UEFISecureBoot")),
            ("architecture", self.architecture.is_some()),
            ("hardwareProfile", self.hardware_profile.is_some()),
            ("inspectionMode", self.inspection_mode.is_some()),
            ("preprovisioningNetworkDataName", self.preprovisioning_network_data_name.is_some()),
            ("customDeploy", self.custom_deploy.is_some()),
            ("firmware", self.firmware.is_some()),
            ("image", self.image.is_some()),
            ("metaData", self.meta_data.is_some()),
            ("networkData", self.network_data.is_some()),
            ("userData", self.user_data.is_some()),
            ("raid", self.raid.is_some()),
            ("networkInterfaces", self.network_interfaces.is_some()),
            ("taints", self.taints.is_some()),
        ]
    }
}

/// How to reach a BMC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BmcAccess {
    /// Such as `redfish-virtualmedia://192.0.2.7/redfish/v1/Systems/1`. `redfish://`, `ipmi://` and a bare address, which
    /// means IPMI, boot by the network.
    pub address: String,
    /// A Secret with the keys `username` and `password`.
    pub credentials_name: String,
    /// Take any certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_certificate_verification: Option<bool>,
    /// Take only the certificate with this SHA-256 fingerprint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_fingerprint: Option<String>,
    /// A Secret whose key `ca.crt` has the CAs to trust instead of the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_ref: Option<LocalReference>,
}

/// How a machine and its BMC stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BareMetalHostStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `OK`, `discovered`, `error` or `detached`.
    pub operational_status: String,
    /// Whether the machine was on when its BMC was last asked.
    pub powered_on: bool,
    /// Where the machine is on its way to being installed.
    pub provisioning: Provisioning,
    /// Which kind of work failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_type: Option<String>,
    /// Why.
    pub error_message: String,
    /// How often in a row.
    pub error_count: i64,
    /// `Provisioned` says what the machine waits for. The others of Metal3's follow from the state and the error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The Agent that is this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// What that Agent last reported, in Metal3's shape.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware: Option<HardwareDetails>,
    /// What the BMC says of the machine's health.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<BmcHealth>,
    /// How far its latest network boot has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_boot: Option<crate::netboot::NetworkBoot>,
    /// What has been done to the machine.
    pub history: BmcHistory,
}

/// What a BMC says of its machine's health.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BmcHealth {
    /// `OK`, `Warning` or `Critical`, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// The drives that have failed, or that predict their failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_drives: Vec<String>,
    /// The latest warning that has come into its event log since Muster first read that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_entry: Option<String>,
    /// The time of the newest entry that has been read, by the BMC's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_read_to: Option<Timestamp>,
}

/// Where a machine is on its way to being installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Provisioning {
    /// `unmanaged`, `registering`, `available`, `provisioning`, `provisioned` or `externally provisioned`.
    pub state: String,
}

/// What has been done to a machine, so that a restarted service does none of it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BmcHistory {
    /// When it was switched on with the ISO, if that is still in its drive.
    #[serde(rename = "isoBootTime", skip_serializing_if = "Option::is_none")]
    pub iso_boot_time: Option<Timestamp>,
    /// Whether the BMC has asked for that ISO.
    #[serde(rename = "isoFetched")]
    pub iso_fetched: bool,
    /// The install after which the ISO was ejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ejected_for: Option<String>,
    /// The install after which it came back to the ISO and was restarted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_for: Option<String>,
    /// The start of the fence for which the BMC has confirmed that the machine is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fenced_for: Option<Timestamp>,
    /// Whether the consent to overwrite a disk that is not blank has been used.
    pub consent_spent: bool,
    /// The BMC and the version of the Secret that it refused. They are not tried again, lest the account be locked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_login: Option<String>,
}
