//! The AuditRecord: one entry of the audit log.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::orders::Receipt;
use crate::pin::PinnedDisk;

/// Who did what, and when. The kind belongs to no namespace, so that deleting one loses no record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "muster.internal", version = "v1", kind = "AuditRecord")]
#[kube(doc = "One entry of the audit log: a change of an object, or leave to write a disk.")]
#[kube(printcolumn = r#"{"name":"Time","type":"string","jsonPath":".spec.time"}"#)]
#[kube(printcolumn = r#"{"name":"User","type":"string","jsonPath":".spec.user"}"#)]
#[kube(printcolumn = r#"{"name":"Action","type":"string","jsonPath":".spec.action"}"#)]
#[kube(printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".spec.kind"}"#)]
#[kube(printcolumn = r#"{"name":"Object","type":"string","jsonPath":".spec.name"}"#)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditRecordSpec {
    /// When.
    pub time: Timestamp,
    /// The operator's token. It is empty where the service acted by itself, or was not told by a cluster.
    pub user: String,
    /// The address that the request came from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub address: String,
    /// The program that it came through, by its own word.
    pub client: String,
    /// What was done.
    pub action: AuditAction,
    /// The object's kind.
    pub kind: String,
    /// Its namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The host's name, if it is an Agent.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hostname: String,
    /// That machine's serial number.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub serial: String,
    /// The fields that changed, with those values that cannot be secret; or why the disks could be written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// The disks that are written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disks: Vec<PinnedDisk>,
    /// How a disk was erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
}

/// What an entry of the audit log tells of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuditAction {
    /// An object was made.
    Create,
    /// An object was changed.
    #[default]
    Change,
    /// An object was deleted.
    Delete,
    /// A host got leave to write a system to its disks.
    Install,
    /// A host got leave to erase a disk.
    Erase,
    /// It has erased that disk.
    Erased,
}

impl AuditRecord {
    /// The label that holds `spec.namespace`, by which a namespace's records are listed.
    pub const NAMESPACE_LABEL: &str = "muster.internal/namespace";

    /// A record that the API gives a name, unless it is given one.
    pub fn of(spec: AuditRecordSpec) -> Self {
        let labels = [(Self::NAMESPACE_LABEL.into(), spec.namespace.clone())];
        let generate_name = Some(format!("{}-", spec.time.strftime("%Y%m%d-%H%M%S")));
        let metadata = kube::api::ObjectMeta {
            generate_name,
            labels: Some(labels.into()),
            ..Default::default()
        };
        Self { metadata, spec }
    }
}
