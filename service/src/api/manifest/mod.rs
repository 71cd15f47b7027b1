//! What a cluster needs to run Muster.

mod people;

use anyhow::{Context, bail, ensure};
use kube::{Client, ResourceExt};
use muster_assisted_api::resources;
use muster_lifecycle::clusters::pods::NODE_PORTS;
use serde_json::{Value, json};

use crate::platform::ownership::{Owner, Ownership, is_essential};
use crate::platform::site::addresses::origin;
use crate::platform::site::{NAME, NAMESPACE, pki};

const AGENT_GROUP: &str = "agent-install.openshift.io";
const OWN_GROUP: &str = "muster.internal";
const RBAC: &str = "rbac.authorization.k8s.io";
const READ: [&str; 3] = ["get", "list", "watch"];
const HTTPS_PORT: u16 = 8443;
const MEDIA_PORT: u16 = 8080;

/// The choices that a manifest is made with.
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The container image.
    pub image: String,
    /// The URL that hosts dial. Without it, the address of the Service's load balancer.
    pub advertise: Option<String>,
    /// A plain HTTP URL at which to serve boot media too.
    pub media_advertise: Option<String>,
    /// The only namespaces to work in; none for all.
    pub namespaces: Vec<String>,
    /// More arguments for `muster serve`.
    pub arguments: Vec<String>,
    /// The definitions to leave out, with all rights to their objects.
    pub without: Vec<String>,
}

/// The names of Muster's definitions that another operator has on this cluster. Fails unless `may_share`, or if
/// Muster cannot do without them.
pub async fn foreign_definitions(client: &Client, may_share: bool) -> anyhow::Result<Vec<String>> {
    let foreign = Ownership::read(client).await?.named(|owner| owner == Owner::Another);
    let way_out = match foreign.iter().any(|name| is_essential(name)) {
        true => "use another cluster, or the embedded store",
        false if foreign.is_empty() || may_share => return Ok(foreign),
        false => "give --skip-foreign to run Muster without those kinds",
    };
    bail!(
        "this cluster has another operator's {}, which Muster will not replace; {way_out}",
        foreign.join(", ")
    )
}

impl Manifest {
    /// The CustomResourceDefinitions.
    pub fn definitions(&self) -> Vec<Value> {
        let all = resources::definitions().into_iter();
        all.filter(|definition| !self.without.contains(&definition.name_any()))
            .map(|definition| json!(definition))
            .collect()
    }

    /// Every object, in the order in which to apply them.
    pub fn objects(&self) -> anyhow::Result<Vec<Value>> {
        let restricted = json!({"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        let mut all = self.definitions();
        all.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted}));
        all.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(NAME, NAMESPACE)}));
        all.extend(self.role(NAME, "", cluster_rules()));
        all.extend(self.role(NAME, NAMESPACE, site_rules()));
        // Emptied and not left out, as applying a manifest removes nothing that an earlier one made.
        all.extend(self.role(
            "muster-hosts",
            "",
            if self.namespaces.is_empty() { host_rules() } else { Vec::new() },
        ));
        for namespace in &self.namespaces {
            all.extend(self.role("muster-hosts", namespace, host_rules()));
        }
        all.extend(people::objects(&self.without));
        all.extend([self.service()?, self.deployment()]);
        let budget = json!({"maxUnavailable": 1, "selector": {"matchLabels": labels()}});
        all.push(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata(NAME, NAMESPACE), "spec": budget}));
        Ok(all)
    }

    /// A role and its binding. An empty namespace is the whole cluster.
    fn role(&self, name: &str, namespace: &str, mut rules: Vec<Value>) -> [Value; 2] {
        rules.retain(|rule| {
            let resource =
                rule["resources"][0].as_str().unwrap_or_default().trim_end_matches("/status");
            !self.without.contains(&format!(
                "{resource}.{}",
                rule["apiGroups"][0].as_str().unwrap_or_default()
            ))
        });
        let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let (version, metadata) = (format!("{RBAC}/v1"), metadata(name, namespace));
        [
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
            }),
        ]
    }

    /// A URL's port in the range of node ports is taken for one. Any other is a load balancer's.
    fn service(&self) -> anyhow::Result<Value> {
        let port = |name: &str, scheme: &str, url: &str, flag: &str| {
            let url = origin(url, flag)?;
            ensure!(url.scheme() == scheme, "{flag} must start with {scheme}://");
            let port = url.port_or_known_default().context("it has no port")?;
            let mut entry = json!({"name": name, "port": port, "targetPort": name});
            if NODE_PORTS.contains(&port) {
                entry["nodePort"] = port.into();
            }
            Ok(entry)
        };
        let mut ports = vec![match &self.advertise {
            Some(url) => port("https", "https", url, "--advertise")?,
            None => json!({"name": "https", "port": HTTPS_PORT, "targetPort": "https"}),
        }];
        ports.extend(
            self.media_advertise
                .as_ref()
                .map(|url| port("media", "http", url, "--media-advertise"))
                .transpose()?,
        );
        let kind = if ports.iter().all(|port| port.get("nodePort").is_some()) {
            "NodePort"
        } else {
            "LoadBalancer"
        };
        let spec = json!({"type": kind, "selector": labels(), "ports": ports});
        Ok(
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(NAME, NAMESPACE), "spec": spec}),
        )
    }

    fn deployment(&self) -> Value {
        let mut arguments: Vec<String> =
            ["serve", "--data-dir=/var/lib/muster", "--no-mdns", "--log-format=json"]
                .map(String::from)
                .into();
        let mut ports = vec![json!({"name": "https", "containerPort": HTTPS_PORT})];
        arguments.extend(self.advertise.iter().map(|url| format!("--advertise={url}")));
        if let Some(url) = &self.media_advertise {
            arguments.extend([
                format!("--media-listen=0.0.0.0:{MEDIA_PORT}"),
                format!("--media-advertise={url}"),
            ]);
            ports.push(json!({"name": "media", "containerPort": MEDIA_PORT}));
        }
        arguments.extend(self.namespaces.iter().map(|name| format!("--only-namespace={name}")));
        arguments.extend_from_slice(&self.arguments);
        let probe = |path: &str, period: u32, failures: u32| json!({"httpGet": {"scheme": "HTTPS", "port": "https", "path": path}, "timeoutSeconds": 5, "periodSeconds": period, "failureThreshold": failures});
        let container = json!({
            "name": NAME, "image": self.image, "args": arguments, "ports": ports,
            "env": [{"name": "MUSTER_IMAGE", "value": self.image}],
            "startupProbe": probe("/readyz", 5, 60), "readinessProbe": probe("/readyz", 5, 3), "livenessProbe": probe("/healthz", 10, 6),
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [{"name": "data", "mountPath": "/var/lib/muster"}],
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        });
        let apart = json!({"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels()}}});
        // No user is named: the image has one, and OpenShift picks its own.
        let pod = json!({
            "serviceAccountName": NAME, "enableServiceLinks": false, "containers": [container],
            "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}},
            "volumes": [{"name": "data", "emptyDir": {}}],
        });
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(NAME, NAMESPACE),
            "spec": {"replicas": 2, "selector": {"matchLabels": labels()}, "template": {"metadata": {"labels": labels()}, "spec": pod}},
        })
    }
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

