//! An operator's changes on the embedded store. Each is judged, and stored together with its record in the audit log.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use axum::extract::ConnectInfo;
use axum::http::{Extensions, HeaderMap, Request};
use jiff::Timestamp;
use kube::Client;
use kube::client::Body;
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{AuditRecord, AuditRecordSpec};
use muster_kube_store::{Change, Reviewer};
use muster_lifecycle::audit;
use serde_json::{Value, json};
use tower::util::MapRequest;

use super::{Admitted, Operators};

/// These are logs themselves.
const UNRECORDED: [&str; 2] = ["auditrecords", "events"];

const FORWARDED: &str = "muster-forwarded-for";
static FORWARDING_KEY: LazyLock<Secret> = LazyLock::new(Secret::generate);

/// Who makes a request, and from where.
pub(crate) struct Actor {
    pub(crate) admitted: Admitted,
    address: String,
}

impl Actor {
    pub(crate) fn new(admitted: Admitted, headers: &HeaderMap, request: &Extensions) -> Arc<Self> {
        let forwarded = headers.get(FORWARDED).and_then(|it| it.to_str().ok()?.split_once(' '));
        let forwarded =
            forwarded.filter(|(key, _)| Secret::new(*key).hash() == FORWARDING_KEY.hash());
        let peer = request.get::<ConnectInfo<SocketAddr>>();
        let peer = peer.map(|it| it.ip().to_canonical().to_string());
        let address = forwarded.map(|(_, address)| address.into()).or(peer).unwrap_or_default();
        Arc::new(Self { admitted, address })
    }

    /// The header by which a child of the service, which acts for this operator, is recorded with the operator's address.
    pub(crate) fn forwarding(&self) -> (String, String) {
        (FORWARDED.into(), format!("{} {}", FORWARDING_KEY.expose(), self.address))
    }

    /// The client for what the service changes on this operator's word.
    pub(crate) fn client(self: &Arc<Self>, operators: &Operators) -> Client {
        match operators {
            Operators::Reviews(client, _) => client.clone(),
            Operators::Tokens(_, store) => {
                let this: Arc<dyn Reviewer> = Arc::<Self>::clone(self);
                let mark = move |mut request: Request<Body>| {
                    request.extensions_mut().insert(Arc::clone(&this));
                    request
                };
                Client::new(MapRequest::new(store.router(), mark), "default")
            }
        }
    }
}

impl Reviewer for Actor {
    fn review(&self, change: &Change<'_>) -> Result<Option<Value>, String> {
        let Admitted { name, grant } = &self.admitted;
        grant.check_change(change)?;
        Ok((!UNRECORDED.contains(&change.resource)).then(|| {
            json!(AuditRecord::of(AuditRecordSpec {
                user: name.clone(),
                address: self.address.clone(),
                client: change.manager.trim_end_matches(&format!(" as {name}")).into(),
                ..audit::of_change(change.old, change.new, Timestamp::now())
            }))
        }))
    }
}
