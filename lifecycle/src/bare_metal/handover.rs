//! What an Agent takes from its BareMetalHost.

use std::collections::BTreeMap;

use kube::ResourceExt;
use muster_assisted_api::bare_metal::{ANNOTATION_PREFIX, ERASE_ONCE};
use muster_assisted_api::resources::{Agent, BareMetalHost, BmcHistory, labels};
use serde_json::{Map, Value, json};

use crate::holds::{self, Hold};
use crate::managers::{self, Editor};
use crate::{Rejection, Role};

/// Annotations, and the fields of the Agent's spec that they set.
const FIELDS: [(&str, &str); 5] = [
    ("hostname", "hostname"),
    ("role", "role"),
    ("machine-config-pool", "machineConfigPool"),
    ("installer-args", "installerArgs"),
    ("ignition-config-overrides", "ignitionConfigOverrides"),
];

/// One thing to give to the Agent.
#[derive(Clone, Debug, PartialEq)]
pub enum Handover {
    /// A merge patch.
    Patch(Value),
    /// This editor's consent to overwrite its disk. It must be stored as spent before the Agent is told.
    Consent(Editor),
}

/// What `agent` is given next. A consent waits until the Agent has the hints that say which disk it is for.
pub fn handover(
    host: &BareMetalHost,
    history: &BmcHistory,
    agent: &Agent,
) -> Result<Option<Handover>, Rejection> {
    let unspent = consent(host).filter(|_| !history.consent_spent).map(Handover::Consent);
    Ok(agent_patch(host, agent)?.map(Handover::Patch).or(unspent))
}

/// Whether a consent was not needed, or met a hold that may ask to keep part of the disk. It must not lie in wait for
/// whatever the disk holds in a year, nor for a manifest that drops that field.
pub fn consent_lapses(host: &BareMetalHost, agent: &Agent) -> bool {
    let has_disk =
        agent.record().is_some_and(|it| it.approved_disk().is_some() || it.install().is_some());
    host.has_consent() && (has_disk || holds::of_agent(&agent.spec).iter().any(Hold::guards_data))
}

/// Who gave the consent of `host` to overwrite a disk that is not blank, if one is given and not spent.
pub fn consent(host: &BareMetalHost) -> Option<Editor> {
    let editor = match host.spec.erase_once == host.metadata.uid {
        true => managers::of_spec(&host.metadata).remove("eraseOnce"),
        false => managers::of_annotation(&host.metadata, ERASE_ONCE),
    };
    // The release that kept no field managers took any consent with the right uid.
    host.has_consent().then(|| editor.unwrap_or(Editor::deliberate("")))
}

/// The merge patch that keeps `host` from undoing `changes` to its Agent's labels, if it would. A null removes a label.
pub fn relabel(host: &BareMetalHost, changes: &Map<String, Value>) -> Option<Value> {
    let (mut listed, mut notes) = (labels::listed(host.annotations()), Map::new());
    for (key, value) in
        changes.iter().filter(|(key, it)| labels::check(key, it.as_str().unwrap_or("")).is_ok())
    {
        let own = format!("{ANNOTATION_PREFIX}.agent-label.{key}");
        if host.annotations().contains_key(&own) {
            notes.insert(own, value.clone());
        }
        if listed.remove(key).is_some() {
            listed.extend(value.as_str().map(|value| (key.clone(), value.into())));
            notes.insert(labels::AGENT_LABELS.into(), json!(labels::list(&listed)));
        }
    }
    (!notes.is_empty()).then(|| json!({"metadata": {"annotations": notes}}))
}

