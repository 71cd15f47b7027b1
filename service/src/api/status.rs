//! Whether a site works, step by step.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::netboot::{REPORT_ANNOTATION, Report};
use muster_assisted_api::text;
use muster_lifecycle::clusters::readiness;

use crate::platform::k8s;
use crate::platform::ownership::Ownership;
use crate::platform::replicas::{self, LEADER};
use crate::platform::site::{self, NAME, NAMESPACE, pki};

const PATIENCE: Duration = Duration::from_secs(10);

/// Gives `tell` each step's name and finding. The error is that of the first step that fails, and begins with its name.
pub async fn check(client: &Client, mut tell: impl FnMut(&str, &str)) -> anyhow::Result<()> {
    let is_embedded = step("api", async { Ok(site::is_embedded(client).await?) }).await?;
    if is_embedded {
        let readiness = axum::http::Request::get("/readyz").body(Vec::new())?;
        step("store", async { Ok(client.request_text(readiness).await?) }).await?;
    }
    tell("api", if is_embedded { "the embedded store answers" } else { "the cluster answers" });

    let remarks = step("kinds", async { Ownership::read(client).await?.check() }).await?;
    tell("kinds", &if remarks.is_empty() { "all are Muster's".into() } else { remarks.join("; ") });

    let Some((url, replicas, boots)) = step("service", leader(client)).await? else {
        tell("service", "not checked, as this user may not read its Leases");
        return Ok(());
    };
    tell("service", &replicas);
    for Report { interfaces, machines } in boots {
        let count = if machines.is_empty() {
            "no machine has asked yet"
        } else {
            "these machines asked last"
        };
        tell(
            "netboot",
            &format!("the service answers on {}, and {count}", interfaces.join(" and ")),
        );
        machines
            .iter()
            .for_each(|(mac, seen)| tell("machine", &text::plain(&format!("{mac}  {seen}"))));
    }
    tell("address", &step("address", dial(client, &url)).await?);
    Ok(())
}

/// On a cluster, the address at which the service itself answers. The embedded store has no other than the API's.
pub async fn own_url(client: &Client) -> anyhow::Result<Option<String>> {
    if site::is_embedded(client).await? {
        return Ok(None);
    }
    let unknown = "cannot find the service's address, as this user may not read its Leases";
    Ok(Some(leader(client).await?.context(unknown)?.0))
}

async fn step<T>(
    name: &'static str,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    tokio::time::timeout(PATIENCE, work).await.context("there is no answer").flatten().context(name)
}

/// `None` in place of what this user may not read.
fn if_allowed<T>(read: kube::Result<T>) -> kube::Result<Option<T>> {
    match read {
        Err(error) if k8s::has_code(&error, 403) => Ok(None),
        other => other.map(Some),
    }
}

/// The address that hosts are given, how the replicas stand, and what they have seen of network boots.
async fn leader(client: &Client) -> anyhow::Result<Option<(String, String, Vec<Report>)>> {
    let api = Api::<Lease>::namespaced(client.clone(), NAMESPACE);
    let Some(leases) = if_allowed(api.list(&ListParams::default().labels(replicas::LABEL)).await)?
    else {
        return Ok(None);
    };
    let is_fresh = |lease: &&Lease| {
        let term = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.renew_time.as_ref().zip(spec.lease_duration_seconds));
        term.is_none_or(|(renewed, seconds)| {
            k8s::now().duration_since(renewed.0).as_secs() <= seconds.into()
        })
    };
    let fresh: Vec<_> = leases.iter().filter(is_fresh).collect();
    let Some(leader) = fresh.iter().find(|lease| lease.name_any() == LEADER) else {
        bail!("no replica leads; {}", why_none_runs(client).await?);
    };
    let url = |lease: &Lease| {
        lease.annotations().get(replicas::URL_ANNOTATION).cloned().unwrap_or_default()
    };
    ensure!(
        fresh.iter().all(|lease| url(lease) == url(leader)),
        "the replicas give hosts different addresses; give all the same --advertise"
    );
    let standing = match fresh.len() - 1 {
        0 | 1 => "one replica runs".into(),
        count => format!(
            "{count} replicas run, and {} leads",
            replicas::holder(leader).map_or("", String::as_str)
        ),
    };
    let boots = fresh
        .iter()
        .filter_map(|lease| serde_json::from_str(lease.annotations().get(REPORT_ANNOTATION)?).ok());
    Ok(Some((url(leader), standing, boots.collect())))
}

async fn why_none_runs(client: &Client) -> anyhow::Result<String> {
    if Api::<Deployment>::namespaced(client.clone(), NAMESPACE).get_opt(NAME).await?.is_none() {
        return Ok("there is no Deployment; run `muster manifest | kubectl apply -f -`, or `muster serve --kubeconfig FILE`".into());
    }
    let selection = ListParams::default().labels(&format!("app.kubernetes.io/name={NAME}"));
    let pods = Api::<Pod>::namespaced(client.clone(), NAMESPACE).list(&selection).await?;
    Ok(pods
        .iter()
        .find_map(readiness::trouble)
        .unwrap_or_else(|| format!("see `kubectl -n {NAMESPACE} describe deployment,pods`")))
}

async fn dial(client: &Client, url: &str) -> anyhow::Result<String> {
    let Some(secret) = if_allowed(site::secrets(client).get(pki::SECRET_NAME).await)? else {
        return Ok(format!("hosts dial {url}; not tried, as this user may not read the site's CA"));
    };
    let authority =
        reqwest::Certificate::from_pem(k8s::secret_entry(&secret, "ca.crt")?.as_bytes())?;
    let http = reqwest::Client::builder()
        .tls_certs_only([authority])
        .no_proxy()
        .timeout(PATIENCE / 2)
        .build()?;
    let answer = async { http.get(format!("{url}/readyz")).send().await?.error_for_status() };
    answer.await.with_context(|| format!("hosts dial {url}, which does not answer from here; check the way there, or change --advertise"))?;
    Ok(format!("hosts dial {url}, which answers"))
}
