//! A site on a real cluster.

use std::process::Command;

use super::{Daemon, Kubernetes, Run, Site, eventually, eventually_says};

impl Site {
    /// A cluster, and nothing of Muster's in it.
    pub fn bare_cluster() -> Self {
        let mut site = Self::empty(&[]);
        site.add_cluster();
        site
    }

    /// A site whose replicas have only the rights that the manifest gives them.
    pub fn on_cluster(replicas: usize) -> Self {
        let mut site = Self::bare_cluster();
        site.install("manifest", replicas);
        site.start_service();
        site.enter_namespace();
        site
    }

    /// Starts a cluster, and points the operator's kubeconfig at it.
    pub fn add_cluster(&mut self) {
        let cluster = self.cluster.insert(Kubernetes::start(&self.path("cluster")));
        cluster.write_admin_kubeconfig(&self.folder.path("data/kubeconfig"));
    }

    pub fn cluster(&mut self) -> &mut Kubernetes {
        self.cluster.as_mut().unwrap()
    }

    pub fn kubernetes(&self) -> &Kubernetes {
        self.cluster.as_ref().unwrap()
    }

    /// Applies what the `muster manifest` command prints, and prepares for that many replicas in place of its pods.
    pub fn install(&mut self, command: &str, replicas: usize) {
        let manifest = self.muster(command).succeed();
        self.kubectl("apply --warnings-as-errors -f -").attempt_with(manifest.as_bytes()).unwrap();
        self.kubectl("wait crd --all --for condition=Established").succeed();
        let (token, kubeconfig) = (
            self.kubectl("-n muster-system create token muster --duration 24h").succeed(),
            self.path("service.kubeconfig"),
        );
        self.cluster().write_kubeconfig(&kubeconfig, &token);
        self.flags.push(format!("--kubeconfig={}", kubeconfig.display()));
        self.replicas = (0..replicas).map(|_| None).collect();
        if replicas > 1 {
            self.start_balancer();
        }
    }

    /// Hands each connection to the next replica that takes it, as a Service does.
    fn start_balancer(&mut self) {
        let servers: String = (0..self.replicas.len())
            .map(|n| format!(" server r{n} 127.0.0.1:{}\n", self.port_of(n)))
            .collect();
        let settings = "mode tcp\n balance roundrobin\n retries 3\n option redispatch 1\n timeout connect 5s\n timeout client 5m\n timeout server 5m";
        let config =
            format!("global\n maxconn 400\nlisten muster\n bind :8443\n {settings}\n{servers}");
        std::fs::write(self.path("haproxy.cfg"), config).unwrap();
        let balancer = Daemon::start(
            Command::new("haproxy").arg("-f").arg(self.path("haproxy.cfg")),
            &self.path("haproxy.log"),
        );
        self.helpers.push(balancer);
    }

    /// The name that a replica last gave itself.
    pub fn name_of(&self, replica: usize) -> String {
        let log = eventually_says(" muster-", || self.replicas[replica].as_ref().unwrap().log());
        let line = log
            .lines()
            .rfind(|line| line.ends_with(" leads") || line.ends_with(" follows"))
            .unwrap();
        line.rsplit(' ').nth(1).unwrap().into()
    }

    /// Waits until one of the running replicas leads.
    pub fn leader(&self) -> usize {
        eventually(|| {
            let holder = self
                .kubectl(
                    "-n muster-system get lease muster-leader -o jsonpath={.spec.holderIdentity}",
                )
                .attempt()?;
            let mut running =
                (0..self.replicas.len()).filter(|replica| self.replicas[*replica].is_some());
            running
                .find(|replica| self.name_of(*replica) == holder)
                .ok_or(format!("{holder} leads"))
        })
    }
}
