//! A hosted control plane as the objects of the cluster that Muster runs on.

use kube::ResourceExt;
use muster_assisted_api::resources::{HostedCluster, ReleaseFile};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::control_plane::{
    ETCD_CLIENT_PORT, ETCD_HEALTH_PORT, ETCD_PEER_PORT, PROGRAMS, Settings, etcd_urls,
};
use crate::Rejection;

/// The first argument of `muster` in these pods. The second is a [`Task`].
pub const IN_POD: &str = "run-in-pod";

/// Where the API listens, unless a load balancer is to have another port.
pub const API_PORT: u16 = 6443;

/// Kubernetes' default range.
pub const NODE_PORTS: std::ops::RangeInclusive<u16> = 30000..=32767;

/// The kubelet puts the pod's name in its place.
pub(super) const POD_NAME: &str = "$(POD_NAME)";

const CLUSTER_LABEL: &str = "muster.internal/control-plane";
const PROGRAM_LABEL: &str = "app.kubernetes.io/component";
const FOLDER: &str = "/var/lib/muster";

/// The user of Muster's image.
const USER: u32 = 65532;

/// It leaves room for the longest program's name.
const MAX_NAME: usize = 39;

/// What `muster` does as a container's command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// It carries the API server's connections to the service.
    Egress,
    /// It takes `files` from the service, and becomes `program` with the arguments that follow.
    Run {
        /// One of [`PROGRAMS`].
        program: String,
        /// That program, and those that prepare for it.
        files: Vec<ReleaseFile>,
        /// For etcd.
        member: Option<Member>,
    },
}

/// A member of etcd.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// The version of Kubernetes that is going to use its data.
    pub version: String,
    /// The flags that name it and the others.
    pub flags: Vec<String>,
    /// Where the others dial it.
    pub peer_url: String,
    /// Where the members answer, if there are several.
    pub client_urls: Vec<String>,
}

/// Whose pods they are, and how many.
#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    name: String,
    namespace: String,
    id: String,
    uid: String,
    /// Of each program.
    pub replicas: u8,
    storage_class: Option<String>,
}

impl Pods {
    /// Those of a cluster whose name and spec allow them.
    pub fn of(cluster: &HostedCluster) -> Result<Self, Rejection> {
        let (name, hosted) = (cluster.name_any(), cluster.spec.hosted.clone().unwrap_or_default());
        if name.len() > MAX_NAME || name.contains('.') || !name.starts_with(char::is_alphabetic) {
            return Err(format!(
                "its Services are named after it; give it a name of up to {MAX_NAME} characters that begins with a letter and has no dot"
            )
            .into());
        }
        let replicas = hosted.replicas.unwrap_or(1);
        if ![1, 3].contains(&replicas) {
            return Err("spec.hosted.replicas must be 1 or 3, as two members of etcd fail more often than one".into());
        }
        Ok(Self {
            name,
            namespace: cluster.namespace().unwrap_or_default(),
            id: cluster.id().into(),
            uid: cluster.uid().unwrap_or_default(),
            replicas,
            storage_class: hosted.storage_class_name,
        })
    }

    /// The name of the objects of `program`.
    pub fn name_of(&self, program: &str) -> String {
        format!("{}-{program}", self.name)
    }

    /// The Secret that the pods have as their folder `config`.
    pub fn config_secret(&self) -> String {
        self.name_of("control-plane-config")
    }

    /// The label selector of the pods of `program`.
    pub fn selector(&self, program: &str) -> String {
        format!("{CLUSTER_LABEL}={},{PROGRAM_LABEL}={program}", self.id)
    }

    pub(super) fn members(&self) -> impl Iterator<Item = String> {
        (0..self.replicas).map(|number| format!("{}-{number}", self.name_of("etcd")))
    }

    pub(super) fn member_host(&self, member: &str) -> String {
        format!("{member}.{}.{}.svc", self.name_of("etcd"), self.namespace)
    }

    pub(super) fn api_host(&self) -> String {
        format!("{}.{}.svc", self.name_of("kube-apiserver"), self.namespace)
    }

    fn labels(&self, program: &str) -> Value {
        json!({CLUSTER_LABEL: self.id, PROGRAM_LABEL: program})
    }

    fn owners(&self) -> Value {
        json!([{"apiVersion": "muster.internal/v1", "kind": "HostedCluster", "name": self.name, "uid": self.uid}])
    }

