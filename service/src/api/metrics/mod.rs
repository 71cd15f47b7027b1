//! Prometheus metrics. A label has a small, fixed set of values, or names a pool or a cluster; none names a host.

mod fleet;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::held;
use crate::controllers::hosts::Hosts;
use crate::platform::access::{Ask, Operators, Refusal};
use crate::platform::k8s::EVENTS;
use crate::platform::site::pki::Trust;

const PATH: &str = "/metrics";
const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

static REQUESTS: LazyLock<Family<[(&str, String); 2], Counter>> = LazyLock::new(Family::default);

/// Counts a request by its route's pattern, which holds no id and no key.
pub(crate) async fn count_request(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    held::map(next.run(request).await, move |response| {
        let route = route.as_ref().map_or("none", MatchedPath::as_str);
        REQUESTS
            .get_or_create(&[("route", route.into()), ("code", response.status().as_str().into())])
            .inc();
        response
    })
}

pub(crate) fn routes(hosts: Arc<Hosts>, operators: Arc<Operators>, trust: Arc<Trust>) -> Router {
    Router::new().route(PATH, get(report)).with_state((hosts, operators, trust))
}

async fn report(
    State((hosts, operators, trust)): State<(Arc<Hosts>, Arc<Operators>, Arc<Trust>)>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    operators.admit(&headers, Some(Ask::Path(PATH))).await?;
    let (agents, mut by_state) = (hosts.agents(), BTreeMap::<&str, i64>::new());
    for status in agents.iter().filter_map(|agent| agent.status.as_ref()) {
        *by_state.entry(&status.debug_info.state).or_default() += 1;
    }
    let states = Family::<[(&str, String); 1], Gauge>::default();
    for (state, count) in by_state {
        states
            .get_or_create(&[("state", muster_assisted_api::text::label_value(state))])
            .set(count);
    }
    let phases = Family::<[(&str, &str); 1], Gauge>::default();
    for record in agents.iter().filter_map(|agent| agent.record()) {
        phases.get_or_create(&[("phase", record.phase().name())]).inc();
    }
    let mut registry = Registry::with_prefix("muster");
    registry.register("hosts", "Agents of all replicas, by state", states);
    registry.register("host_phases", "Agents of all replicas, by phase", phases);
    for (name, help, value) in [
        ("installs_active", "Hosts that are writing their disks", hosts.active_installs() as i64),
        (
            "leader",
            "Whether this replica runs the controllers",
            hosts.platform.replicas.is_leader().into(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    fleet::register(&mut registry, &hosts.platform, &agents, &trust);
    registry.register(
        "image_sent_bytes",
        "Bytes of OS images that this replica has sent to hosts",
        hosts.image_bytes_sent.clone(),
    );
    registry.register("events", "Events that this replica has made, by reason", EVENTS.clone());
    registry.register("http_requests", "Requests that this replica has answered", REQUESTS.clone());
    let mut body = String::new();
    // Writing to a String cannot fail.
    let _ = text::encode(&mut body, &registry);
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body).into_response())
}
