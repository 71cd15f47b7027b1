//! A store in a temporary folder, reached in process or by real programs on loopback.

use std::process::Stdio;
use std::time::Duration;

use muster_kube_store::Store;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn definition() -> Value {
    serde_saphyr::from_str(include_str!("widgets.yaml")).unwrap()
}

pub fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

pub struct Lab {
    pub store: Store,
    pub folder: TempDir,
}

impl Lab {
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            store: Store::open(&folder.path().join("db"), vec![definition()]).await.unwrap(),
            folder,
        }
    }

    /// Serves the store on loopback, and returns `program` set up to use it.
    pub async fn cli(&self, program: &'static str) -> Cli<'_> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab"}}],
        });
        std::fs::write(self.folder.path().join("kubeconfig"), config.to_string()).unwrap();
        tokio::spawn(axum::serve(listener, self.store.router()).into_future());
        Cli { program, folder: &self.folder }
    }
}

pub struct Cli<'a> {
    program: &'static str,
    folder: &'a TempDir,
}

impl Cli<'_> {
    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let (mut command, home) = (Command::new(self.program), self.folder.path());
        command.args(line.split(' ')).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", home)
            .env("KUBECONFIG", home.join("kubeconfig"))
            .env("KUBE_EDITOR", "sed -i s/red/green/");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// What it printed on both streams, with runs of spaces made one; an error if it failed.
    pub async fn feed(&self, line: &str, input: &Value) -> Result<String, String> {
        let mut child =
            self.command(line).spawn().unwrap_or_else(|error| panic!("{}: {error}", self.program));
        let mut stdin = child.stdin.take().unwrap();
        if !input.is_null() {
            stdin.write_all(input.to_string().as_bytes()).await.unwrap();
        }
        drop(stdin);
        let output =
            tokio::time::timeout(PATIENCE, child.wait_with_output()).await.expect(line).unwrap();
        let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        let lines: Vec<_> = printed
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        if output.status.success() { Ok(lines.join("\n")) } else { Err(lines.join("\n")) }
    }

    pub async fn ok(&self, line: &str) -> String {
        self.feed(line, &Value::Null).await.expect(line)
    }

    pub async fn fails(&self, line: &str) -> String {
        self.feed(line, &Value::Null).await.expect_err(line)
    }

    pub async fn apply(&self, object: &Value) -> String {
        self.feed("apply -f -", object).await.unwrap()
    }

    pub async fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("get {what} -o json")).await).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}
