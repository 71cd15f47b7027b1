//! Which Agent a BareMetalHost is, and what that Agent takes from it.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::SERIAL;
use crate::identity::Identity;
use crate::lifecycle::Role;
use crate::resources::{Agent, BareMetalHost, labels};

const ANNOTATION_PREFIX: &str = "bmac.agent-install.openshift.io";

/// The annotation that gives the Agent its hostname.
pub const HOSTNAME: &str = "bmac.agent-install.openshift.io/hostname";

/// The annotation that gives the Agent its role.
pub const ROLE: &str = "bmac.agent-install.openshift.io/role";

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
        let (theirs, ours) = differ(serials_of(identity), self.serials.iter().map(String::as_str))?;
        Some(format!("its serial number is {theirs}, and the BMC's is {ours}"))
    }
}

fn serials_of(identity: &Identity) -> [&str; 2] {
    [&identity.system_serial, &identity.board_serial]
}

/// Both sides' serial numbers in words, if both give some and none is on both.
fn differ<'a>(
    left: impl IntoIterator<Item = &'a str>,
    right: impl IntoIterator<Item = &'a str>,
) -> Option<(String, String)> {
    let given = |serials: &mut dyn Iterator<Item = &str>| -> BTreeSet<String> {
        let all = serials.map(|serial| serial.trim().to_ascii_uppercase());
        all.filter(|serial| !serial.is_empty()).collect()
    };
    let (left, right) = (given(&mut left.into_iter()), given(&mut right.into_iter()));
    let words = |serials| Vec::from_iter(serials).join(" or ");
    (!left.is_empty() && !right.is_empty() && left.is_disjoint(&right))
        .then(|| (words(left), words(right)))
}

/// The one Agent among `candidates`, which all have the boot MAC, that is the machine of this BMC and `serial`.
pub fn pair<'a>(
    facts: &BmcFacts,
    serial: Option<&str>,
    candidates: &[&'a Agent],
) -> Result<Option<&'a Agent>, String> {
    let identity = |agent: &'a Agent| Some(&agent.record()?.enrolment.as_ref()?.identity);
    let unexpected = |serials: Vec<&str>| {
        let (found, expected) = differ(serials, serial)?;
        Some(format!(
            "its serial number is {found}, and {expected} is expected; correct the rack list, or the annotation {SERIAL}"
        ))
    };
    let contradiction = |agent: &'a Agent| {
        let by_bmc = facts.contradict(identity(agent)?);
        let by_bmc =
            by_bmc.map(|how| format!("{how}; check spec.bmc.address and spec.bootMACAddress"));
        by_bmc.or(unexpected(serials_of(identity(agent)?).into()))
    };
    // A BMC need not know every serial number of its machine, so an Agent that has the expected one outweighs it.
    let is_confirmed = candidates.iter().filter_map(|agent| identity(agent)).any(|identity| {
        serial.is_some_and(|it| serials_of(identity).iter().any(|own| own.eq_ignore_ascii_case(it)))
    });
    if let Some(how) = unexpected(facts.serials.iter().map(String::as_str).collect())
        && !is_confirmed
    {
        return Err(format!("the BMC has a machine, but {how}"));
    }
    let fitting: Vec<&Agent> =
        candidates.iter().copied().filter(|agent| contradiction(agent).is_none()).collect();
    match (fitting.as_slice(), candidates.first()) {
        ([agent], _) => Ok(Some(agent)),
        ([], None) => Ok(None),
        ([], Some(other)) => Err(format!(
            "the Agent {} has the boot MAC address, but {}",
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
    given.iter().try_for_each(|(key, value)| labels::check(key, value))?;
    given.insert(labels::BARE_METAL_HOST.into(), crate::text::label_value(&host.name_any()));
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
            assert!(pair(&facts, None, &[&agent("a", uuid, serial)]).unwrap().is_some());
        }
        let (same, other_uuid) =
            (agent("a", UUID, "tag"), agent("b", "11111111-1111-1111-1111-111111111111", "tag"));
        assert!(pair(&facts, None, &[&other_uuid]).unwrap_err().contains("its UUID is 11111111"));
        assert!(
            pair(&facts, None, &[&agent("c", UUID, "else")])
                .unwrap_err()
                .contains("its serial number is ELSE")
        );
        assert_eq!(pair(&facts, None, &[&other_uuid, &same]).unwrap().unwrap().name_any(), "a");
        assert!(
            pair(&facts, None, &[&same, &agent("d", "", "")])
                .unwrap_err()
                .contains("the Agents a and d")
        );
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
        let mut agent = agent("a", "", "");
        agent.spec.root_device_hints = serde_json::from_value(json!({"hctl": "0:0:0:0"})).unwrap();
        let expected = json!({"approved": true, "role": "worker", "rootDeviceHints": {"hctl": null, "model": "PM9A3"}});
        assert_eq!(agent_patch(&host, &agent).unwrap().unwrap()["spec"], expected);

        agent.status.as_mut().unwrap().record.was_approved = true;
        assert_eq!(agent_patch(&host, &agent).unwrap().unwrap()["spec"].get("approved"), None);
    }

    #[test]
    fn an_unexpected_serial_number_stops_the_boot_and_the_pairing() {
        let bmc = BmcFacts { uuid: None, serials: vec!["tag".into()] };
        let (no_bmc, tagged) = (BmcFacts::default(), agent("a", "", "TAG"));
        for (facts, agents) in [(&bmc, &[][..]), (&bmc, &[&tagged]), (&no_bmc, &[&tagged])] {
            let why = pair(facts, Some("else"), agents).unwrap_err();
            assert!(why.contains("is TAG, and ELSE is expected"), "{why}");
            assert_eq!(pair(facts, Some("Tag"), agents).unwrap().is_some(), !agents.is_empty());
        }
        assert!(pair(&no_bmc, Some("else"), &[&agent("b", "", "")]).unwrap().is_some());
    }

    #[test]
    fn a_host_without_a_bmc_hands_over_its_labels_and_no_approval() {
        let metadata = json!({"name": "w0", "annotations": {labels::AGENT_LABELS: "rack=4"}});
        let host = json!({"metadata": metadata, "spec": {"online": true}});
        let mut agent = agent("a", "", "");
        agent.labels_mut().extend([("old".into(), "1".into()), ("own".into(), "1".into())]);
        agent.annotations_mut().insert(labels::AGENT_LABELS.into(), "old=1".into());
        let patch = agent_patch(&serde_json::from_value(host).unwrap(), &agent).unwrap().unwrap();
        assert_eq!(patch["spec"], json!({}));
        assert_eq!(
            patch["metadata"]["labels"],
            json!({"rack": "4", "old": null, labels::BARE_METAL_HOST: "w0"})
        );
        agent.metadata.annotations =
            serde_json::from_value(patch["metadata"]["annotations"].clone()).unwrap();
        assert!(agent.paired_with().is_some() && !agent.is_approved_unseen());
        agent.annotations_mut().remove(labels::MANUAL_APPROVAL);
        assert!(agent.is_approved_unseen());
    }
}
