//! A real etcd and kube-apiserver, with RBAC.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::{Daemon, HOST, Run, eventually};

pub struct Kubernetes {
    controllers: Vec<Daemon>,
    api_server: Option<Daemon>,
    _etcd: Daemon,
    pub(super) folder: PathBuf,
}

const ADMIN_TOKEN: &str = "the-clusters-administrator";

impl Kubernetes {
    pub const PORT: u16 = 6443;

    pub fn start(folder: &Path) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(
            folder.join("tokens.csv"),
            format!("{ADMIN_TOKEN},admin,1,system:masters\n"),
        )
        .unwrap();
        Command::new("openssl")
            .args("ecparam -name prime256v1 -genkey -noout -out accounts.key".split(' '))
            .current_dir(folder)
            .succeed();
        let mut etcd = Command::new("etcd");
        let etcd = Daemon::start(
            etcd.args(["--data-dir=etcd", "--log-level=warn"]).current_dir(folder),
            &folder.join("etcd.log"),
        );
        let mut this =
            Self { controllers: Vec::new(), api_server: None, _etcd: etcd, folder: folder.into() };
        this.start_api_server();
        this.write_admin_kubeconfig(&folder.join("admin.kubeconfig"));
        this
    }

    pub fn start_api_server(&mut self) {
        let mut command = Command::new("kube-apiserver");
        command.current_dir(&self.folder).arg(format!("--advertise-address={HOST}")).args([
            "--etcd-servers=http://127.0.0.1:2379",
            "--cert-dir=certificates",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement,NodeRestriction",
            "--enable-bootstrap-token-auth",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        ]);
        command.args(
            self.folder.join("client-ca.crt").exists().then_some("--client-ca-file=client-ca.crt"),
        );
        let mut api_server = Daemon::start(&mut command, &self.folder.join("api-server.log"));
        eventually(|| {
            api_server.assert_running();
            let mut curl = Command::new("curl");
            curl.args(["--silent", "--fail", "--noproxy", "*", "--cacert"]).arg(self.ca());
            curl.arg(format!("https://{HOST}:{}/readyz", Self::PORT)).attempt()
        });
        self.api_server = Some(api_server);
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    /// Those that clean up, and those that make a Deployment's pods. No pod runs, as there is no node.
    pub fn start_controllers(&mut self) {
        self.start_component(
            "kube-controller-manager",
            "--controllers=namespace,garbagecollector,deployment,replicaset",
        );
    }

    pub(super) fn start_component(&mut self, program: &str, arguments: &str) {
        let mut command = Command::new(program);
        command
            .args(["--leader-elect=false", "--secure-port=0", "--kubeconfig=admin.kubeconfig"])
            .args(arguments.split(' '));
        self.controllers.push(Daemon::start(
            command.current_dir(&self.folder),
            &self.folder.join(format!("{program}.log")),
        ));
    }

    pub fn ca(&self) -> PathBuf {
        self.folder.join("certificates/apiserver.crt")
    }

    pub fn write_admin_kubeconfig(&self, path: &Path) {
        self.write_kubeconfig(path, ADMIN_TOKEN);
    }

    pub fn write_kubeconfig(&self, path: &Path, token: &str) {
        let cluster = json!({"server": format!("https://{HOST}:{}", Self::PORT), "certificate-authority": self.ca()});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        });
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, config.to_string()).unwrap();
    }
}
