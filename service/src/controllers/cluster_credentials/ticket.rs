//! What a bound host is given to join its cluster with.

use anyhow::Context;
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::orders::BundleFile;
use muster_assisted_api::resources::{
    Agent, Distribution, HostedCluster, KubernetesRelease, NodePool,
};
use muster_lifecycle::Binding;
use muster_lifecycle::clusters::node::Supplies;
use muster_lifecycle::clusters::release;
use muster_lifecycle::pools::join::{self, Ticket};

use super::{Credentials, authorities};

/// The files for the first boot of `agent`. The cluster is read afresh: this is where a host is told to form it.
pub(crate) async fn files(
    client: &Client,
    agent: &Agent,
    binding: &Binding,
) -> anyhow::Result<Vec<BundleFile>> {
    let object = Api::<HostedCluster>::namespaced(client.clone(), &binding.namespace)
        .get(&binding.cluster)
        .await?;
    let mut pool =
        Api::<NodePool>::namespaced(client.clone(), &binding.namespace).get(&binding.pool).await?;
    let initialises = join::initialises(&object, &pool, agent, binding)?;
    pool.spec.role.clone_from(&binding.role);
    let (status, credentials) =
        (object.status.clone().unwrap_or_default(), Credentials::ensure(client, &object).await?);

    let entry = |key: &str| credentials.entry(key).map(|value| Secret::new(value.expose().trim()));
    let required = |key: &str| {
        credentials
            .entry(key)
            .cloned()
            .with_context(|| format!("the cluster's Secret has no {key}"))
    };
    let ticket = match credentials.distribution {
        Distribution::Kubeadm => {
            let (id, secret) = credentials
                .bootstrap_token(&agent.name_any(), &binding.machine)
                .context("a kubeadm cluster takes no spec.joinTokenRef")?;
            let minor = status
                .version
                .as_deref()
                .and_then(|version| version.split('.').nth(1)?.parse().ok());
            Ticket::Kubeadm {
                token: Secret::new(format!("{id}.{}", secret.expose())),
                ca: credentials.ca()?,
                minor: minor.context("the cluster's version is not known")?,
            }
        }
        distribution => {
            let token = entry("agent-token")
                .filter(|_| !pool.is_master())
                .or(entry("token"))
                .context("the cluster's Secret has no token")?;
            let files =
                authorities::FILES.iter().map(|name| Ok(((*name).to_owned(), required(name)?)));
            Ticket::Rancher {
                distribution,
                token: if initialises { password(&token) } else { token },
                agent_token: entry("agent-token").as_ref().map(password),
                authorities: initialises
                    .then(|| files.collect::<anyhow::Result<_>>())
                    .transpose()?,
            }
        }
    };
    let supplies = supplies(client, agent, &object, &pool).await?;
    Ok(join::files(agent, &pool, &credentials.endpoint, ticket, supplies))
}

async fn supplies(
    client: &Client,
    agent: &Agent,
    cluster: &HostedCluster,
    pool: &NodePool,
) -> anyhow::Result<Supplies> {
    let mut files = Vec::new();
    if let Some(name) = cluster.release() {
        let object = Api::<KubernetesRelease>::all(client.clone()).get_opt(name).await?;
        files.clone_from(&release::usable(cluster, object.as_ref())?.files);
    }
    let architecture = agent.hardware().map(|hardware| &hardware.cpu.architecture);
    let files = Vec::from_iter(files.iter().filter(|it| Some(&it.architecture) == architecture));
    Ok(Supplies::of(cluster, pool, &files)?)
}

/// A token's short form, which is what a server is told to expect.
fn password(token: &Secret) -> Secret {
    let full = token
        .expose()
        .strip_prefix("K10")
        .and_then(|rest| rest.split_once("::")?.1.split_once(':'));
    full.map_or_else(|| token.clone(), |(_, password)| Secret::new(password))
}
