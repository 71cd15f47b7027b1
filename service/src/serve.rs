//! Starting and stopping the service.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn;
use axum::routing::get;
use futures::future::LocalBoxFuture;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::api::console::jobs::Jobs;
use crate::api::listeners::Listeners;
use crate::api::{console, media, metrics, netboot, rest};
use crate::controllers::control_planes::ControlPlanes;
use crate::controllers::hosts::Hosts;
use crate::controllers::infra_envs::InfraEnvs;
use crate::controllers::profiles::{self, ImageCache};
use crate::controllers::{bare_metal, classifications, pools, releases, service_configs};
use crate::platform::access::Provider;
use crate::platform::backend::Backend;
use crate::platform::options::{Options, Storage};
use crate::platform::site::addresses::Addresses;
use crate::platform::site::announcement::Announcement;
use crate::platform::site::data_dir::DataDir;
use crate::platform::site::kubeconfig;
use crate::platform::site::links::Link;
use crate::platform::site::pki::{self, Authority, Trust};

/// Runs the service until `stop` completes.
///
/// It starts this same program with the argument [`QUERY_WORKER`](crate::QUERY_WORKER), which must then call
/// [`query_worker`](crate::query_worker), and likewise with [`CONFINED`](crate::CONFINED) for [`confined`](crate::confined).
/// The console's forms work only in a program that takes [`CONSOLE_JOB`](crate::CONSOLE_JOB), as `muster` does.
pub async fn serve(
    options: Options,
    stop: impl Future<Output = ()> + 'static,
) -> anyhow::Result<()> {
    boxed(options, Box::pin(stop)).await
}

/// Keeps the service's code in this crate. A future that is not boxed is compiled again in the crate that polls it.
#[inline(never)]
fn boxed(
    options: Options,
    stop: LocalBoxFuture<'static, ()>,
) -> LocalBoxFuture<'static, anyhow::Result<()>> {
    Box::pin(run(options, stop))
}

async fn run(options: Options, mut stop: LocalBoxFuture<'static, ()>) -> anyhow::Result<()> {
    anyhow::ensure!(
        options.oidc.is_none() || options.storage == Storage::Embedded,
        "on a cluster, the cluster's own users sign in; leave out the --oidc flags"
    );
    let provider = options.oidc.clone().map(Provider::new).transpose()?;
    let (service, listeners, boot_sockets) = tokio::select! {
        started = Service::start(options) => started?,
        () = &mut stop => return Ok(()),
    };
    let Service { backend, hosts, trust, addresses, .. } = &service;

    let media = media::routes(Arc::clone(hosts)).layer(from_fn(metrics::count_request));
    let probes = Router::new().route("/readyz", backend.readiness()).route("/healthz", get("ok"));
    let (operators, namespace) =
        (Arc::clone(&backend.operators), service.options.rest_namespace.clone());
    let site = Arc::new(rest::Site { hosts: Arc::clone(hosts), operators, namespace });
    let (cluster, url, authorities) =
        (backend.cluster.clone(), addresses.local.clone(), Arc::clone(trust));
    let jobs = Jobs::new(move || {
        let own = || kubeconfig::own_cluster(&url, &authorities.authority().certificate_pem);
        cluster.clone().unwrap_or_else(own)
    });
    let routes = rest::routes(Arc::clone(&site), Arc::clone(&service.planes))
        .merge(console::routes(site, jobs, provider))
        .merge(backend.routes())
        .merge(metrics::routes(
            Arc::clone(hosts),
            Arc::clone(&backend.operators),
            Arc::clone(trust),
        ))
        .merge(probes)
        .layer(from_fn(metrics::count_request))
        .merge(media.clone());

    let tls = watch::Sender::new(trust.authority().server_config(&addresses.names)?);
    let stopping = CancellationToken::new();
    let mut announcement = service.introduce(&trust.authority())?;
    let supervise = async {
        let on_new_authority = |authority: &Authority| match service.introduce(authority) {
            Ok(new) => announcement = new,
            Err(error) => tracing::warn!("{error:#}"),
        };
        let outcome = tokio::select! {
            () = stop => Ok(()),
            error = backend.lost() => Err(error),
            error = netboot::serve(hosts, boot_sockets, &stopping) => Err(error),
            () = trust.keep_current(&tls, &addresses.names, pki::RENEWAL, on_new_authority) => Ok(()),
        };
        tracing::info!("stopping");
        stopping.cancel();
        hosts.end_polls();
        hosts.platform.replicas.leave().await;
        anyhow::Ok(outcome)
    };
    let listen = listeners.serve(tls.subscribe(), routes, media, &stopping);
    let stop_watches = async {
        let outcome = supervise.await;
        backend.end_watches();
        outcome
    };
    let outcome = tokio::try_join!(listen, stop_watches);
    backend.close().await;
    outcome?.1
}

