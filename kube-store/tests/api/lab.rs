//! A store in a temporary folder, reached in process or by real programs on loopback.

use std::ops::Deref;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream};
use axum::http::{Request, header};
use axum::response::Response;
use futures::StreamExt;
use muster_kube_store::Store;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tower::ServiceExt;

pub const PATIENCE: Duration = Duration::from_secs(120);

pub const WIDGETS: &str = "/apis/example.test/v1/namespaces/default/widgets";
pub const SECRETS: &str = "/api/v1/namespaces/default/secrets";
pub const JSON: &str = "application/json";
pub const MERGE: &str = "application/merge-patch+json";

pub fn at(name: &str) -> String {
    format!("{WIDGETS}/{name}")
}

pub fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

pub fn names(list: &Value) -> String {
    let items = list["items"].as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    items
        .iter()
        .map(|item| item["metadata"]["name"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn definition() -> Value {
    serde_saphyr::from_str(include_str!("widgets.yaml")).unwrap()
}

pub fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

/// A store, called in process as kube-rs calls it.
pub struct Api(pub Store);

impl Api {
    pub async fn open(path: &Path) -> Self {
        Self(Store::open(path, vec![definition()]).await.unwrap())
    }

    /// `media` is the Accept header of a GET, and the Content-Type of anything else.
    pub async fn respond(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: impl Into<Body>,
    ) -> Response {
        let name = if method == "GET" { header::ACCEPT } else { header::CONTENT_TYPE };
        let request = Request::builder()
            .method(method)
            .uri(path.replace(' ', "%20").replace('>', "%3E"))
            .header(name, media);
        self.0.router().oneshot(request.body(body.into()).unwrap()).await.unwrap()
    }

    /// The answer's JSON; that of a failure is checked to be a Status with the same code.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: impl Into<Body>,
    ) -> Result<Value, Value> {
        let (head, body) = self.respond(method, path, media, body).await.into_parts();
        let answer: Value =
            serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await.unwrap()).unwrap();
        if head.status.is_success() {
            return Ok(answer);
        }
        assert_eq!(
            (&answer["kind"], &answer["code"]),
            (&json!("Status"), &json!(head.status.as_u16()))
        );
        Err(answer)
    }

    pub async fn get(&self, path: &str) -> Result<Value, Value> {
        self.send("GET", path, JSON, ()).await
    }

    pub async fn post(&self, path: &str, object: &Value) -> Result<Value, Value> {
        self.send("POST", path, JSON, object.to_string()).await
    }

    pub async fn put(&self, path: &str, object: &Value) -> Result<Value, Value> {
        self.send("PUT", path, JSON, object.to_string()).await
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Result<Value, Value> {
        self.send("PATCH", path, MERGE, patch.to_string()).await
    }

    pub async fn delete(&self, path: &str, options: Value) -> Result<Value, Value> {
        self.send("DELETE", path, JSON, options.to_string()).await
    }

    /// Makes a widget with this metadata besides its name.
    pub async fn add(&self, name: &str, metadata: Value) -> Value {
        let mut object = widget(name, json!({}));
        json_patch::merge(&mut object["metadata"], &metadata);
        self.post(WIDGETS, &object).await.unwrap()
    }

    pub async fn watch(&self, query: &str) -> Events {
        let response =
            self.respond("GET", &format!("{WIDGETS}?watch=true&{query}"), JSON, ()).await;
        assert_eq!(response.status(), 200);
        Events { body: response.into_body().into_data_stream(), unread: Vec::new() }
    }

    /// Waits for the answer at `path` to satisfy `done`.
    pub async fn until(&self, path: &str, done: impl Fn(&Value) -> bool) {
        let started = Instant::now();
        loop {
            let (Ok(answer) | Err(answer)) = self.get(path).await;
            if done(&answer) {
                return;
            }
            assert!(started.elapsed() < PATIENCE, "{path} is still {answer}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

pub struct Events {
    body: BodyDataStream,
    unread: Vec<u8>,
}

impl Events {
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Some(serde_json::from_slice(self.unread.drain(..=end).as_slice()).unwrap());
            }
            self.unread
                .extend(tokio::time::timeout(PATIENCE, self.body.next()).await.unwrap()?.unwrap());
        }
    }

    /// The next event's type and its object's name.
    pub async fn brief(&mut self) -> String {
        let event = self.next().await.unwrap();
        format!(
            "{} {}",
            event["type"].as_str().unwrap(),
            event["object"]["metadata"]["name"].as_str().unwrap_or("-")
        )
    }
}

pub struct Lab {
    api: Api,
    pub folder: TempDir,
}

impl Deref for Lab {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Lab {
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { api: Api::open(&folder.path().join("db")).await, folder }
    }

    /// Closes the store, and leaves its file in the folder as `db`.
    pub fn close(self) -> TempDir {
        self.folder
    }

    /// Closes the store, runs `sql` on its file, and opens it again.
    pub async fn restart(self, sql: &str) -> Self {
        let folder = self.close();
        rusqlite::Connection::open(folder.path().join("db")).unwrap().execute_batch(sql).unwrap();
        Self { api: Api::open(&folder.path().join("db")).await, folder }
    }

    /// Restarts the store as if this long had passed.
    pub async fn restart_after(self, seconds: u32) -> Self {
        let aged = |table| format!("UPDATE {table} SET written_at = written_at - {seconds};");
        self.restart(&(aged("changes") + &aged("versions"))).await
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
        tokio::spawn(axum::serve(listener, self.0.router()).into_future());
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

#[track_caller]
pub fn assert_refused(outcome: Result<Value, Value>, code: u16, message: &str) {
    let status = outcome.expect_err(message);
    assert_eq!(status["code"], code, "{status}");
    assert_has(status["message"].as_str().unwrap(), message);
}
