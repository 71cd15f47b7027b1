//! A control plane as pods of the cluster that the service runs on.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::HostedCluster;
use muster_lifecycle::clusters::control_plane::PROGRAMS;
use muster_lifecycle::clusters::pods::{API_PORT, NODE_PORTS, Pods};
use muster_lifecycle::clusters::readiness::{self, Readiness};
use serde_json::{Value, json};

use super::folder::Programs;
use super::in_pod::{ACCESS, Access};
use super::keys::renewals;
use super::running::Running;
use crate::controllers::cluster_credentials::keep_edition;
use crate::platform::k8s;
use crate::platform::site::NAMESPACE;
use crate::platform::site::pki::Trust;

/// On each object: a digest of what it was last given.
const APPLIED: &str = "muster.internal/applied";

/// What the service needs to run control planes as pods.
pub(super) struct Management {
    pub(super) client: Client,
    pub(super) trust: Arc<Trust>,
    /// The service's own, as hosts dial it.
    pub(super) url: url::Url,
    pub(super) image: Option<String>,
    pub(super) is_in_cluster: bool,
}

/// Where an API is.
pub(super) struct Exposure {
    pub(super) host: String,
    /// The port that other machines dial, and the one that it listens on.
    pub(super) ports: (u16, u16),
}

/// How a control plane's pods stand.
#[derive(Default)]
pub(super) struct Standing {
    /// Whether every API server has the present programs.
    pub(super) is_current: bool,
    /// Which pods are lacking, and why.
    pub(super) remark: Option<String>,
    pub(super) keeps_ending: bool,
}

impl Management {
    /// Gives the API a Service of the kind that the service itself has. `held` is the port that it has had.
    pub(super) async fn expose(
        &self,
        cluster: &HostedCluster,
        pods: &Pods,
        held: Option<u16>,
    ) -> anyhow::Result<Exposure> {
        let is_at_node = self.url.port().is_some_and(|port| NODE_PORTS.contains(&port));
        let (is_balanced, is_named) =
            (self.is_in_cluster && !is_at_node, cluster.spec.api_server_address.is_some());
        ensure!(
            is_at_node || is_balanced || is_named,
            "the service's address is none of the cluster that it keeps its objects in; name a node of that in spec.apiServerAddress"
        );
        let asked = cluster.spec.hosted.as_ref().and_then(|it| it.port);
        let port = asked.or(held.filter(|port| is_balanced || NODE_PORTS.contains(port)));
        let service = self.keep(cluster, pods.api_service(is_balanced, port)).await?;
        let mut host = self.url.host_str().unwrap_or_default();
        if is_balanced {
            let ingress = &service["status"]["loadBalancer"]["ingress"][0];
            let given = ingress["ip"].as_str().or(ingress["hostname"].as_str());
            host = given.or(is_named.then_some(host)).ok_or(AwaitsAddress)?;
            let port = port.unwrap_or(API_PORT);
            return Ok(Exposure { host: host.into(), ports: (port, port) });
        }
        let port = serde_json::from_value(service["spec"]["ports"][0]["nodePort"].clone())?;
        Ok(Exposure { host: host.into(), ports: (port, API_PORT) })
    }

    /// Brings the objects in line. A program gets its new spec only when the one before it runs with its own.
    pub(super) async fn run(
        &self,
        cluster: &HostedCluster,
        pods: &Pods,
        running: &Running,
        programs: &Programs,
    ) -> anyhow::Result<Standing> {
        let image = self.image.as_deref().context(
            "the service does not know its container image, which the pods need; start it with --control-plane-image",
        )?;
        let access = json!(Access {
            url: format!("{}api/muster/v1/control-planes/{}", self.url, cluster.id()),
            ca: self.trust.authority().certificate_pem.clone(),
            token: running.keys.pod_token()?,
        })
        .to_string();
        let description = &running.description;
        let edition =
            format!("{:?} {access} {}", (&description.files, &description.leaves), renewals());
        keep_edition(
            &self.client,
            cluster,
            &pods.config_secret(),
            &Secret::new(edition).hash(),
            || Ok([running.config()?, vec![(ACCESS.into(), access)]].concat()),
        )
        .await?;

        let mut standing = Standing::default();
        for (index, program) in PROGRAMS.into_iter().enumerate() {
            for object in pods.companions(program, NAMESPACE) {
                self.keep(cluster, object).await?;
            }
            let workload = pods.workload(&running.settings, index, &programs.files, image);
            let workload = self.keep(cluster, workload).await?;
            let Readiness { ready, is_rolled_out } = Readiness::of(&workload);
            if ready < pods.replicas.into() && standing.remark.is_none() {
                let selection = ListParams::default().labels(&pods.selector(program));
                let all =
                    k8s::namespaced_api::<Pod>(&self.client, cluster).list(&selection).await?;
                let way = format!(
                    "see `kubectl describe -n {} {}/{}`",
                    k8s::address(cluster).0,
                    workload["kind"].as_str().unwrap_or_default().to_lowercase(),
                    pods.name_of(program)
                );
                let why = all.iter().find_map(readiness::trouble).unwrap_or(way);
                standing.remark = Some(format!(
                    "{ready} of {} pods of {program} are ready; {why}",
                    pods.replicas
                ));
                standing.keeps_ending = all.iter().any(readiness::keeps_ending);
            }
            if !is_rolled_out && !standing.is_current {
                break;
            }
            standing.is_current |= program == "kube-apiserver";
        }
        Ok(standing)
    }

    /// Applies `wanted` unless it has been, and gives the object as it is stored.
    async fn keep(&self, cluster: &HostedCluster, mut wanted: Value) -> anyhow::Result<Value> {
        let object: DynamicObject = serde_json::from_value(wanted.clone())?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("it has no kind")?)?;
        let (name, resource) = (object.name_any(), ApiResource::from_gvk(&kind));
        let api = Api::<DynamicObject>::namespaced_with(
            self.client.clone(),
            &k8s::address(cluster).0,
            &resource,
        );
        let failed = |error: kube::Error| {
            anyhow!("cannot store the {} {name}: {}", kind.kind, k8s::cause(&error))
        };
        // A new image alone restarts nothing, so that an upgrade of Muster does not.
        let digest =
            Secret::new(wanted.to_string().replace(&json!(self.image).to_string(), "")).hash();
        if let Some(stored) = api.get_opt(&name).await.map_err(failed)? {
            ensure!(
                stored
                    .owner_references()
                    .iter()
                    .any(|owner| Some(&owner.uid) == cluster.metadata.uid.as_ref()),
                "the {} {name} is in the way; delete it, or give the cluster another name",
                kind.kind
            );
            if stored.annotations().get(APPLIED) == Some(&digest) {
                return Ok(json!(stored));
            }
            if let Some(claims) = stored.data["spec"].get("volumeClaimTemplates") {
                let members = &stored.data["spec"]["replicas"];
                ensure!(
                    *members == wanted["spec"]["replicas"],
                    "its etcd has {members} members, which cannot be changed; set spec.hosted.replicas back to that"
                );
                wanted["spec"]["volumeClaimTemplates"] = claims.clone();
            }
        }
        wanted["metadata"]["annotations"] = json!({APPLIED: digest});
        let options = PatchParams::apply("muster").force();
        Ok(json!(api.patch(&name, &options, &Patch::Apply(wanted)).await.map_err(failed)?))
    }
}

/// No fault, as it passes by itself.
#[derive(Debug, thiserror::Error)]
#[error("its Service waits for an address from the cluster's load balancer")]
pub(super) struct AwaitsAddress;
