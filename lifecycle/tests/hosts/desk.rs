//! A whole Agent around the model machine: its spec, who set each field, and all that an operator is shown.

use std::collections::BTreeMap;

use muster_assisted_api::resources::Agent;
use muster_lifecycle::operator::{HostSummary, Intent, Proposal, Standing, Surroundings, propose};
use muster_lifecycle::{self as lifecycle, BootTarget, Context, Event, Request};
use serde_json::{Value, json};

use crate::world::{Holds, World};

/// A field manager and its operation, as kube-apiserver records them.
pub type Source = (&'static str, &'static str);

pub const PATCH: Source = ("kubectl-patch", "Update");
pub const PAIRING: Source = (lifecycle::managers::PAIRING, "Update");
pub const FLUX: Source = ("kustomize-controller", "Apply");

/// An operator's own edits. The last is a client that reads the Agent and updates it.
pub const BY_HAND: [Source; 3] =
    [PATCH, ("kubectl-edit", "Update"), ("OpenAPI-Generator", "Update")];

pub const MANIFESTS: [Source; 10] = [
    ("kubectl-client-side-apply", "Update"),
    ("kubectl-replace", "Update"),
    ("kubectl", "Apply"),
    FLUX,
    ("argocd-controller", "Update"),
    ("argocd-controller", "Apply"),
    ("helm", "Update"),
    ("Terraform", "Apply"),
    ("HashiCorp", "Update"),
    PAIRING,
];

#[derive(Clone)]
pub struct Desk {
    pub world: World,
    pub metadata: Value,
    pub spec: Value,
    pub surroundings: Surroundings,
    owners: BTreeMap<String, Source>,
}

impl Desk {
    pub fn new(disks: &[Holds]) -> Self {
        let mut world = World::booted(disks);
        world.context.agent_uid = "uid".into();
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"image": world.profile().image.clone().unwrap(), "conditions": ready});
        let spec = json!({"image": {"url": "", "checksum": ""}});
        let surroundings = Surroundings {
            classes: Vec::new(),
            infra_env: read(
                json!({"metadata": {"name": "lab"}, "spec": {"installProfileRef": {"name": "os"}}}),
            ),
            profile: read(json!({"metadata": {"name": "os"}, "spec": spec, "status": status})),
            bare_metal_host: None,
        };
        let metadata = json!({"name": "first", "uid": "uid"});
        Self { world, metadata, spec: json!({}), surroundings, owners: BTreeMap::new() }
    }

    pub fn paired(mut self) -> Self {
        self.metadata["annotations"] = json!({"muster.internal/paired-with": "w0"});
        let spec = json!({"online": true, "bmc": {"address": "bmc", "credentialsName": "bmc"}});
        self.surroundings.bare_metal_host = read(json!({"metadata": {"name": "w0"}, "spec": spec}));
        self
    }

    /// Takes up an edit of the surroundings.
    pub fn look_around(&mut self) {
        let Surroundings { infra_env, bare_metal_host, .. } = &self.surroundings;
        let Context { holds, requires_fingerprint, .. } =
            Context::of(&self.agent(), infra_env.as_ref(), bare_metal_host.as_ref());
        (self.world.context.holds, self.world.context.requires_fingerprint) =
            (holds, requires_fingerprint);
        self.world.send(Event::Tick);
    }

    pub fn require_fingerprints(&mut self) {
        self.surroundings.infra_env.as_mut().unwrap().spec.require_disk_fingerprint = Some(true);
        self.look_around();
    }

    pub fn agent(&self) -> Agent {
        let mut metadata = self.metadata.clone();
        let entry = |(field, (manager, operation)): (&String, &Source)| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {format!("f:{field}"): {}}}});
        metadata["managedFields"] = self.owners.iter().map(entry).collect();
        let mut agent: Agent = read(json!({"metadata": metadata, "spec": self.spec}));
        let World { host, request, context, .. } = &self.world;
        agent.status = Some(lifecycle::status(&agent, host.clone(), request, context));
        agent
    }

    pub fn propose(&self, intent: Value) -> Result<Proposal, String> {
        propose(&self.agent(), &self.surroundings, &read::<Intent>(intent)).map_err(|why| why.0)
    }

    /// Stores an edit that the service has yet to see.
    pub fn store(&mut self, source: Source, fields: &Value) {
        for (field, value) in fields.as_object().unwrap() {
            if value.is_null() {
                self.spec.as_object_mut().unwrap().remove(field);
                self.owners.remove(field);
            } else if std::mem::replace(&mut self.spec[field], value.clone()) != *value {
                self.owners.insert(field.clone(), source);
            }
        }
    }

    pub fn send(&mut self, source: Source, fields: &Value) {
        self.store(source, fields);
        let request = Request::of(&self.agent());
        self.world.edit(|stored| *stored = request);
    }

    pub fn patch(&mut self, fields: &Value) {
        self.send(PATCH, fields);
    }

    pub fn decide(&mut self, intent: Value) -> Proposal {
        let proposal = self.propose(intent).unwrap();
        proposal.spec_patches.iter().for_each(|patch| self.patch(patch));
        proposal
    }

    /// Leaves the host running a system on its first disk. Its last poll is still open.
    pub fn install(&mut self) {
        self.decide(json!({"action": "approve", "disk": "A"}));
        assert_eq!(self.world.run(), ["A"]);
        assert!(self.world.send(Event::CalledBack { token_hash: "token".into() }));
    }

    pub fn boot(&mut self) {
        self.world.context.connected = true;
        self.world.boot();
    }

    pub fn fall_silent(&mut self) {
        self.world.context.connected = false;
        self.world.send(Event::Tick);
    }

    pub fn fingerprint(&self, index: usize) -> String {
        self.world.disk(index).contents.unwrap().fingerprint
    }

    pub fn summary(&self) -> HostSummary {
        HostSummary::of(&self.agent())
    }

    pub fn standing(&self) -> Standing {
        self.summary().standing
    }

    pub fn boot_target(&self) -> BootTarget {
        self.world.host.record.life.boot_target()
    }
}

pub fn read<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}
