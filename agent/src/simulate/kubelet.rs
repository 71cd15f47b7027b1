//! An imaginary host's kubelet. It joins with the host's own token, as the real one does, and runs no pod.

use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_assisted_api::inventory::Inventory;
use muster_assisted_api::orders::InstallBundle;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use reqwest::{Certificate, Client, Identity, RequestBuilder, StatusCode};
use serde_json::{Value, json};

/// The controller manager takes a Node for lost after 40 s or more.
const HEARTBEAT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Kubelet {
    server: String,
    ca: Certificate,
    token: String,
    name: String,
    node: Value,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `None` if what is asked for does not exist.
async fn ask(request: RequestBuilder) -> anyhow::Result<Option<Value>> {
    let response = request.timeout(PATIENCE).send().await?;
    let (status, answer): (_, Value) = (response.status(), response.json().await?);
    match status {
        StatusCode::NOT_FOUND => Ok(None),
        _ if status.is_success() || status == StatusCode::CONFLICT => Ok(Some(answer)),
        _ => bail!("{}", text(&answer["message"])),
    }
}

impl Kubelet {
    /// From the files that the install would have left for kubeadm.
    pub(super) fn of(bundle: &InstallBundle, machine: &Inventory) -> anyhow::Result<Self> {
        let read = |name: &str| {
            let file = bundle.files.iter().find(|file| file.path.ends_with(name));
            let file = file.context(
                "an imaginary host can join only a cluster that is hosted, or that kubeadm made",
            )?;
            anyhow::Ok(serde_json::from_str::<Value>(file.contents.expose())?)
        };
        let (discovery, config) = (read("join/cluster.yaml")?, read("join/kubeadm.yaml")?);
        let (cluster, registration) =
            (&discovery["clusters"][0]["cluster"], &config["nodeRegistration"]);
        let argument = |name: &str| {
            let all = &registration["kubeletExtraArgs"];
            let listed = all.as_array().into_iter().flatten().find(|it| it["name"] == name);
            text(listed.map_or(&all[name], |it| &it["value"]))
        };
        let name = text(&registration["name"]);
        let labels = argument("node-labels").split(',').filter_map(|label| label.split_once('='));
        let labels = labels.chain([
            ("kubernetes.io/hostname", name),
            ("kubernetes.io/os", "linux"),
            ("kubernetes.io/arch", "amd64"),
        ]);
        let size = json!({"cpu": machine.cpu.count.to_string(), "memory": machine.memory.usable_bytes.to_string(), "pods": "110"});
        let node = json!({
            "metadata": {"name": name, "labels": Value::from_iter(labels)},
            "spec": {"providerID": argument("provider-id"), "taints": registration["taints"]},
            "status": {"capacity": size, "allocatable": size},
        });
        Ok(Self {
            server: text(&cluster["server"]).into(),
            ca: Certificate::from_pem(
                &BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"]))?,
            )?,
            token: text(&config["discovery"]["tlsBootstrapToken"]).into(),
            name: name.into(),
            node,
        })
    }

    /// Returns once its Node has been deleted.
    pub(super) async fn run(self) {
        let client = loop {
            match self.register().await {
                Ok(client) => break client,
                Err(why) => tracing::warn!("{} cannot join yet: {why:#}", self.name),
            }
            tokio::time::sleep(RETRY).await;
        };
        tracing::info!("{} has joined its cluster", self.name);
        while self.beat(&client).await.unwrap_or(true) {
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    /// Trades the token for a certificate, and makes the Node with that.
    async fn register(&self) -> anyhow::Result<Client> {
        let builder = || Client::builder().no_proxy().tls_certs_only([self.ca.clone()]);
        let (key, mut subject, client) =
            (KeyPair::generate()?, CertificateParams::default(), builder().build()?);
        subject.distinguished_name = DistinguishedName::new();
        subject.distinguished_name.push(DnType::OrganizationName, "system:nodes");
        subject.distinguished_name.push(DnType::CommonName, format!("system:node:{}", self.name));
        let spec = json!({
            "request": BASE64_STANDARD.encode(subject.serialize_request(&key)?.pem()?),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        });
        let requests =
            format!("{}/apis/certificates.k8s.io/v1/certificatesigningrequests", self.server);
        let mut next = client
            .post(&requests)
            .json(&json!({"metadata": {"generateName": "node-csr-"}, "spec": spec}));
        let certificate = loop {
            let request =
                ask(next.bearer_auth(&self.token)).await?.context("its request was deleted")?;
            if let Some(certificate) = request["status"]["certificate"].as_str() {
                break BASE64_STANDARD.decode(certificate)?;
            }
            tokio::time::sleep(PAUSE).await;
            next = client.get(format!("{requests}/{}", text(&request["metadata"]["name"])));
        };
        let client = builder()
            .identity(Identity::from_pem(&[certificate, key.serialize_pem().into()].concat())?)
            .build()?;
        ask(client.post(format!("{}/api/v1/nodes", self.server)).json(&self.node)).await?;
        Ok(client)
    }

    /// Keeps the Node Ready, and lets pods go that are being evicted. False once the Node is gone.
    async fn beat(&self, client: &Client) -> anyhow::Result<bool> {
        let Self { server, name, .. } = self;
        let patch = |path: String, kind: &str, body: Value| {
            let media_type = format!("application/{kind}");
            ask(client
                .patch(format!("{server}{path}?fieldManager=kubelet"))
                .header("content-type", media_type)
                .body(body.to_string()))
        };
        let Some(node) = ask(client.get(format!("{server}/api/v1/nodes/{name}"))).await? else {
            return Ok(false);
        };
        let now = format!("{:.6}", jiff::Timestamp::now());
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": {"renewTime": now}});
        patch(
            format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}"),
            "apply-patch+yaml",
            lease,
        )
        .await?;
        if node["status"]["conditions"][0]["status"] != "True" {
            let version = ask(client.get(format!("{server}/version"))).await?.unwrap_or_default();
            let ready = json!({"type": "Ready", "status": "True", "reason": "Imaginary", "lastHeartbeatTime": now});
            let status = json!({"status": {"conditions": [ready], "nodeInfo": {"kubeletVersion": version["gitVersion"]}}});
            patch(format!("/api/v1/nodes/{name}/status"), "merge-patch+json", status).await?;
        }
        let pods =
            ask(client.get(format!("{server}/api/v1/pods?fieldSelector=spec.nodeName={name}")))
                .await?
                .unwrap_or_default();
        let pods = pods["items"].as_array().into_iter().flatten().map(|pod| &pod["metadata"]);
        for pod in pods.filter(|pod| pod["deletionTimestamp"].is_string()) {
            let (namespace, pod) = (text(&pod["namespace"]), text(&pod["name"]));
            ask(client.delete(format!(
                "{server}/api/v1/namespaces/{namespace}/pods/{pod}?gracePeriodSeconds=0"
            )))
            .await?;
        }
        Ok(true)
    }
}
