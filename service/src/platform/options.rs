//! How the service is run.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::platform::access::Oidc;

/// Where objects are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// In the data folder.
    #[default]
    Embedded,
    /// In the cluster that this kubeconfig names.
    Kubeconfig(PathBuf),
    /// In the cluster whose pod this is.
    Pod,
}

/// The settings of one service.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where the store, the kubeconfig and the image cache are kept.
    pub data_dir: PathBuf,
    /// Where objects are kept.
    pub storage: Storage,
    /// The only namespaces to work in; none for all.
    pub namespaces: Vec<String>,
    /// Where InfraEnvs go that are created over Assisted REST v2.
    pub rest_namespace: String,
    /// `HOST:PORT` for HTTPS.
    pub listen: String,
    /// The URL that hosts dial. Without it, this machine's own address.
    pub advertise: Option<String>,
    /// `HOST:PORT` for plain HTTP, which serves boot media only.
    pub media_listen: Option<String>,
    /// The URL that BMCs and iPXE dial for boot media.
    pub media_advertise: Option<String>,
    /// The interfaces on which to answer network boots.
    pub netboot: Vec<String>,
    /// The port of UEFI HTTP boot on those.
    pub netboot_http_port: u16,
    /// Folders that may hold the base image, best first.
    pub base_images: Vec<PathBuf>,
    /// Why none of them exists yet, where the caller knows. InfraEnvs show it.
    pub base_image_absence: Arc<Mutex<Option<String>>>,
    /// The most that the image cache may hold, in bytes.
    pub image_cache_bytes: u64,
    /// A PEM file of more CAs to trust when fetching images.
    pub image_ca: Option<PathBuf>,
    /// How many hosts may write their disks at once.
    pub max_installs: usize,
    /// How many hosts of one InfraEnv may be without approval.
    pub max_unapproved: usize,
    /// How many hosts may enrol in one InfraEnv in a second.
    pub max_enrolment_rate: u32,
    /// How many hosted control planes may run.
    pub max_control_planes: usize,
    /// On Kubernetes: Muster's own container image, which the pods of hosted control planes run.
    pub control_plane_image: Option<String>,
    /// Whether to announce the service over mDNS, on the interfaces that `listen` covers.
    pub mdns: bool,
    /// The provider that people sign in through, if any.
    pub oidc: Option<Oidc>,
}

impl Options {
    /// The default for `listen`.
    pub const LISTEN: &str = "0.0.0.0:8443";
    /// The default for `netboot_http_port`.
    pub const NETBOOT_HTTP_PORT: u16 = 8480;
    /// The default for `image_cache_bytes`.
    pub const IMAGE_CACHE_BYTES: u64 = 50 << 30;
    /// The default for `max_installs`.
    pub const MAX_INSTALLS: usize = 32;
    /// The default for `max_unapproved`.
    pub const MAX_UNAPPROVED: usize = 10_000;
    /// The default for `max_enrolment_rate`.
    pub const MAX_ENROLMENT_RATE: u32 = 2_000;
    /// The default for `max_control_planes`.
    pub const MAX_CONTROL_PLANES: usize = 16;

    /// The defaults, with state in `data_dir`.
    pub fn new(data_dir: PathBuf) -> Self {
        Self {
            data_dir,
            storage: Storage::default(),
            namespaces: Vec::new(),
            rest_namespace: "default".into(),
            listen: Self::LISTEN.into(),
            advertise: None,
            media_listen: None,
            media_advertise: None,
            netboot: Vec::new(),
            netboot_http_port: Self::NETBOOT_HTTP_PORT,
            base_images: Vec::new(),
            base_image_absence: Arc::default(),
            image_cache_bytes: Self::IMAGE_CACHE_BYTES,
            image_ca: None,
            max_installs: Self::MAX_INSTALLS,
            max_unapproved: Self::MAX_UNAPPROVED,
            max_enrolment_rate: Self::MAX_ENROLMENT_RATE,
            max_control_planes: Self::MAX_CONTROL_PLANES,
            control_plane_image: None,
            mdns: true,
            oidc: None,
        }
    }
}
