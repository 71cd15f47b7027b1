//! The live lists: one long response, with a JSON message on each line. After the first rows it holds only changes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use kube::Resource;
use muster_assisted_api::resources::{
    Agent, BareMetalHost, HostedCluster, InfraEnv, InstallProfile, NodePool,
};
use muster_lifecycle::operator::roll_call;
use muster_lifecycle::operator::rows::Listed;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::rights::Rights;
use crate::api::rest::{ApiError, Bearer};
use crate::controllers::hosts::Hosts;
use crate::platform::access::Operators;
use crate::platform::k8s;

const MAX_FEEDS: usize = 100;

/// Bounds what a feed holds in memory, and how long it keeps a thread.
const ROWS_PER_LINE: usize = 250;

/// The changes of this long go out together.
const PAUSE: Duration = Duration::from_millis(400);

/// How often a feed shows that it is alive, and has its rights checked again.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// How long a browser may take to read a line, and how long a feed is sure of its place.
const PATIENCE: Duration = Duration::from_secs(60);

/// The service's own copies of all that is listed, so that a feed costs the store nothing but the token's check.
pub(super) struct Sources {
    hosts: Arc<Hosts>,
    changed: watch::Sender<()>,
    places: Arc<Semaphore>,
    /// Ends the oldest feed. On a quiet site, that of a suspended browser would keep its place for hours.
    make_room: Notify,
}

impl Sources {
    pub(super) fn follow(hosts: Arc<Hosts>) -> Arc<Self> {
        let changed = watch::Sender::new(());
        let platform = &hosts.platform;
        hosts.changes.add(&changed, wake);
        hosts.stops.add(&changed, wake);
        platform.infra_envs.changes.add(&changed, wake);
        platform.profiles.changes.add(&changed, wake);
        platform.bare_metal_hosts.changes.add(&changed, wake);
        platform.pools.changes.add(&changed, wake);
        platform.hosted_clusters.changes.add(&changed, wake);
        platform.releases.changes.add(&changed, wake);
        let places = Arc::new(Semaphore::new(MAX_FEEDS));
        Arc::new(Self { hosts, changed, places, make_room: Notify::new() })
    }
}

fn wake<T>(feeds: &watch::Sender<()>, _: &T) {
    feeds.send_replace(());
}

pub(super) async fn open(
    bearer: Bearer,
    Extension(sources): Extension<Arc<Sources>>,
) -> Result<Response, ApiError> {
    if sources.places.available_permits() == 0 {
        sources.make_room.notify_one();
    }
    let place = timeout(PAUSE, Arc::clone(&sources.places).acquire_owned()).await;
    let place = place.ok().and_then(Result::ok).ok_or_else(|| {
        ApiError::too_many(format!("{MAX_FEEDS} consoles are open already; close one"))
    })?;
    let (lines, mut outbox) = mpsc::channel(1);
    let rights = Rights::of(bearer);
    let mut feed = Feed { sources, rights, lines, sent: HashMap::new(), overview: Value::Null };
    tokio::spawn(async move {
        let sources = Arc::clone(&feed.sources);
        let displaced = async {
            sleep(PATIENCE).await;
            sources.make_room.notified().await;
        };
        let outcome = tokio::select! {
            outcome = feed.run() => outcome,
            // A browser that is awake connects again.
            () = displaced => Ok(()),
        };
        drop(place);
        if let Err(ApiError { status, cause }) = outcome {
            let _ = feed.send(&json!({"end": {"status": status.as_u16(), "reason": cause}})).await;
        }
    });
    let body = futures::stream::poll_fn(move |context| {
        outbox.poll_recv(context).map(|line| line.map(Ok::<_, Infallible>))
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(body)).into_response())
}

struct Feed {
    sources: Arc<Sources>,
    rights: Rights,
    lines: mpsc::Sender<Bytes>,
    /// For each list, the version of each object that the browser has, by uid.
    sent: HashMap<&'static str, HashMap<String, Option<u128>>>,
    overview: Value,
}

#[derive(Serialize)]
struct Rows<'a, R> {
    list: &'a str,
    rows: HashMap<&'a str, R>,
}

