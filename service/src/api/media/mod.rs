//! Boot media: the ISO, and the same system for iPXE. The URL is the only credential.

mod ipxe;
pub(crate) mod ranged;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resident;
use muster_assisted_api::resources::BareMetalHost;
use muster_image::Medium;
use serde_json::json;

use self::ranged::Download;
use crate::controllers::hosts::Hosts;
use crate::controllers::releases;
use crate::platform::k8s;
use crate::platform::media_urls::{self, INITRD, IPXE_SCRIPT, ISO, KERNEL};

pub(crate) fn routes(hosts: Arc<Hosts>) -> Router {
    Router::new()
        .route("/images/{key}/{file}", get(file))
        .route("/images/{key}/{tag}/{file}", get(tagged_file))
        .with_state(hosts)
}

/// A BMC's own ISO, under a tag that tells whose it is. One that an older Muster inserted has the InfraEnv's key.
async fn tagged_file(
    State(hosts): State<Arc<Hosts>>,
    Path((key, tag, name)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Response {
    let host = hosts.platform.bare_metal_hosts.by_key("", &tag);
    let host = host.into_iter().find(|host| name == ISO && media_urls::tag(host) == tag);
    let own = host.and_then(|host| {
        let key = Secret::new(&key);
        let media = hosts.infra_envs.bmc_media(&host, &key).or_else(|| {
            let (object, media, _) = hosts.infra_envs.by_media_key(&key)?;
            let is_its = host.namespace() == object.namespace()
                && host.infra_env() == object.metadata.name.as_deref();
            is_its.then_some(media)
        })?;
        Some((host, media))
    });
    let Some((host, media)) = own else {
        return file(State(hosts), Path((key, name)), Query(HashMap::new()), headers).await;
    };
    let response = send(media.iso(), &headers);
    let is_news = host.status.as_ref().is_some_and(|it| !it.history.iso_fetched);
    if is_news && response.status().is_success() {
        let api = k8s::namespaced_api::<BareMetalHost>(&hosts.platform.client, &*host);
        let patch = Patch::Merge(json!({"status": {"history": {"isoFetched": true}}}));
        // A BMC reads the ISO in many pieces, and each is another try.
        tokio::spawn(async move {
            api.patch_status(&host.name_any(), &PatchParams::default(), &patch).await
        });
    }
    response
}

async fn file(
    State(hosts): State<Arc<Hosts>>,
    Path((key, file)): Path<(String, String)>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    let gone = (
        StatusCode::NOT_FOUND,
        "There is no such boot medium; the InfraEnv's status has the present URLs.\n",
    );
    let Some((object, media, url)) = hosts.infra_envs.by_media_key(&Secret::new(key)) else {
        return gone.into_response();
    };
    let medium = match file.as_str() {
        ISO => media.iso(),
        KERNEL => media.kernel(),
        INITRD => media.initrd(),
        // For the takeover script.
        "arguments" => return media.kernel_command_line().to_owned().into_response(),
        resident::PROGRAM => {
            let program = releases::resident(media.architecture())
                .and_then(|path| Download::of_program(&path));
            return program.map_or(gone.into_response(), |it| it.respond(&headers));
        }
        IPXE_SCRIPT => {
            let always = object.spec.ipxe_script_type.as_deref() == Some("DiscoveryImageAlways");
            let is_installed =
                |mac: &str| hosts.boots_from_disk(&object.namespace().unwrap_or_default(), mac);
            return match query.get("mac").filter(|_| !always) {
                None if !always => ipxe::ask_again_with_mac(&url),
                Some(mac) if is_installed(mac) => ipxe::boot_from_disk(),
                _ => ipxe::boot_discovery(&url, media.kernel_command_line()),
            }
            .into_response();
        }
        _ => return gone.into_response(),
    };
    send(medium, &headers)
}

pub(crate) fn send(medium: Medium, headers: &HeaderMap) -> Response {
    let (size, etag) = (medium.size(), medium.etag().to_owned());
    Download { size, etag, read_at: Arc::new(move |buffer, offset| medium.read_at(buffer, offset)) }
        .respond(headers)
}