struct Service {
    options: Options,
    folder: DataDir,
    backend: Backend,
    addresses: Addresses,
    trust: Arc<Trust>,
    hosts: Arc<Hosts>,
    planes: Arc<ControlPlanes>,
}

impl Service {
    /// Returns once all that is stored is known, and the controllers run.
    async fn start(options: Options) -> anyhow::Result<(Self, Listeners, Vec<netboot::Sockets>)> {
        let folder = DataDir::open(&options.data_dir)?;
        let backend = Backend::open(&options.storage, &folder).await?;
        let listeners = Listeners::bind(&options)?;
        let links: Arc<[Link]> =
            options.netboot.iter().map(|name| Link::named(name)).collect::<Result<_, _>>()?;
        let boot_sockets =
            links.iter().map(|link| netboot::Sockets::bind(link, options.netboot_http_port));
        let boot_sockets = boot_sockets.collect::<Result<_, _>>()?;
        let advertised = match &options.advertise {
            Some(given) => Some(given.clone()),
            None => backend.shared_address().await?,
        };
        let addresses =
            listeners.addresses(advertised.as_deref(), options.media_advertise.as_deref())?;
        let cache = ImageCache::open(
            folder.path("images"),
            options.image_cache_bytes,
            options.image_ca.as_deref(),
            backend.client.clone(),
        )?;

        let platform = backend.join(&addresses.hosts, &options.namespaces).await?;
        let trust = Trust::follow(&platform.client).await?;
        profiles::start(&platform, &cache);
        let infra_envs =
            InfraEnvs::start(&platform, &addresses, Arc::clone(&trust), &options).await;
        let hosts = Hosts::start(&platform, infra_envs, cache, &options).await;
        bare_metal::start(&hosts, links);
        classifications::start(&hosts);
        pools::start(&hosts);
        let programs = Arc::new(releases::ProgramCache::open(
            folder.path("programs"),
            options.image_ca.as_deref(),
        )?);
        releases::start(&platform, &programs);
        let planes = ControlPlanes::start(
            &hosts,
            programs,
            folder.path("control-planes"),
            (&addresses, &trust),
            &options,
        )?;
        tokio::spawn(Arc::clone(&platform).sweep_audit_log());
        service_configs::start(platform).await;
        Ok((
            Self { options, folder, backend, addresses, trust, hosts, planes },
            listeners,
            boot_sockets,
        ))
    }

    /// Tells this machine's users, and the hosts on its links, how to reach and trust the service.
    fn introduce(&self, authority: &Authority) -> anyhow::Result<Option<Announcement>> {
        let (addresses, ca) = (&self.addresses, &authority.certificate_pem);
        tracing::info!("hosts will dial {}", addresses.hosts);
        if addresses.hosts_dial_loopback {
            tracing::warn!(
                "that is a loopback address, which no other machine can reach; set --listen or --advertise"
            );
        }
        tracing::info!("the CA certificate is {}", self.folder.write("ca.crt", ca)?.display());
        match self.backend.admin_token() {
            Some(token) => {
                let file = kubeconfig::write(&self.folder, &addresses.local, ca, token)?;
                tracing::info!("ready: export KUBECONFIG={}", file.display());
            }
            None => tracing::info!("ready"),
        }
        Ok(self.options.mdns.then(|| Announcement::start(addresses.bound, ca)).flatten())
    }
}