impl Feed {
    /// Ends well when the browser has gone or the service stops.
    async fn run(&mut self) -> Result<(), ApiError> {
        let mut changes = self.sources.changed.subscribe();
        let mut heartbeat = Instant::now() + HEARTBEAT;
        while !self.sources.hosts.is_stopping() {
            self.catch_up().await?;
            sleep(PAUSE).await;
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(heartbeat) => {}
                () = self.lines.closed() => break,
            }
            let is_due = Instant::now() >= heartbeat;
            if is_due {
                heartbeat = Instant::now() + HEARTBEAT;
                self.rights.forget();
            }
            // Before every change, so that a revoked token learns nothing more. A cluster's reviews are rationed.
            if is_due || matches!(*self.rights.bearer.site.operators, Operators::Tokens(..)) {
                self.rights.bearer.check_again().await?;
            }
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<(), ApiError> {
        let sources = Arc::clone(&self.sources);
        let hosts = &sources.hosts;
        self.update(hosts.platform.infra_envs.all()).await?;
        self.update(hosts.platform.profiles.all()).await?;
        self.update(hosts.platform.releases.all()).await?;
        self.update(hosts.platform.hosted_clusters.all()).await?;
        let pools = self.update(hosts.platform.pools.all()).await?;
        let machines = self.update(hosts.platform.bare_metal_hosts.all()).await?;
        let agents = self.update(hosts.agents()).await?;
        // Where it may not see the Agents, every machine would count as missing.
        let called_in = self.rights.namespaces::<Agent>("list", &machines).await?;
        let called = machines.iter().map(Arc::as_ref);
        let called =
            called.filter(|it| it.metadata.namespace.iter().any(|it| called_in.contains(it)));
        let call = roll_call(called, agents.iter().map(Arc::as_ref));
        let missing = call.missing.iter().map(|it| format!("{}/{}", it.namespace, it.name));
        let missing: Vec<_> = missing.collect();
        let overview = json!({
            "mayDecideIn": self.rights.namespaces::<Agent>("patch", &agents).await?,
            "maySwitchIn": self.rights.namespaces::<BareMetalHost>("patch", &machines).await?,
            "mayScaleIn": self.rights.namespaces::<NodePool>("patch", &pools).await?,
            "home": self.rights.bearer.home(),
            "user": self.rights.bearer.actor.admitted.name,
            "seesEveryHost": self.rights.allow::<Agent>("list", "").await?,
            "seesEvery": {
                "pools": self.rights.allow::<NodePool>("list", "").await?,
                "clusters": self.rights.allow::<HostedCluster>("list", "").await?,
                "profiles": self.rights.allow::<InstallProfile>("list", "").await?,
                "machines": self.rights.allow::<BareMetalHost>("list", "").await?,
                "infraEnvs": self.rights.allow::<InfraEnv>("list", "").await?,
            },
            "calledIn": called_in,
            "isReadOnly": self.rights.bearer.grant.is_read_only,
            "seesMedia": self.rights.bearer.grant.sees_secrets(),
            "onlyNamespace": self.rights.bearer.grant.namespace,
            "expected": call.expected,
            "missing": missing,
        });
        // This line also says that the lists are whole, so it is sent even if it has no news.
        let line = json!({"overview": (overview != self.overview).then_some(&overview)});
        self.overview = overview;
        self.send(&line).await
    }

    /// Sends what the browser lacks of the objects that it may see, and gives those.
    async fn update<K>(&mut self, all: Vec<Arc<K>>) -> Result<Vec<Arc<K>>, ApiError>
    where
        K: Listed + Resource<DynamicType = ()>,
    {
        let objects = self.rights.visible(all).await?;
        let (news, gone) = differences(self.sent.entry(K::LIST).or_default(), &objects);
        for some in news.chunks(ROWS_PER_LINE) {
            let line = {
                let rows = some.iter().map(|object| (uid(*object), object.row())).collect();
                self.line(&Rows { list: K::LIST, rows })
            };
            self.write(line).await?;
        }
        if !gone.is_empty() {
            self.send(&json!({"list": K::LIST, "gone": gone})).await?;
        }
        Ok(objects)
    }

    fn line(&self, message: &impl Serialize) -> Bytes {
        [&self.rights.bearer.json(message)[..], b"\n"].concat().into()
    }

    async fn send(&self, message: &Value) -> Result<(), ApiError> {
        self.write(self.line(message)).await
    }

    async fn write(&self, line: Bytes) -> Result<(), ApiError> {
        let stalled =
            |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the browser reads too slowly");
        self.lines.send_timeout(line, PATIENCE).await.map_err(stalled)
    }
}

fn uid(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

/// Brings `sent` up to `objects`, and gives those that it lacked and the uids that it had too many.
fn differences<'a, K: Resource>(
    sent: &mut HashMap<String, Option<u128>>,
    objects: &'a [Arc<K>],
) -> (Vec<&'a K>, Vec<String>) {
    let mut before = std::mem::replace(sent, HashMap::with_capacity(objects.len()));
    let mut news = Vec::new();
    for object in objects.iter().map(Arc::as_ref) {
        let (version, known) = (k8s::version(object), before.remove_entry(uid(object)));
        if known.as_ref().is_none_or(|(_, known)| *known != version) {
            news.push(object);
        }
        sent.insert(known.map_or_else(|| uid(object).to_owned(), |(uid, _)| uid), version);
    }
    (news, before.into_keys().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_changed_or_gone_is_sent_again() {
        let agent = |uid: &str, version: &str| -> Arc<Agent> {
            let metadata = json!({"uid": uid, "resourceVersion": version});
            Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap())
        };
        let mut sent = HashMap::new();
        let before = [agent("same", "1"), agent("changed", "2"), agent("gone", "3")];
        assert_eq!(differences(&mut sent, &before).0.len(), 3);

        let after = [agent("same", "1"), agent("changed", "4"), agent("new", "5")];
        let (news, gone) = differences(&mut sent, &after);
        assert_eq!(news.into_iter().map(uid).collect::<Vec<_>>(), ["changed", "new"]);
        assert_eq!(gone, ["gone"]);
        let (news, gone) = differences(&mut sent, &after);
        assert!(news.is_empty() && gone.is_empty());
    }
}
