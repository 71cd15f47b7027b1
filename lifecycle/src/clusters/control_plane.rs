//! A hosted control plane: its programs' arguments, their files, and the certificates that they need.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use muster_assisted_api::resources::{AddOn, Distribution, HostedCluster, LocalReference};
use serde_json::{Value, json};

use super::pods::{POD_NAME, Pods};
use super::release::Version;
use crate::Rejection;
use crate::pools::Endpoint;

/// The programs, in the order in which they start.
pub const PROGRAMS: [&str; 4] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// The pods' network that upstream's manifest of Flannel assumes.
pub const POD_CIDR: &str = "10.244.0.0/16";
const SERVICE_CIDR: &str = "10.96.0.0/12";

/// Before it, kubeadm's phases cannot do without a Node.
const OLDEST_MINOR: u32 = 32;

/// The socket by which the API server reaches the cluster's network, below the control plane's folder.
pub const EGRESS_SOCKET: &str = "run/egress.sock";

pub(super) const ETCD_CLIENT_PORT: u16 = 23790;
pub(super) const ETCD_PEER_PORT: u16 = 23800;
pub(super) const ETCD_HEALTH_PORT: u16 = 23810;

/// What a control plane is made from.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Its folder, as its programs see it. That holds `config`, `etcd` and `run`.
    pub folder: &'static str,
    /// Its version of Kubernetes.
    pub version: Version,
    /// Where its API listens.
    pub listen: SocketAddr,
    /// The port that leads there from other machines.
    pub port: u16,
    /// The address that the cluster's pods reach that listener by.
    pub own_address: IpAddr,
    /// Its API, as hosts and users dial it.
    pub endpoint: Endpoint,
    /// Its networks.
    pub networks: Networks,
    /// The add-ons that are left to the user.
    pub skipped: Vec<AddOn>,
    /// Where it runs, if it is not as processes of the service.
    pub pods: Option<Pods>,
}

/// The networks of a cluster's pods and of its Services.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Networks {
    /// The pods'.
    pub pods: IpNet,
    /// The Services'.
    pub services: IpNet,
}

impl Networks {
    /// Those of a cluster whose spec a control plane can be made from.
    pub fn of(cluster: &HostedCluster) -> Result<Self, Rejection> {
        let spec = &cluster.spec;
        let hosted = spec.hosted.clone().ok_or(
            "its control plane holds data, and so stays hosted; put spec.hosted back, or delete the cluster",
        )?;
        if spec.distribution != Distribution::Kubeadm
            || LocalReference::name_in(&spec.kubeconfig_ref).is_some()
        {
            return Err(
                "spec.hosted needs the distribution kubeadm, and no spec.kubeconfigRef".into()
            );
        }
        let read = |field: &str, given: Option<String>, usual: &str, lengths: (u8, u8)| {
            let network = given.as_deref().unwrap_or(usual).trim().parse::<IpNet>().ok();
            let is_usable = |it: &IpNet| {
                it.addr().is_ipv4() && (lengths.0..=lengths.1).contains(&it.prefix_len())
            };
            network.filter(is_usable).map(|it| it.trunc()).ok_or_else(|| {
                format!(
                    "spec.hosted.{field} must be an IPv4 network from /{} to /{}, such as {usual}",
                    lengths.0, lengths.1
                )
            })
        };
        let pods = read("podCIDR", hosted.pod_cidr, POD_CIDR, (8, 23))?;
        let services = read("serviceCIDR", hosted.service_cidr, SERVICE_CIDR, (12, 27))?;
        let (this, settled) =
            (Self { pods, services }, cluster.control_plane().map_or("", |it| &it.networks));
        if pods.contains(&services) || services.contains(&pods) {
            Err(format!("the pods' network {pods} and the Services' {services} overlap; change one in spec.hosted").into())
        } else if !settled.is_empty() && settled != this.to_string() {
            Err(format!(
                "its networks cannot be changed; set podCIDR and serviceCIDR back to {settled}"
            )
            .into())
        } else {
            Ok(this)
        }
    }
}

impl std::fmt::Display for Networks {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} and {}", self.pods, self.services)
    }
}

/// Refuses a version that Muster cannot run.
pub fn check_version(version: Version) -> Result<(), Rejection> {
    let why = || {
        format!(
            "its release is {version}, and a hosted control plane needs 1.{OLDEST_MINOR} or later"
        )
        .into()
    };
    if version.minor < OLDEST_MINOR { Err(why()) } else { Ok(()) }
}

