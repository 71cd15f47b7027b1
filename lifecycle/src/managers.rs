//! Who last set a field of an object, as `metadata.managedFields` tells.
//!
//! An operator's own edit is a deliberate act on one host. A manifest may be years old, and is applied again and
//! again by tools that look at no disk.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use muster_assisted_api::resources::Agent;
use muster_assisted_api::text;
use serde_json::Value;

use crate::Requester;

/// The field manager with which a BareMetalHost edits its Agent.
pub const PAIRING: &str = "muster-pairing";
/// The field manager with which the service makes an Agent, which `autoApprove` may approve.
pub const ENROLMENT: &str = "muster-enrolment";
/// The field manager of the command line.
pub const COMMAND_LINE: &str = "muster-cli";

/// The embedded store puts this and the operator's token after the name of a field manager.
const AS_USER: &str = " as ";

/// The names of the managers that send manifests by an ordinary update begin with one of these, in any case.
const MANIFEST_TOOLS: [&str; 19] = [
    PAIRING,
    ENROLMENT,
    "kubectl-client-side-apply",
    "kubectl-last-applied",
    "kubectl-create",
    "kubectl-replace",
    "before-first-apply",
    "argocd",
    "helm",
    "kustomize-controller",
    "terraform",
    "opentofu",
    "hashicorp",
    "pulumi",
    "kapp",
    "fleet",
    "config-policy-controller",
    "multicluster-operators",
    "velero",
];

/// A manager that has set one of these sends manifests, whatever it is called.
const MANIFEST_ANNOTATIONS: [&str; 5] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/release-name",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
];

/// Who last set a field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Editor {
    /// The field manager.
    pub manager: String,
    /// Whether that was a patch, an edit, or a client's update of what it had read; and not a manifest or a pairing.
    pub is_deliberate: bool,
}

impl Editor {
    /// An operator's own edit, through `manager`.
    pub fn deliberate(manager: &str) -> Self {
        Self { manager: manager.into(), is_deliberate: true }
    }

    fn of(entry: &ManagedFieldsEntry) -> Self {
        let manager = text::plain(entry.manager.as_deref().unwrap_or_default());
        let name = manager.to_ascii_lowercase();
        let is_manifest = entry.operation.as_deref() != Some("Update")
            || MANIFEST_TOOLS.iter().any(|tool| name.starts_with(tool))
            || MANIFEST_ANNOTATIONS.iter().any(|key| owns_annotation(entry, key));
        Self { manager, is_deliberate: !is_manifest }
    }

    /// On a cluster anyone can give a manager any name, so the user in it counts only where the store `names_users`.
    pub fn requester(&self, names_users: bool) -> Requester {
        match self.manager.rsplit_once(AS_USER).filter(|_| names_users) {
            Some((manager, user)) => {
                Requester { user: Some(user.into()), field_manager: manager.into() }
            }
            None => Requester { user: None, field_manager: self.manager.clone() },
        }
    }
}

/// The field manager with which the service makes an edit for `user`, who asked through `program`.
pub fn on_behalf_of(program: &str, user: &str) -> String {
    // Kubernetes takes 128 bytes.
    let name = format!("{program}{AS_USER}{}", text::plain(user));
    name[..name.floor_char_boundary(128)].into()
}

/// The editor of each field of the spec that has one.
pub fn of_spec(metadata: &ObjectMeta) -> BTreeMap<String, Editor> {
    let mut editors = BTreeMap::new();
    for (entry, editor) in entries(metadata) {
        let keys = owned(entry)["f:spec"].as_object().into_iter().flatten();
        editors.extend(
            keys.filter_map(|(key, _)| Some((key.strip_prefix("f:")?.into(), editor.clone()))),
        );
    }
    editors
}

/// The editor of an annotation, if it has one.
pub fn of_annotation(metadata: &ObjectMeta, key: &str) -> Option<Editor> {
    entries(metadata).rfind(|(entry, _)| owns_annotation(entry, key)).map(|(_, editor)| editor)
}

/// Drops what tells of neither the spec nor an annotation, which is a fifth of an Agent in memory.
pub fn keep_only_editors(agent: &mut Agent) {
    let Some(entries) = &mut agent.metadata.managed_fields else { return };
    // Of the fields that an enrolment sets, only an approval is asked after.
    entries.retain(|entry| agent.spec.approved || entry.manager.as_deref() != Some(ENROLMENT));
    entries.retain_mut(|entry| {
        let Some(fields) = entry.fields_v1.as_mut().and_then(|it| it.0.as_object_mut()) else {
            return false;
        };
        fields.retain(|part, below| match part.as_str() {
            "f:metadata" => below.as_object_mut().is_some_and(|metadata| {
                metadata.retain(|field, _| field == "f:annotations");
                !metadata.is_empty()
            }),
            other => other == "f:spec",
        });
        !fields.is_empty()
    });
    entries.shrink_to_fit();
}

/// Manifests come last: a field that one shares with an operator counts as the manifest's.
fn entries(
    metadata: &ObjectMeta,
) -> impl DoubleEndedIterator<Item = (&ManagedFieldsEntry, Editor)> {
    let all = metadata.managed_fields.iter().flatten();
    let mut all: Vec<_> = all.map(|entry| (entry, Editor::of(entry))).collect();
    all.sort_by_key(|(_, editor)| !editor.is_deliberate);
    all.into_iter()
}

fn owned(entry: &ManagedFieldsEntry) -> &Value {
    entry.fields_v1.as_ref().map_or(&Value::Null, |fields| &fields.0)
}

fn owns_annotation(entry: &ManagedFieldsEntry, key: &str) -> bool {
    let annotations = owned(entry)["f:metadata"]["f:annotations"].as_object();
    annotations.is_some_and(|all| all.contains_key(&format!("f:{key}")))
}
