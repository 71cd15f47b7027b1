//! `muster serve`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use muster_assisted_api::quantity;
use muster_service::{Options, Storage};
use tokio::signal::unix::{SignalKind, signal};

use crate::{image, objects, places};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder for the store, the kubeconfig and cached images [default: ~/.local/share/muster]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Keep objects in the Kubernetes cluster that this names. In a pod, its own cluster is the default
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Keep objects in the data folder even in a pod
    #[arg(long, conflicts_with = "kubeconfig")]
    embedded: bool,
    /// Work in this namespace only. It can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = objects::name)]
    only_namespace: Vec<String>,
    /// Where InfraEnvs go that aicli and other REST clients create [default: the first --only-namespace, else default]
    #[arg(long, value_name = "NAME", value_parser = objects::name)]
    rest_namespace: Option<String>,
    /// Where to serve HTTPS
    #[arg(long, value_name = "HOST:PORT", default_value = Options::LISTEN)]
    listen: String,
    /// The URL that hosts dial; it goes into every ISO [default: this machine's address]
    #[arg(long, value_name = "URL")]
    advertise: Option<String>,
    /// Also serve boot media, and nothing else, over plain HTTP for BMCs and iPXE; ISO URLs then use it
    #[arg(long, value_name = "HOST:PORT")]
    media_listen: Option<String>,
    /// The URL that BMCs and iPXE dial, if they are on another network than the hosts
    #[arg(long, value_name = "URL")]
    media_advertise: Option<String>,
    /// Answer network boots on this interface, by proxy DHCP, TFTP and HTTP. It hands out no address. It can be repeated
    #[arg(long, value_name = "INTERFACE", value_delimiter = ',')]
    netboot: Vec<String>,
    /// The port of UEFI HTTP boot on that interface
    #[arg(long, value_name = "PORT", default_value_t = Options::NETBOOT_HTTP_PORT)]
    netboot_http_port: u16,
    /// The base image's folder [default: beside this program, else built on first use]
    #[arg(long, value_name = "DIR", env = "MUSTER_BASE_IMAGE")]
    base_image: Option<PathBuf>,
    /// The most that cached OS images may take, such as 200Gi
    #[arg(long, value_name = "SIZE", value_parser = quantity::parse, default_value_t = Options::IMAGE_CACHE_BYTES)]
    image_cache_size: u64,
    /// More CA certificates, as PEM, to trust when fetching OS images
    #[arg(long, value_name = "FILE")]
    image_ca: Option<PathBuf>,
    /// How many hosts may write their disks at once. 32 that share an image count as one
    #[arg(long, value_name = "N", default_value_t = Options::MAX_INSTALLS, value_parser = at_least_one)]
    max_installs: usize,
    /// How many hosts of one InfraEnv may be without approval
    #[arg(long, value_name = "N", default_value_t = Options::MAX_UNAPPROVED, value_parser = at_least_one)]
    max_unapproved: usize,
    /// How many hosts may enrol in one InfraEnv in a second. Five seconds' worth may come at once
    #[arg(long, value_name = "N", default_value_t = Options::MAX_ENROLMENT_RATE, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_enrolment_rate: u32,
    /// How many hosted control planes may run. Each takes about 500 MiB of memory
    #[arg(long, value_name = "N", default_value_t = Options::MAX_CONTROL_PLANES)]
    max_control_planes: usize,
    /// On Kubernetes: Muster's own container image, which the pods of hosted control planes run
    #[arg(long, value_name = "IMAGE", env = "MUSTER_IMAGE")]
    control_plane_image: Option<String>,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub(crate) log_format: LogFormat,
    /// Do not announce the service over mDNS; hosts then find it only at the address in their ISO
    #[arg(long)]
    no_mdns: bool,
    #[command(flatten)]
    oidc: crate::oidc::Flags,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    /// One object a line
    Json,
}

/// A pod that was given no service account can only mean the embedded store.
fn is_in_pod() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
        && Path::new("/var/run/secrets/kubernetes.io/serviceaccount/token").exists()
}

fn at_least_one(text: &str) -> anyhow::Result<usize> {
    text.parse().ok().filter(|number| *number > 0).context("give a whole number from 1")
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut options = Options::new(arguments.data_dir.map_or_else(places::data, Ok)?);
    options.storage = match arguments.kubeconfig {
        Some(file) => Storage::Kubeconfig(file),
        None if !arguments.embedded && is_in_pod() => Storage::Pod,
        None => Storage::Embedded,
    };
    if let Some(name) = arguments.rest_namespace.or(arguments.only_namespace.first().cloned()) {
        options.rest_namespace = name;
    }
    options.namespaces = BTreeSet::from_iter(arguments.only_namespace).into_iter().collect();
    options.max_unapproved = arguments.max_unapproved;
    options.max_enrolment_rate = arguments.max_enrolment_rate;
    options.listen = arguments.listen;
    options.advertise = arguments.advertise;
    options.media_listen = arguments.media_listen;
    options.media_advertise = arguments.media_advertise;
    options.netboot = BTreeSet::from_iter(arguments.netboot).into_iter().collect();
    options.netboot_http_port = arguments.netboot_http_port;
    options.base_images = match arguments.base_image {
        Some(folder) => vec![folder],
        None => image::find_or_build(&options.base_image_absence),
    };
    options.image_cache_bytes = arguments.image_cache_size;
    options.image_ca = arguments.image_ca;
    options.max_installs = arguments.max_installs;
    options.max_control_planes = arguments.max_control_planes;
    options.control_plane_image = arguments.control_plane_image;
    options.mdns = !arguments.no_mdns;
    options.oidc = arguments.oidc.settings()?;

    // Every waiting host holds a connection, and the usual soft limit is 1,024 files.
    rlimit::increase_nofile_limit(u64::MAX)?;
    tokio::spawn(return_free_memory());
    muster_service::serve(options, stop_signal()?).await
}

pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// The allocator gives memory back only while it is being used, so an idle service would keep what a burst took.
async fn return_free_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        mimalloc::collect(true);
    }
}