/// A certificate that one of the cluster's CAs signs.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    /// Its files are `NAME.crt` and `NAME.key`.
    pub name: &'static str,
    /// The name of its CA's files.
    pub authority: &'static str,
    /// The user that it stands for.
    pub user: &'static str,
    /// Whether that user may do anything.
    pub is_administrator: bool,
    /// The names and addresses that it serves under; none for a client's.
    pub serves: Vec<String>,
}

impl Leaf {
    fn client(name: &'static str, authority: &'static str, user: &'static str) -> Self {
        Self { name, authority, user, is_administrator: false, serves: Vec::new() }
    }

    /// An administrator's.
    pub fn admin() -> Self {
        Self { is_administrator: true, ..Self::client("admin", "ca", "muster-admin") }
    }

    /// What etcd lets in.
    pub fn etcd_client() -> Self {
        Self::client("etcd-client", "etcd-ca", "kube-apiserver")
    }
}

/// All that it takes to run a control plane, but for its keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// The arguments of each of [`PROGRAMS`].
    pub arguments: [Vec<String>; 4],
    /// The files of `config` that hold no key, by name.
    pub files: Vec<(String, String)>,
    /// The certificates of `config`.
    pub leaves: Vec<Leaf>,
    /// The arguments of each run of kubeadm that makes it a cluster that hosts can join.
    pub phases: Vec<Vec<String>>,
    /// The objects that it is given besides.
    pub objects: Vec<Value>,
}

/// The API's port is the control plane's own on its machine, so it also gives etcd a loopback address of its own.
fn etcd_hosts(pods: Option<&Pods>, port: u16) -> Vec<String> {
    let [high, low] = port.to_be_bytes();
    pods.map_or_else(
        || vec![Ipv4Addr::new(127, 77, high, low).to_string()],
        |pods| pods.members().map(|member| pods.member_host(&member)).collect(),
    )
}

