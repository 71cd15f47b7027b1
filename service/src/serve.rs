//! Starting and stopping the service.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use kube::Client;
use muster_assisted_api::resources;
use muster_kube_store::Store;

use crate::hosts::Hosts;
use crate::infra_envs::InfraEnvs;
use crate::profiles::{ImageCache, Profiles};
use crate::site::addresses::{self, Addresses, Endpoint};
use crate::site::announcement::Announcement;
use crate::site::data_dir::DataDir;
use crate::site::pki::{self, Authority};
use crate::site::{self, access};
use crate::{Options, media, rest};

/// How long requests under way get to finish. Agents resume whatever is cut off.
const GRACE: Duration = Duration::from_secs(2);

/// Runs the service until `stop` completes.
pub async fn serve(options: Options, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let folder = DataDir::open(&options.data_dir)?;
    let definitions =
        resources::definitions().iter().map(serde_json::to_value).collect::<Result<_, _>>()?;
    let store = Store::open(&folder.path("store.db"), definitions).await?;
    let client = Client::new(store.router(), "default");

    let listener = listen(&options.listen, "--listen")?;
    let media_listener = options
        .media_listen
        .as_deref()
        .map(|address| listen(address, "--media-listen"))
        .transpose()?;
    let media_endpoint = Endpoint {
        bound: media_listener.as_ref().map(TcpListener::local_addr).transpose()?,
        advertised: options.media_advertise.as_deref(),
    };
    let advertised = options.advertise.as_deref();
    let addresses = Addresses::new(
        listener.local_addr()?,
        advertised,
        media_endpoint,
        addresses::own_address(),
    )?;

    site::restore::settle(&folder, &client).await?;
    let secrets = site::secrets(&client).await?;
    let authority = Authority::load(&secrets).await?;
    let token = access::admin_token(&secrets).await?;

    let cache = ImageCache::open(
        folder.path("images"),
        options.image_cache_bytes,
        options.image_ca.as_deref(),
    )?;
    let profiles = Profiles::start(client.clone(), cache).await?;
    let infra_envs = InfraEnvs::start(
        client.clone(),
        &addresses,
        &authority.certificate_pem,
        &options.base_images,
    )
    .await?;
    let hosts = Hosts::start(client, infra_envs, profiles, options.max_installs).await?;

    tokio::spawn(crate::bare_metal::supervise(Arc::clone(&hosts)));

    let media = media::routes(Arc::clone(&hosts));
    let kubernetes = store
        .router()
        .route_layer(axum::middleware::from_fn_with_state(token.hash(), access::require_token));
    let probes = Router::new().route("/readyz", get("ok")).route("/healthz", get("ok"));
    let routes = rest::routes(hosts).merge(media.clone()).merge(kubernetes).merge(probes);

    let ca_file = folder.write("ca.crt", &authority.certificate_pem)?;
    let kubeconfig =
        access::write_kubeconfig(&folder, &addresses.local, &authority.certificate_pem, &token)?;
    tracing::info!("hosts will dial {}", addresses.hosts);
    if addresses.hosts_dial_loopback {
        tracing::warn!(
            "that is a loopback address, which no other machine can reach; set --listen or --advertise"
        );
    }
    tracing::info!("the CA certificate is {}", ca_file.display());
    tracing::info!("ready: export KUBECONFIG={}", kubeconfig.display());

    let bound = listener.local_addr()?;
    let _announcement =
        options.mdns.then(|| Announcement::start(bound, &authority.certificate_pem));
    let tls = RustlsConfig::from_config(authority.server_config(&addresses.names)?);
    let handle = axum_server::Handle::new();
    let acceptor = RustlsAcceptor::new(tls.clone()).acceptor(NoDelayAcceptor::new());
    let https = axum_server::from_tcp(listener)?
        .acceptor(acceptor)
        .handle(handle.clone())
        .serve(routes.into_make_service());
    let http = async {
        let Some(listener) = media_listener else { return Ok(()) };
        axum_server::from_tcp(listener)?
            .handle(handle.clone())
            .serve(media.into_make_service())
            .await
    };
    let supervise = async {
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            () = renew(&tls, &authority, &addresses) => {}
        }
        store.end_watches();
        handle.graceful_shutdown(Some(GRACE));
        Ok(())
    };
    tokio::try_join!(https, http, supervise).context("the listener failed")?;
    Ok(())
}

fn listen(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| {
        format!("cannot listen on {address}; give a free HOST:PORT with {flag}")
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

async fn renew(tls: &RustlsConfig, authority: &Authority, addresses: &Addresses) {
    loop {
        tokio::time::sleep(pki::RENEWAL).await;
        match authority.server_config(&addresses.names) {
            Ok(config) => tls.reload_from_config(config),
            Err(error) => tracing::warn!("cannot renew the server's certificate: {error:#}"),
        }
    }
}
