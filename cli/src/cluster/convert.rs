//! HyperShift's manifests as Muster's.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use muster_assisted_api::resources::{HostedClusterSpec, NodePoolSpec};
use muster_assisted_api::text::plain;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::output::print;
use crate::{objects, release};

const THEIRS: &str = "hypershift.openshift.io/";

#[derive(clap::Args)]
pub(super) struct Convert {
    /// What `hypershift create cluster agent --render` printed
    file: PathBuf,
    /// The release that takes the place of OpenShift's
    #[arg(long, value_name = "NAME", value_parser = release::name)]
    release: String,
    /// The InstallProfile of its hosts, in the cluster's namespace
    #[arg(long, value_name = "NAME", value_parser = objects::name)]
    profile: String,
}

impl Convert {
    pub(super) fn run(self) -> anyhow::Result<()> {
        // The parser's own message could quote a pull secret.
        let documents: Vec<Value> = serde_saphyr::from_multiple(&crate::files::read_text(
            &self.file,
        )?)
        .map_err(|error| {
            let line =
                error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            anyhow::anyhow!("{} is not valid YAML{line}", self.file.display())
        })?;
        let listed = |document: Value| {
            document["items"].as_array().cloned().unwrap_or_else(|| vec![document])
        };
        let (mut made, mut dropped) = (Vec::new(), Vec::new());
        for mut object in documents.into_iter().flat_map(listed).filter(Value::is_object) {
            let text = |pointer| {
                object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
            };
            let (kind, name) = (text("/kind"), text("/metadata/name"));
            let namespace = text("/metadata/namespace");
            let is_theirs = text("/apiVersion").starts_with(THEIRS);
            ensure!(
                !is_theirs || object["spec"].is_object(),
                "the {} has no spec",
                plain(&format!("{kind} {name}"))
            );
            let spec = match (is_theirs, kind.as_str()) {
                (true, "HostedCluster") => self.cluster(&mut object["spec"]),
                (true, "NodePool") => self.pool(&mut object["spec"]),
                (_, "Namespace") => {
                    made.push(namespace_object(&name));
                    continue;
                }
                _ => {
                    dropped.push(format!("the {kind} {name}"));
                    continue;
                }
            };
            let invalid = || format!("cannot convert the {kind} {}", plain(&name));
            objects::name(&name)
                .with_context(|| format!("a {kind} has no usable metadata.name"))?;
            let spec = pruned(spec);
            if kind == "NodePool" {
                NodePoolSpec::deserialize(&spec).with_context(invalid)?;
            } else if let Some(hosts) = HostedClusterSpec::deserialize(&spec)
                .with_context(invalid)?
                .agent_namespace
                .filter(|it| *it != namespace)
            {
                ensure!(
                    !namespace.is_empty(),
                    "the {kind} {name} takes hosts from {hosts}; give it a metadata.namespace"
                );
                made.extend([namespace_object(&hosts), super::consent::object(&hosts, &namespace)]);
            }
            let rest = object["spec"].as_object().into_iter().flatten();
            let rest = Vec::from_iter(rest.flat_map(|(key, value)| set_fields(key, value)));
            dropped.extend(
                (!rest.is_empty()).then(|| format!("of the {kind} {name}: {}", rest.join(", "))),
            );
            let metadata = json!({"name": name, "namespace": object["metadata"]["namespace"], "labels": object["metadata"]["labels"]});
            made.push(pruned(json!({"apiVersion": "muster.internal/v1", "kind": kind, "metadata": metadata, "spec": spec})));
        }
        let is_converted = |object: &Value| object["apiVersion"] != "v1";
        ensure!(
            made.iter().any(is_converted),
            "{} holds no HostedCluster or NodePool of HyperShift's",
            self.file.display()
        );
        dropped.iter().for_each(|what| eprintln!("No counterpart: {}.", plain(what)));
        print(&made.iter().map(muster_service::yaml).collect::<Result<Vec<_>, _>>()?.join("---\n"))
    }

    /// Each takes what it carries over out of `theirs`.
    fn cluster(&self, theirs: &mut Value) -> Value {
        take(theirs, "/platform/type");
        let (pods, services) = (
            take(theirs, "/networking/clusterNetwork/0/cidr"),
            take(theirs, "/networking/serviceNetwork/0/cidr"),
        );
        let services_of = theirs["services"].as_array().into_iter().flatten();
        let address = services_of.filter(|it| it["service"] == "APIServer").find_map(|it| {
            let way = &it["servicePublishingStrategy"];
            way["nodePort"].get("address").or(way["loadBalancer"].get("hostname")).cloned()
        });
        let is_redundant = take(theirs, "/controllerAvailabilityPolicy") == "HighlyAvailable";
        json!({
            "releaseRef": {"name": self.release},
            "apiServerAddress": address,
            "agentNamespace": take(theirs, "/platform/agent/agentNamespace"),
            "hosted": {"podCIDR": pods, "serviceCIDR": services, "replicas": is_redundant.then_some(3),
                "storageClassName": take(theirs, "/etcd/managed/storage/persistentVolume/storageClassName")},
        })
    }

    fn pool(&self, theirs: &mut Value) -> Value {
        take(theirs, "/platform/type");
        let mut spec = json!({
            "installProfileRef": {"name": self.profile},
            "agentLabelSelector": take(theirs, "/platform/agent/agentLabelSelector"),
        });
        for field in ["clusterName", "replicas", "nodeLabels", "taints", "pausedUntil"] {
            spec[field] = take(theirs, &format!("/{field}"));
        }
        // Its upgradeType is always set, and here it would have every edit of the pool erase disks.
        if theirs["management"]["autoRepair"] == true {
            spec["management"] = json!({"autoRepair": take(theirs, "/management/autoRepair")});
        }
        // To HyperShift, no time means no limit.
        if theirs["nodeDrainTimeout"] != "0s" {
            spec["nodeDrainTimeout"] = take(theirs, "/nodeDrainTimeout");
        }
        if theirs["autoScaling"].is_object() {
            spec["autoscaling"] = json!({"minReplicas": take(theirs, "/autoScaling/min"), "maxReplicas": take(theirs, "/autoScaling/max")});
        }
        spec
    }
}

fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn take(value: &mut Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

fn pruned(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key, pruned(value)))
        .collect()
}

/// The fields at and below `path` that ask for something. A list counts as one field.
fn set_fields(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| set_fields(&format!("{path}.{key}"), value))
            .collect(),
        Value::Array(items) if items.iter().all(|item| set_fields(path, item).is_empty()) => {
            Vec::new()
        }
        Value::Null | Value::Bool(false) => Vec::new(),
        _ if value == "" => Vec::new(),
        _ => vec![path.into()],
    }
}