fn metadata(name: &str, namespace: &str) -> Value {
    let mut metadata = json!({"name": name, "labels": labels()});
    if !namespace.is_empty() {
        metadata["namespace"] = namespace.into();
    }
    metadata
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

fn only(names: &[String], mut rule: Value) -> Value {
    rule["resourceNames"] = names.into();
    rule
}

/// The rights to read a kind, and to write its status.
fn controlled(group: &str, resource: &str) -> [Value; 2] {
    [rule(group, resource, &READ), rule(group, &format!("{resource}/status"), &["patch"])]
}

fn cluster_rules() -> Vec<Value> {
    let definitions: Vec<_> = resources::definitions().iter().map(ResourceExt::name_any).collect();
    let mut rules = vec![
        only(&definitions, rule("apiextensions.k8s.io", "customresourcedefinitions", &READ)),
        rule("authentication.k8s.io", "tokenreviews", &["create"]),
        rule("authorization.k8s.io", "subjectaccessreviews", &["create"]),
        rule(AGENT_GROUP, "agentserviceconfigs", &["patch"]),
        rule(OWN_GROUP, "auditrecords", &["list", "create", "delete"]),
    ];
    rules.extend(controlled(AGENT_GROUP, "agentserviceconfigs"));
    rules.extend(controlled(OWN_GROUP, "kubernetesreleases"));
    rules
}

fn site_rules() -> Vec<Value> {
    vec![
        rule("coordination.k8s.io", "leases", &["list", "create", "update", "patch", "delete"]),
        rule("", "secrets", &["create"]),
        only(&[pki::SECRET_NAME.into()], rule("", "secrets", &READ)),
        only(&[NAME.into()], rule("", "services", &["get"])),
    ]
}

fn host_rules() -> Vec<Value> {
    let mut rules = vec![
        rule("", "secrets", &["get", "list", "watch", "create", "update", "delete"]),
        rule("", "events", &["create", "list"]),
        rule(AGENT_GROUP, "agents", &["create", "patch", "delete"]),
        rule(AGENT_GROUP, "infraenvs", &["create", "update", "delete"]),
        rule(AGENT_GROUP, "agentclassifications", &["patch"]),
        rule(AGENT_GROUP, "nmstateconfigs", &["get", "list", "watch", "create", "delete"]),
        rule("metal3.io", "baremetalhosts", &["patch"]),
        rule(OWN_GROUP, "nodepools", &["patch"]),
        rule(OWN_GROUP, "machines", &["create", "delete"]),
    ];
    rules.extend(
        ["agents", "infraenvs", "agentclassifications"]
            .into_iter()
            .flat_map(|kind| controlled(AGENT_GROUP, kind)),
    );
    rules.extend(
        ["installprofiles", "hostedclusters", "nodepools", "machines"]
            .into_iter()
            .flat_map(|kind| controlled(OWN_GROUP, kind)),
    );
    rules.extend(controlled("metal3.io", "baremetalhosts"));
    let of_control_planes = [
        ("", "services"),
        ("apps", "statefulsets"),
        ("apps", "deployments"),
        ("networking.k8s.io", "networkpolicies"),
        ("policy", "poddisruptionbudgets"),
    ];
    rules.extend(
        of_control_planes.map(|(group, kind)| rule(group, kind, &["get", "create", "patch"])),
    );
    rules.push(rule("", "pods", &["list"]));
    rules
}
