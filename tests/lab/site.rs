//! A running service, and its operator.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{
    Daemon, Folder, Image, Kubernetes, Run, eventually, eventually_says, isolate_network, program,
};

pub const SERVICE: &str = "https://10.0.2.2:8443";

/// A service with the namespace `lab`, in which every command works.
pub struct Site {
    pub(super) replicas: Vec<Option<Daemon>>,
    pub(super) helpers: Vec<Daemon>,
    pub(super) cluster: Option<Kubernetes>,
    pub flags: Vec<String>,
    // Last, so that the programs have ended before it goes.
    pub(super) folder: Folder,
}

impl Site {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let mut site = Self::empty(flags);
        site.start_service();
        site.enter_namespace();
        site
    }

    /// A network, a folder and a web server. The service has not started.
    pub fn empty(flags: &[&str]) -> Self {
        isolate_network();
        let folder = Folder::new();
        std::fs::create_dir(folder.path("www")).unwrap();
        let mut web = Command::new("python3");
        web.args(["-m", "http.server", "8000", "--bind", super::HOST, "--directory"])
            .arg(folder.path("www"));
        let web = Daemon::start(&mut web, &folder.path("web.log"));
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(folder.path("key"))
            .succeed();

        let mut flags: Vec<String> = flags.iter().map(|flag| flag.to_string()).collect();
        if !flags.iter().any(|given| given == "--advertise") {
            flags.extend(["--advertise".into(), SERVICE.into()]);
        }
        let site = Self { replicas: vec![None], helpers: vec![web], cluster: None, flags, folder };
        eventually(|| {
            Command::new("curl").args(["--silent", "--noproxy", "*", &site.url_of("")]).attempt()
        });
        site
    }

    pub fn enter_namespace(&self) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "lab"}}));
        self.kubectl("config set-context --current --namespace=lab").succeed();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path(name)
    }

    pub fn start_service(&mut self) {
        (0..self.replicas.len()).for_each(|replica| self.start_replica(replica));
    }

    pub fn port_of(&self, replica: usize) -> usize {
        if self.replicas.len() == 1 { 8443 } else { 8444 + replica }
    }

    /// `muster serve` with the site's flags. The first replica has the folder `data`.
    pub fn serve(&self, replica: usize) -> Command {
        let mut command = program("muster");
        command
            .arg("serve")
            .arg("--data-dir")
            .arg(self.path(&numbered("data", replica)))
            .args(&self.flags)
            .env("MUSTER_CACHE", self.path("cache"));
        if !self.flags.iter().any(|given| given == "--listen") {
            command.arg(format!("--listen=0.0.0.0:{}", self.port_of(replica)));
        }
        command
    }

    pub fn start_replica(&mut self, replica: usize) {
        let log = self.path(&format!("{}.log", numbered("service", replica)));
        let mut service = Daemon::start(&mut self.serve(replica), &log);
        eventually(|| {
            service.assert_running();
            self.curl(&format!("https://localhost:{}/readyz", self.port_of(replica))).attempt()
        });
        self.replicas[replica] = Some(service);
    }

    pub fn kill_service(&mut self) {
        self.replicas.fill_with(|| None);
    }

    /// Dropping it kills it.
    pub fn take_replica(&mut self, replica: usize) -> Daemon {
        self.replicas[replica].take().unwrap()
    }

    /// Asks a replica to stop, and waits for its clean end.
    #[track_caller]
    pub fn stop_replica(&mut self, replica: usize) -> Daemon {
        let mut service = self.take_replica(replica);
        service.signal("TERM");
        assert!(service.await_end());
        service
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("service.log")).unwrap()
    }

    /// `client` as the operator runs it, with arguments separated by spaces.
    pub fn client(&self, mut client: Command, arguments: &str) -> Command {
        client
            .env("KUBECONFIG", self.path("data/kubeconfig"))
            .env("HOME", self.path(""))
            .args(arguments.split(' '));
        client
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        self.client(Command::new("kubectl"), arguments)
    }

    pub fn oc(&self, arguments: &str) -> Command {
        self.client(Command::new("oc"), arguments)
    }

    pub fn muster(&self, arguments: &str) -> Command {
        self.client(program("muster"), arguments)
    }

    /// The token in the operator's kubeconfig.
    pub fn admin_token(&self) -> String {
        self.kubectl("config view --raw -o jsonpath={.users[0].user.token}").succeed()
    }

    /// curl, trusting the site's CA alone, and failing with the body of an error.
    pub fn curl(&self, url: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--show-error",
            "--fail-with-body",
            "--noproxy",
            "*",
            url,
            "--cacert",
        ])
        .arg(self.path("data/ca.crt"));
        curl
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Value) {
        self.kubectl("apply -f -").attempt_with(manifest.to_string().as_bytes()).unwrap();
    }

    /// `object` is a kind and a name, such as `infraenv/lab`.
    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {object} -o json")).succeed()).unwrap()
    }

    #[track_caller]
    pub fn patch(&self, object: &str, spec: Value) {
        self.kubectl(&format!("patch {object} --type merge -p"))
            .arg(json!({"spec": spec}).to_string())
            .succeed();
    }

    /// A condition as `STATUS REASON: MESSAGE`; empty while it is absent or behind the spec.
    pub fn condition(&self, object: &str, kind: &str) -> String {
        let object = self.get(object);
        let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let found = conditions.find(|condition| is_current && condition["type"] == kind);
        found.map_or(String::new(), |c| {
            format!("{} {}: {}", text(&c["status"]), text(&c["reason"]), text(&c["message"]))
        })
    }

    #[track_caller]
    pub fn await_condition(&self, object: &str, kind: &str, wanted: &str) -> String {
        eventually_says(wanted, || self.condition(object, kind))
    }

    pub fn events(&self) -> String {
        self.kubectl("get events").succeed()
    }

    /// Makes a profile with `image` and whatever else `spec` holds.
    pub fn profile(&self, name: &str, image: &Image, mut spec: Value) {
        spec["image"] = json!({"url": image.url, "checksum": image.checksum});
        self.apply(&json!({"apiVersion": "muster.internal/v1", "kind": "InstallProfile", "metadata": {"name": name}, "spec": spec}));
    }

    /// Makes an InfraEnv as the guide does, with a pull secret that does not exist, and whatever else `spec` holds.
    pub fn infra_env(&self, name: &str, mut spec: Value) {
        spec["pullSecretRef"] = json!({"name": "pull-secret"});
        spec["sshAuthorizedKey"] = std::fs::read_to_string(self.path("key.pub")).unwrap().into();
        let metadata = json!({"name": name});
        self.apply(&json!({"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "InfraEnv", "metadata": metadata, "spec": spec}));
    }

    /// Makes the profile `tiny`, and the InfraEnv `lab` that installs it.
    pub fn tiny_lab(&self) {
        self.profile("tiny", &self.tiny_image("tiny.raw"), json!({}));
        self.infra_env("lab", json!({"installProfileRef": {"name": "tiny"}}));
    }

    pub fn iso_url(&self, infra_env: &str) -> String {
        let object = format!("infraenv/{infra_env}");
        self.await_condition(&object, "ImageCreated", "True");
        text(&self.get(&object)["status"]["isoDownloadURL"]).into()
    }

    /// The secret part of that URL.
    pub fn media_key(&self, infra_env: &str) -> String {
        self.iso_url(infra_env).rsplit('/').nth(1).unwrap().into()
    }

    pub fn download_iso(&self, infra_env: &str) -> PathBuf {
        let iso = self.path(&format!("{infra_env}.iso"));
        self.curl(&self.iso_url(infra_env)).arg("--output").arg(&iso).succeed();
        iso
    }

    /// What the InfraEnv's ISO carries.
    pub fn config(&self, infra_env: &str) -> Value {
        serde_json::from_str(&self.muster(&format!("infraenv config {infra_env}")).succeed())
            .unwrap()
    }

    /// Runs imaginary hosts. `name` names their configuration file and their log.
    pub fn simulate(&self, name: &str, config: &Value, arguments: &str) -> Daemon {
        let file = self.path(&format!("{name}.json"));
        std::fs::write(&file, config.to_string()).unwrap();
        let mut command = program("muster-agent");
        command.args(["simulate", "--config"]).arg(file).args(arguments.split(' '));
        Daemon::start(&mut command, &self.path(&format!("{name}.log")))
    }

    /// Waits until exactly `count` Agents have reported their hardware, and gives them by hostname.
    #[track_caller]
    pub fn await_agents(&self, count: usize) -> Vec<Agent> {
        eventually(|| {
            let mut items = self.get("agents")["items"].as_array().unwrap().clone();
            items.retain(|agent| agent["status"]["inventoryIsCurrent"] == true);
            items.sort_by_key(|agent| agent["status"]["inventory"]["hostname"].to_string());
            let agents: Vec<_> = items
                .iter()
                .map(|agent| Agent { id: text(&agent["metadata"]["name"]).into() })
                .collect();
            if agents.len() == count {
                Ok(agents)
            } else {
                Err(format!("{} Agents instead of {count}", agents.len()))
            }
        })
    }

    #[track_caller]
    pub fn await_agent(&self) -> Agent {
        self.await_agents(1).remove(0)
    }

    pub fn erase(&self, agent: &Agent, mut request: Value) {
        request["agentUID"] = self.get(&agent.object())["metadata"]["uid"].take();
        self.patch(&agent.object(), json!({"erase": request}));
    }

    /// curl as the operator, for a path of the Kubernetes API.
    pub fn api(&self, path: &str) -> Command {
        let kubeconfig = std::fs::read_to_string(self.path("data/kubeconfig")).unwrap();
        let value = |key: &str| {
            kubeconfig
                .split_once(key)
                .unwrap()
                .1
                .split_whitespace()
                .next()
                .unwrap()
                .trim_matches('"')
        };
        let mut curl = self.curl(&format!("{}{path}", value("server:")));
        curl.args(["--oauth2-bearer", value("token:")]);
        self.cluster.iter().for_each(|cluster| _ = curl.arg("--cacert").arg(cluster.ca()));
        curl
    }

    /// By curl: this is asked every second while a machine runs, and kubectl would take a fifth of a core from it.
    pub fn status(&self, agent: &Agent) -> Value {
        if !std::fs::read_to_string(self.path("data/kubeconfig")).unwrap().contains("token:") {
            return self.get(&agent.object())["status"].take();
        }
        serde_json::from_str::<Value>(&self.api(&agent.path()).succeed()).unwrap()["status"].take()
    }

    /// Waits until the Agent says that it waits for `what`, or is otherwise in that state.
    #[track_caller]
    pub fn await_waiting(&self, agent: &Agent, what: &str) -> String {
        self.await_condition(&agent.object(), "RequirementsMet", what)
    }

    /// Waits until the Agent's status passes `test`, and fails at once if its install does.
    #[track_caller]
    pub fn await_status(&self, agent: &Agent, test: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let status = self.status(agent);
            if test(&status) {
                return Ok(status);
            }
            assert_ne!(status["progress"]["currentStage"], "Failed", "{}", status["progress"]);
            Err(format!("the Agent is at {} {}", status["debugInfo"], status["progress"]))
        })
    }

    #[track_caller]
    pub fn await_stage(&self, agent: &Agent, stage: &str) -> Value {
        self.await_status(agent, |status| status["progress"]["currentStage"] == stage)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub id: String,
}

impl Agent {
    pub fn path(&self) -> String {
        format!("/apis/agent-install.openshift.io/v1beta1/namespaces/lab/agents/{}", self.id)
    }

    pub fn object(&self) -> String {
        format!("agent/{}", self.id)
    }
}

fn numbered(name: &str, number: usize) -> String {
    if number == 0 { name.into() } else { format!("{name}-{number}") }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
