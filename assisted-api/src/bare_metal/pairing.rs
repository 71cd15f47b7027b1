//! Which Agent a BareMetalHost is, and what that Agent takes from it.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::identity::Identity;
use crate::lifecycle::Role;
use crate::resources::{Agent, BareMetalHost, labels};

const ANNOTATION_PREFIX: &str = "bmac.agent-install.openshift.io";

/// Annotations, and the fields of the Agent's spec that they set.
const FIELDS: [(&str, &str); 5] = [
    ("hostname", "hostname"),
    ("role", "role"),
    ("machine-config-pool", "machineConfigPool"),
    ("installer-args", "installerArgs"),
    ("ignition-config-overrides", "ignitionConfigOverrides"),
];

/// What a BMC says of its machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BmcFacts {
    /// The system's UUID.
    pub uuid: Option<String>,
    /// Its serial numbers. Vendors differ in which of them SMBIOS has.
    pub serials: Vec<String>,
}

impl BmcFacts {
    /// Says how `identity` is of another machine, if it is.
    fn contradict(&self, identity: &Identity) -> Option<String> {
        let parse =
            |text: &str| Uuid::parse_str(text).ok().filter(|uuid| !uuid.is_nil() && !uuid.is_max());
        if let Some((ours, theirs)) =
            self.uuid.as_deref().and_then(parse).zip(parse(&identity.system_uuid))
        {
            // Some BMCs read the first three groups in the other byte order.
            if ours != theirs && ours != Uuid::from_bytes_le(theirs.into_bytes()) {
                return Some(format!("its UUID is {theirs}, and the BMC's is {ours}"));
            }
        }
        let given = |serials: &mut dyn Iterator<Item = &String>| -> Vec<String> {
            let all = serials
                .map(|serial| serial.trim().to_ascii_uppercase())
                .filter(|serial| !serial.is_empty());
            all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
        };
        let (ours, theirs) = (
            given(&mut self.serials.iter()),
            given(&mut [&identity.system_serial, &identity.board_serial].into_iter()),
        );
        let differ = !ours.is_empty()
            && !theirs.is_empty()
            && !ours.iter().any(|serial| theirs.contains(serial));
        differ.then(|| {
            format!(
                "its serial number is {}, and the BMC's is {}",
                theirs.join(" or "),
                ours.join(" or ")
            )
        })
    }
}

/// The one Agent among `candidates`, which all have the boot MAC, that is this BMC's machine.
pub fn pair<'a>(facts: &BmcFacts, candidates: &[&'a Agent]) -> Result<Option<&'a Agent>, String> {
    let contradiction =
        |agent: &Agent| facts.contradict(&agent.record()?.enrolment.as_ref()?.identity);
    let fitting: Vec<&Agent> =
        candidates.iter().copied().filter(|agent| contradiction(agent).is_none()).collect();
    match (fitting.as_slice(), candidates.first()) {
        ([agent], _) => Ok(Some(agent)),
        ([], None) => Ok(None),
        ([], Some(other)) => Err(format!(
            "the Agent {} has the boot MAC address, but {}; check spec.bmc.address and spec.bootMACAddress",
            other.name_any(),
            contradiction(other).unwrap_or_default()
        )),
        (several, _) => {
            let names: Vec<String> = several.iter().map(|agent| agent.name_any()).collect();
            Err(format!(
                "the Agents {} all have the boot MAC address; delete those that are not this machine",
                names.join(" and ")
            ))
        }
    }
}

impl BareMetalHost {
    /// What its annotation `name`, such as `role`, gives its Agent.
    pub fn agent_field(&self, name: &str) -> Option<&str> {
        self.annotations().get(&format!("{ANNOTATION_PREFIX}/{name}")).map(String::as_str)
    }
}

/// The merge patch that gives `agent` what `host` says, if it lacks any of it.
pub fn agent_patch(host: &BareMetalHost, agent: &Agent) -> Result<Option<Value>, String> {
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
    // Only the first approval is the pairing's. One that an operator has withdrawn stays so.
    let approves = !agent.spec.approved
        && !host.is_retired()
        && agent.record().is_some_and(|record| !record.was_approved);
    if approves {
        spec.insert("approved".into(), true.into());
    }

    let mut wanted = prefixed("agent-label");
    wanted.iter().try_for_each(|(key, value)| labels::check(key, value))?;
    wanted.insert(labels::BARE_METAL_HOST.into(), crate::text::label_value(&host.name_any()));
    wanted.retain(|key, value| agent.labels().get(key) != Some(value));
    let is_noted = agent.paired_with() == host.metadata.name.as_deref();
    Ok((!spec.is_empty() || !wanted.is_empty() || !is_noted).then(|| {
        let annotations = json!({labels::PAIRED_WITH: host.name_any()});
        json!({"metadata": {"resourceVersion": agent.resource_version(), "labels": wanted, "annotations": annotations}, "spec": spec})
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";

    fn agent(name: &str, uuid: &str, serial: &str) -> Agent {
        let status =
            json!({"enrolment": {"identity": {"systemUUID": uuid, "systemSerial": serial}}});
        serde_json::from_value(json!({"metadata": {"name": name}, "spec": {}, "status": status}))
            .unwrap()
    }

    #[test]
    fn facts_count_where_both_sides_give_them() {
        let facts = BmcFacts {
            uuid: Some("33221100-5544-7766-8899-aabbccddeeff".into()),
            serials: vec!["board".into(), "tag".into()],
        };
        for (uuid, serial) in [(UUID, "TAG"), ("", "tag"), (UUID, ""), ("", "")] {
            assert!(pair(&facts, &[&agent("a", uuid, serial)]).unwrap().is_some());
        }
        let (same, other_uuid) =
            (agent("a", UUID, "tag"), agent("b", "11111111-1111-1111-1111-111111111111", "tag"));
        assert!(pair(&facts, &[&other_uuid]).unwrap_err().contains("its UUID is 11111111"));
        assert!(
            pair(&facts, &[&agent("c", UUID, "else")])
                .unwrap_err()
                .contains("its serial number is ELSE")
        );
        assert_eq!(pair(&facts, &[&other_uuid, &same]).unwrap().unwrap().name_any(), "a");
        assert!(
            pair(&facts, &[&same, &agent("d", "", "")]).unwrap_err().contains("the Agents a and d")
        );
    }

    #[test]
    fn a_pairing_approves_once_and_replaces_the_hints_whole() {
        let annotations = json!({"bmac.agent-install.openshift.io/role": "worker"});
        let spec = json!({"online": true, "rootDeviceHints": {"model": "PM9A3"}});
        let host = serde_json::from_value(
            json!({"metadata": {"name": "w0", "annotations": annotations}, "spec": spec}),
        )
        .unwrap();
        let mut agent = agent("a", "", "");
        agent.spec.root_device_hints = serde_json::from_value(json!({"hctl": "0:0:0:0"})).unwrap();
        let expected = json!({"approved": true, "role": "worker", "rootDeviceHints": {"hctl": null, "model": "PM9A3"}});
        assert_eq!(agent_patch(&host, &agent).unwrap().unwrap()["spec"], expected);

        agent.status.as_mut().unwrap().record.was_approved = true;
        assert_eq!(agent_patch(&host, &agent).unwrap().unwrap()["spec"].get("approved"), None);
    }
}