    fn object(&self, (version, kind): (&str, &str), program: &str, spec: Value) -> Value {
        let metadata = json!({
            "name": self.name_of(program), "namespace": self.namespace,
            "labels": self.labels(program), "ownerReferences": self.owners(),
        });
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// The API's Service. `port` is the one that other machines are to dial, if that is chosen.
    pub fn api_service(&self, is_balanced: bool, port: Option<u16>) -> Value {
        let (kind, entry) = match (is_balanced, port) {
            (true, _) => ("LoadBalancer", json!({"port": port.unwrap_or(API_PORT)})),
            (false, Some(port)) => ("NodePort", json!({"port": API_PORT, "nodePort": port})),
            (false, None) => ("NodePort", json!({"port": API_PORT})),
        };
        let spec =
            json!({"type": kind, "selector": self.labels("kube-apiserver"), "ports": [entry]});
        self.object(("v1", "Service"), "kube-apiserver", spec)
    }

    /// The objects that go with the workload of `program`. `site` is the service's namespace, which takes snapshots.
    pub fn companions(&self, program: &str, site: &str) -> Vec<Value> {
        let (own, mut all) = (json!({"matchLabels": self.labels(program)}), Vec::new());
        if program == "etcd" {
            let ports = json!([{"name": "client", "port": ETCD_CLIENT_PORT}, {"name": "peer", "port": ETCD_PEER_PORT}]);
            let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": self.labels(program), "ports": ports});
            all.push(self.object(("v1", "Service"), program, spec));
            let from = json!([
                {"podSelector": {"matchLabels": {CLUSTER_LABEL: self.id}}},
                {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site}}},
            ]);
            let spec = json!({"podSelector": own, "ingress": [{"from": from}]});
            all.push(self.object(("networking.k8s.io/v1", "NetworkPolicy"), program, spec));
        }
        if self.replicas > 1 {
            let spec = json!({"maxUnavailable": 1, "selector": own});
            all.push(self.object(("policy/v1", "PodDisruptionBudget"), program, spec));
        }
        all
    }

    /// The StatefulSet or the Deployment of the program at `index` of [`PROGRAMS`]. `files` are the release's.
    pub fn workload(
        &self,
        settings: &Settings,
        index: usize,
        files: &[ReleaseFile],
        image: &str,
    ) -> Value {
        let (program, is_etcd) = (PROGRAMS[index], index == 0);
        let member = is_etcd.then(|| Member {
            version: settings.version.to_string(),
            flags: settings.etcd_member(),
            peer_url: settings.own_peer_url(),
            client_urls: if self.replicas > 1 { etcd_urls(Some(self), 0) } else { Vec::new() },
        });
        let files = files.iter().filter(|file| file.name.starts_with(program)).cloned().collect();
        let task = Task::Run { program: program.into(), files, member };
        let mut own = container(program, image, &task, &settings.describe().arguments[index]);
        own["resources"]["requests"]["memory"] = ["128Mi", "512Mi", "128Mi", "64Mi"][index].into();

        // The claims are the cluster's, so that deleting the StatefulSet loses nothing, and a namesake inherits nothing.
        let claim = format!("data-{}", self.id.split('-').next().unwrap_or_default());
        let probe = |scheme: &str, port: u16, path: &str, failures: u32| {
            json!({
                "httpGet": {"scheme": scheme, "port": port, "path": path},
                "periodSeconds": 5, "timeoutSeconds": 15, "failureThreshold": failures,
            })
        };
        let mut helpers = Vec::new();
        if is_etcd {
            own["readinessProbe"] = probe("HTTP", ETCD_HEALTH_PORT, "/health", 3);
            own["volumeMounts"] = mounts(Some(&claim));
        } else if program == "kube-apiserver" {
            let port = settings.listen.port();
            own["readinessProbe"] = probe("HTTPS", port, "/readyz", 3);
            own["startupProbe"] = probe("HTTPS", port, "/livez?exclude=etcd", 240);
            own["livenessProbe"] = probe("HTTPS", port, "/livez?exclude=etcd", 12);
            helpers.push(container("egress", image, &Task::Egress, &[]));
        }

        let labels = self.labels(program);
        let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
        let architecture = muster_assisted_api::Architecture::NATIVE.debian();
        let pod = json!({
            "containers": ([vec![own], helpers].concat()),
            "automountServiceAccountToken": false, "enableServiceLinks": false,
            "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": architecture},
            "securityContext": {
                "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
                "fsGroup": USER, "fsGroupChangePolicy": "OnRootMismatch",
            },
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}},
            "volumes": [
                {"name": "work", "emptyDir": {}},
                {"name": "config", "secret": {"secretName": self.config_secret(), "defaultMode": 0o440}},
            ],
        });
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let mut spec = json!({"replicas": self.replicas, "selector": {"matchLabels": labels}, "template": template});
        if is_etcd {
            let wish = json!({
                "accessModes": ["ReadWriteOnce"], "storageClassName": self.storage_class,
                "resources": {"requests": {"storage": "8Gi"}},
            });
            let metadata = json!({"name": claim, "ownerReferences": self.owners()});
            spec["volumeClaimTemplates"] = json!([{"metadata": metadata, "spec": wish}]);
            (spec["serviceName"], spec["podManagementPolicy"]) =
                (self.name_of(program).into(), "Parallel".into());
        }
        self.object(("apps/v1", if is_etcd { "StatefulSet" } else { "Deployment" }), program, spec)
    }
}

fn mounts(claim: Option<&str>) -> Value {
    let all = [("work", ""), ("config", "/config")].into_iter().chain(claim.zip(Some("/etcd")));
    all.map(|(name, path)| json!({"name": name, "mountPath": format!("{FOLDER}{path}")})).collect()
}

fn container(name: &str, image: &str, task: &Task, arguments: &[String]) -> Value {
    json!({
        "name": name, "image": image, "workingDir": FOLDER,
        "command": ["muster", IN_POD, json!(task).to_string()], "args": arguments,
        "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "volumeMounts": mounts(None), "resources": {"requests": {"cpu": "50m", "memory": "16Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    })
}
