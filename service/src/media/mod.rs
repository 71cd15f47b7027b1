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
use muster_assisted_api::config::Secret;

use self::ranged::Download;
use crate::hosts::Hosts;

// Some BMCs take only letters, digits and underscores in a file's name.
pub(crate) const ISO: &str = "discovery.iso";
pub(crate) const KERNEL: &str = "vmlinuz";
pub(crate) const INITRD: &str = "initrd.img";
pub(crate) const IPXE_SCRIPT: &str = "boot.ipxe";

pub(crate) fn routes(hosts: Arc<Hosts>) -> Router {
    Router::new()
        .route("/images/{key}/{file}", get(file))
        .route("/images/{key}/{tag}/{file}", get(tagged_file))
        .with_state(hosts)
}

/// The same files, under a tag that tells which BMC is asking.
async fn tagged_file(
    State(hosts): State<Arc<Hosts>>,
    Path((key, tag, name)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Response {
    let response =
        file(State(Arc::clone(&hosts)), Path((key, name)), Query(HashMap::new()), headers).await;
    if response.status().is_success() {
        hosts.bare_metal.note_fetch(&tag);
    }
    response
}

async fn file(
    State(hosts): State<Arc<Hosts>>,
    Path((key, file)): Path<(String, String)>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    let key_hash = Secret::new(key).hash();
    let environment =
        hosts.infra_envs.find(|credentials| Secret::new(&credentials.media_key).hash() == key_hash);
    let gone = (
        StatusCode::NOT_FOUND,
        "There is no such boot medium; the InfraEnv's status has the present URLs.\n",
    );
    let Some((environment, media)) =
        environment.as_ref().and_then(|found| Some((found, found.media.as_ref()?)))
    else {
        return gone.into_response();
    };
    let medium = match file.as_str() {
        ISO => media.iso(),
        KERNEL => media.kernel(),
        INITRD => media.initrd(),
        IPXE_SCRIPT => {
            let object = &environment.object;
            let always = object.spec.ipxe_script_type.as_deref() == Some("DiscoveryImageAlways");
            let is_installed =
                |mac: &str| hosts.has_installed(&object.namespace().unwrap_or_default(), mac);
            return match query.get("mac").filter(|_| !always) {
                None if !always => ipxe::ask_again_with_mac(&environment.media_url),
                Some(mac) if is_installed(mac) => ipxe::boot_from_disk(),
                _ => ipxe::boot_discovery(&environment.media_url, media.kernel_command_line()),
            }
            .into_response();
        }
        _ => return gone.into_response(),
    };
    let (size, etag) = (medium.size(), medium.etag().to_owned());
    Download { size, etag, read_at: Arc::new(move |buffer, offset| medium.read_at(buffer, offset)) }
        .respond(&headers)
}