/// Where the members of etcd answer, for a control plane whose API has this port.
pub fn etcd_urls(pods: Option<&Pods>, port: u16) -> Vec<String> {
    etcd_hosts(pods, port).iter().map(|host| format!("https://{host}:{ETCD_CLIENT_PORT}")).collect()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

impl Settings {
    /// The API, as the other programs dial it.
    fn inner(&self) -> (String, u16) {
        let address = Some(self.listen.ip()).filter(|it| !it.is_unspecified());
        let own = || address.unwrap_or(Ipv4Addr::LOCALHOST.into()).to_string();
        (self.pods.as_ref().map_or_else(own, Pods::api_host), self.listen.port())
    }

    fn inner_url(&self) -> String {
        match self.inner() {
            (host, port) if host.contains(':') => format!("https://[{host}]:{port}"),
            (host, port) => format!("https://{host}:{port}"),
        }
    }

    /// The API's URL, as the service dials it. A replica need not run in the cluster that the pods are in.
    pub fn local(&self) -> String {
        if self.pods.is_some() { self.endpoint.url() } else { self.inner_url() }
    }

    /// Every name and address that the API server answers to.
    pub fn api_names(&self) -> Vec<String> {
        let mut names = words(
            "kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local localhost",
        );
        let addresses = self.networks.services.hosts().take(1).chain([self.own_address]);
        names.extend(addresses.map(|address| address.to_string()));
        names.extend([self.inner().0, self.endpoint.host().into()]);
        names.sort();
        names.dedup();
        names
    }

    /// The name or address of the member of etcd that is being started.
    fn own_etcd_host(&self) -> String {
        let alone = || etcd_hosts(None, self.port).concat();
        self.pods.as_ref().map_or_else(alone, |pods| pods.member_host(POD_NAME))
    }

    pub(super) fn own_peer_url(&self) -> String {
        format!("https://{}:{ETCD_PEER_PORT}", self.own_etcd_host())
    }

    /// The flags that name etcd's members, which a restore needs too.
    pub fn etcd_member(&self) -> Vec<String> {
        let (name, names) = match &self.pods {
            Some(pods) => (POD_NAME, pods.members().collect()),
            None => ("muster", vec!["muster".to_owned()]),
        };
        let all = names.iter().zip(etcd_hosts(self.pods.as_ref(), self.port));
        let all = all.map(|(name, host)| format!("{name}=https://{host}:{ETCD_PEER_PORT}"));
        words(&format!(
            "--name={name} --initial-cluster={} --initial-advertise-peer-urls={}",
            Vec::from_iter(all).join(","),
            self.own_peer_url()
        ))
    }

    /// The control plane that these settings make.
    pub fn describe(&self) -> Description {
        let etcd = Leaf {
            // Its JSON gateway dials the address that it listens on.
            serves: [etcd_hosts(self.pods.as_ref(), self.port), words("127.0.0.1 0.0.0.0")]
                .concat(),
            ..Leaf::client("etcd", "etcd-ca", "etcd")
        };
        let leaves = vec![
            etcd,
            Leaf::etcd_client(),
            Leaf { serves: self.api_names(), ..Leaf::client("apiserver", "ca", "kube-apiserver") },
            Leaf {
                is_administrator: true,
                ..Leaf::client("kubelet-client", "ca", "kube-apiserver-kubelet-client")
            },
            Leaf::client("front-proxy-client", "front-proxy-ca", "front-proxy-client"),
            Leaf::client("controller-manager", "ca", "system:kube-controller-manager"),
            Leaf::client("scheduler", "ca", "system:kube-scheduler"),
            Leaf::admin(),
        ];
        let files = vec![
            self.kubeconfig("controller-manager", &self.inner_url()),
            self.kubeconfig("scheduler", &self.inner_url()),
            self.kubeconfig("admin", &self.local()),
            ("egress.yaml".into(), self.egress().to_string()),
            ("kubeadm.yaml".into(), self.for_kubeadm().map(|it| it.to_string()).join("\n---\n")),
        ];
        let phases = [
            ("upload-config all", None),
            ("bootstrap-token --skip-token-print", None),
            ("addon kube-proxy", Some(AddOn::KubeProxy)),
            ("addon coredns", Some(AddOn::Coredns)),
        ];
        let phases = phases
            .into_iter()
            .filter(|(_, add_on)| !add_on.is_some_and(|it| self.skipped.contains(&it)));
        let config = format!("{}/config", self.folder);
        let phase = |(phase, _)| {
            words(&format!(
                "init phase {phase} --config={config}/kubeadm.yaml --kubeconfig={config}/admin.conf"
            ))
        };
        Description {
            arguments: self.arguments(),
            files,
            leaves,
            phases: phases.map(phase).collect(),
            objects: Vec::from_iter(self.endpoint_slice()),
        }
    }

    /// What the Service `kubernetes` leads to. API servers that share one address would take it from each other.
    fn endpoint_slice(&self) -> Option<Value> {
        let labels = json!({"kubernetes.io/service-name": "kubernetes"});
        (self.pods.is_some() && !self.own_address.is_loopback()).then(|| {
            json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
                "metadata": {"name": "kubernetes", "namespace": "default", "labels": labels},
                "addressType": "IPv4",
                "endpoints": [{"addresses": [self.own_address], "conditions": {"ready": true}}],
                "ports": [{"name": "https", "port": self.endpoint.port()}],
            })
        })
    }

    fn arguments(&self) -> [Vec<String>; 4] {
        let Self { folder, listen, own_address, networks: Networks { pods, services }, .. } = self;
        let (config, host, is_pod) =
            (format!("{folder}/config"), self.own_etcd_host(), self.pods.is_some());
        let (etcd, bound) = (
            etcd_urls(self.pods.as_ref(), self.port).join(","),
            if is_pod { "0.0.0.0" } else { &host },
        );
        let mut store = format!(
            "--data-dir={folder}/etcd/data --listen-client-urls=https://{bound}:{ETCD_CLIENT_PORT}
            --advertise-client-urls=https://{host}:{ETCD_CLIENT_PORT} --listen-peer-urls=https://{bound}:{ETCD_PEER_PORT}
            --snapshot-count=10000 --logger=zap --log-level=warn
            --client-cert-auth --trusted-ca-file={config}/etcd-ca.crt --cert-file={config}/etcd.crt --key-file={config}/etcd.key
            --peer-client-cert-auth --peer-trusted-ca-file={config}/etcd-ca.crt
            --peer-cert-file={config}/etcd.crt --peer-key-file={config}/etcd.key"
        );
        if is_pod {
            store += &format!(
                " --listen-metrics-urls=http://{bound}:{ETCD_HEALTH_PORT} --heartbeat-interval=500 --election-timeout=5000"
            );
        }
        // Kubernetes refuses a loopback address for a Service, and no pod could reach one.
        let endpoints = if is_pod || own_address.is_loopback() { "none" } else { "lease" };
        // Kubelets are dialled by name, which tells the service whose tunnel to take.
        let api = format!(
            "--bind-address={} --secure-port={} --advertise-address={own_address} --endpoint-reconciler-type={endpoints}
            --tls-cert-file={config}/apiserver.crt --tls-private-key-file={config}/apiserver.key --client-ca-file={config}/ca.crt
            --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth
            --allow-privileged --profiling=false --service-cluster-ip-range={services}
            --etcd-servers={etcd} --etcd-cafile={config}/etcd-ca.crt
            --etcd-certfile={config}/etcd-client.crt --etcd-keyfile={config}/etcd-client.key
            --encryption-provider-config={config}/encryption.yaml
            --egress-selector-config-file={config}/egress.yaml --enable-aggregator-routing
            --kubelet-preferred-address-types=Hostname --kubelet-certificate-authority={config}/ca.crt
            --kubelet-client-certificate={config}/kubelet-client.crt --kubelet-client-key={config}/kubelet-client.key
            --proxy-client-cert-file={config}/front-proxy-client.crt --proxy-client-key-file={config}/front-proxy-client.key
            --requestheader-client-ca-file={config}/front-proxy-ca.crt --requestheader-allowed-names=front-proxy-client
            --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group
            --requestheader-extra-headers-prefix=X-Remote-Extra-
            --service-account-issuer=https://kubernetes.default.svc.cluster.local
            --service-account-key-file={config}/sa.pub --service-account-signing-key-file={config}/sa.key",
            listen.ip(),
            listen.port()
        );
        // Even a single pod overlaps with its successor.
        let alone = if is_pod {
            "--secure-port=0 --leader-elect-lease-duration=60s --leader-elect-renew-deadline=40s --leader-elect-retry-period=5s"
        } else {
            "--secure-port=0 --leader-elect=false"
        };
        let controllers = format!(
            "{alone} --kubeconfig={config}/controller-manager.conf --use-service-account-credentials
            --controllers=*,bootstrapsigner,tokencleaner --flex-volume-plugin-dir={folder}/run
            --allocate-node-cidrs --cluster-cidr={pods} --service-cluster-ip-range={services}
            --cluster-signing-cert-file={config}/ca.crt --cluster-signing-key-file={config}/ca.key
            --root-ca-file={config}/ca.crt --service-account-private-key-file={config}/sa.key"
        );
        let scheduler = format!("{alone} --kubeconfig={config}/scheduler.conf");
        [
            [words(&store), self.etcd_member()].concat(),
            words(&api),
            words(&controllers),
            words(&scheduler),
        ]
    }

    /// It names its certificate's file, which clients read again once that is renewed.
    fn kubeconfig(&self, user: &str, server: &str) -> (String, String) {
        let file = |name: &str| format!("{}/config/{name}", self.folder);
        let login = json!({"client-certificate": file(&format!("{user}.crt")), "client-key": file(&format!("{user}.key"))});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "own",
            "clusters": [{"name": "own", "cluster": {"server": server, "certificate-authority": file("ca.crt")}}],
            "users": [{"name": "own", "user": login}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        });
        (format!("{user}.conf"), config.to_string())
    }

    /// A webhook that is given by URL counts as `controlplane`. It too must not be called from the service's machine.
    fn egress(&self) -> Value {
        let socket = json!({"uds": {"udsName": format!("{}/{EGRESS_SOCKET}", self.folder)}});
        let selection = |name| json!({"name": name, "connection": {"proxyProtocol": "HTTPConnect", "transport": socket}});
        json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [selection("cluster"), selection("controlplane")],
        })
    }

    fn for_kubeadm(&self) -> [Value; 3] {
        let kubeadm = "kubeadm.k8s.io/v1beta4";
        // No Node runs the control plane, so these stand for none. The token that kubeadm insists on expires at once.
        let init = json!({
            "apiVersion": kubeadm, "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": "192.0.2.1", "bindPort": self.listen.port()},
            "nodeRegistration": {"name": "none", "criSocket": "unix:///none"},
            "bootstrapTokens": [{"ttl": "1s"}],
        });
        let mut cluster = json!({
            "apiVersion": kubeadm, "kind": "ClusterConfiguration",
            "kubernetesVersion": format!("v{}", self.version),
            "controlPlaneEndpoint": self.endpoint.url().trim_start_matches("https://"),
            "networking": {"podSubnet": self.networks.pods.to_string(), "serviceSubnet": self.networks.services.to_string()},
        });
        if self.version.minor < 34 {
            cluster["featureGates"] = json!({"NodeLocalCRISocket": true});
        }
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "serverTLSBootstrap": true, "failSwapOn": false,
        });
        [init, cluster, kubelet]
    }
}

/// The API server's `encryption.yaml`. `key` is 32 bytes in Base64.
pub fn encryption(key: &str) -> String {
    let provider = json!({"secretbox": {"keys": [{"name": "first", "secret": key}]}});
    let resources = json!([{"resources": ["secrets"], "providers": [provider]}]);
    json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources}).to_string()
}