/// The merge patch that gives `agent` what `host` says, if it lacks any of it.
pub fn agent_patch(host: &BareMetalHost, agent: &Agent) -> Result<Option<Value>, Rejection> {
    let annotation = |name: &str| host.agent_field(name);
    let prefixed = |kind: &str| -> BTreeMap<String, String> {
        let prefix = format!("{ANNOTATION_PREFIX}.{kind}.");
        host.annotations()
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())))
            .collect()
    };
    if let Some(role) = annotation("role") {
        Role::parse(role).map_err(|_| format!("{role:?} in the annotation {ANNOTATION_PREFIX}/role is not worker, master or arbiter"))?;
    }
    let mut spec: Map<String, Value> = FIELDS
        .iter()
        .filter_map(|(name, field)| Some(((*field).to_owned(), json!(annotation(name)?))))
        .collect();
    let node_labels = prefixed("node-label");
    if !node_labels.is_empty() {
        spec.insert("nodeLabels".into(), json!(node_labels));
    }
    spec.extend(
        host.spec
            .root_device_hints
            .as_ref()
            .map(|hints| ("rootDeviceHints".to_owned(), json!(hints))),
    );
    let stored = json!(agent.spec);
    spec.retain(|field, value| stored.get(field) != Some(value));
    // A merge patch would keep the keys that were taken out.
    for (field, keys) in
        spec.iter_mut().filter_map(|(field, value)| Some((field, value.as_object_mut()?)))
    {
        for old in stored[field].as_object().into_iter().flat_map(Map::keys) {
            keys.entry(old).or_insert(Value::Null);
        }
    }
    let listed = labels::listed(host.annotations());
    let mut notes = BTreeMap::from([
        (labels::PAIRED_WITH, Some(host.name_any())),
        (labels::AGENT_LABELS, labels::list(&listed)),
    ]);
    // Only the first approval is the pairing's. One that an operator has withdrawn stays so.
    if !agent.spec.approved && agent.record().is_some_and(|record| !record.was_approved) {
        spec.extend(host.approves().then(|| ("approved".to_owned(), true.into())));
        notes.insert(labels::MANUAL_APPROVAL, (!host.approves()).then(String::new));
    }
    notes.retain(|key, value| agent.annotations().get(*key) != value.as_ref());

    let mut given = prefixed("agent-label");
    given.extend(listed);
    given
        .iter()
        .try_for_each(|(key, value)| labels::check(key, value))
        .map_err(|why| why.to_string())?;
    given.insert(
        labels::BARE_METAL_HOST.into(),
        muster_assisted_api::text::label_value(&host.name_any()),
    );
    // A label that has left the list leaves the Agent, or a pool would go on selecting by it.
    let mut wanted: BTreeMap<_, _> =
        labels::listed(agent.annotations()).into_keys().map(|key| (key, None)).collect();
    wanted.extend(given.into_iter().map(|(key, value)| (key, Some(value))));
    wanted.retain(|key, value| agent.labels().get(key) != value.as_ref());
    Ok((!spec.is_empty() || !wanted.is_empty() || !notes.is_empty()).then(|| {
        json!({"metadata": {"resourceVersion": agent.resource_version(), "labels": wanted, "annotations": notes}, "spec": spec})
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent() -> Agent {
        serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": {}, "status": {}}))
            .unwrap()
    }

    #[test]
    fn a_consent_does_not_outlast_an_unreadable_request_to_keep_a_partition() {
        let host = json!({"metadata": {"uid": "u"}, "spec": {"online": true, "eraseOnce": "u"}});
        let (host, mut agent) = (serde_json::from_value(host).unwrap(), agent());
        assert!(!consent_lapses(&host, &agent));
        agent.spec.installer_args = Some(r#"["--save-partindex","data"]"#.into());
        assert!(consent_lapses(&host, &agent));
    }

    #[test]
    fn a_pairing_approves_once_and_replaces_the_hints_whole() {
        let annotations = json!({"bmac.agent-install.openshift.io/role": "worker"});
        let bmc = json!({"address": "redfish-virtualmedia://bmc", "credentialsName": "bmc"});
        let spec = json!({"online": true, "bmc": bmc, "rootDeviceHints": {"model": "PM9A3"}});
        let host = serde_json::from_value(
            json!({"metadata": {"name": "w0", "annotations": annotations}, "spec": spec}),
        )
        .unwrap();
        let mut agent = agent();
        agent.spec.root_device_hints = serde_json::from_value(json!({"hctl": "0:0:0:0"})).unwrap();
        let expected = json!({"approved": true, "role": "worker", "rootDeviceHints": {"hctl": null, "model": "PM9A3"}});
        assert_eq!(agent_patch(&host, &agent).unwrap().unwrap()["spec"], expected);

        agent.status.as_mut().unwrap().record.was_approved = true;
        assert_eq!(agent_patch(&host, &agent).unwrap().unwrap()["spec"].get("approved"), None);
    }

    #[test]
    fn a_host_without_a_bmc_hands_over_its_labels_and_no_approval() {
        let metadata = json!({"name": "w0", "annotations": {labels::AGENT_LABELS: "rack=4"}});
        let host = json!({"metadata": metadata, "spec": {"online": true}});
        let mut agent = agent();
        agent.labels_mut().extend([("old".into(), "1".into()), ("own".into(), "1".into())]);
        agent.annotations_mut().insert(labels::AGENT_LABELS.into(), "old=1".into());
        let patch = agent_patch(&serde_json::from_value(host).unwrap(), &agent).unwrap().unwrap();
        assert_eq!(patch["spec"], json!({}));
        assert_eq!(
            patch["metadata"]["labels"],
            json!({"rack": "4", "old": null, labels::BARE_METAL_HOST: "w0"})
        );
    }
}
