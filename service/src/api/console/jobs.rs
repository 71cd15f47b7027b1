//! The console's forms. Each runs a command of `muster` in a child process, with the operator's own token.
//!
//! So a form has the command's checks and previews, can do only what its token can do through kubectl, and cannot stall the
//! service with a hostile workbook.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::response::Response;
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::KubernetesRelease;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::commands::Form;
use crate::api::rest::{ApiError, Bearer};
use crate::platform::access::bearer_token;
use crate::platform::k8s;
use crate::platform::site::kubeconfig;

/// The argument with which the service starts this same program for a [`Job`], which it writes to the standard input.
pub const CONSOLE_JOB: &str = "console-job";

/// The largest rack list in base64, and a little more.
const MAX_FORM: usize = 12 << 20;
const UPLOAD: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(200);
const MAX_JOBS: usize = 12;
const MAX_JOBS_OF_ONE: usize = 3;

/// A file from the browser.
#[derive(Serialize, Deserialize)]
pub struct Upload {
    /// What its user calls it.
    pub name: String,
    /// In base64.
    pub data: String,
}

/// One command. The program answers with a JSON object, which goes to the browser.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// They hold `--`, before which the files' flags belong.
    pub arguments: Vec<String>,
    /// By flag, which is empty for an operand.
    pub files: BTreeMap<String, Upload>,
    /// The way to the API, with the operator's token.
    pub kubeconfig: String,
    /// More headers for each request.
    pub headers: Vec<(String, String)>,
    /// The seal of the preview that the operator has agreed to.
    pub agreed: Option<String>,
}

pub(crate) struct Jobs {
    /// The `cluster` of a kubeconfig that leads to the API.
    cluster: Box<dyn Fn() -> Value + Send + Sync>,
    /// The user of each job that runs.
    running: Mutex<Vec<String>>,
}

struct Place(Arc<Jobs>, String);

impl Drop for Place {
    fn drop(&mut self) {
        let mut running = k8s::lock(&self.0.running);
        if let Some(index) = running.iter().position(|user| *user == self.1) {
            running.swap_remove(index);
        }
    }
}

impl Jobs {
    pub(crate) fn new(cluster: impl Fn() -> Value + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { cluster: Box::new(cluster), running: Mutex::default() })
    }

    fn place(self: &Arc<Self>, user: &str) -> Option<Place> {
        let mut running = k8s::lock(&self.running);
        let own = running.iter().filter(|it| *it == user).count();
        (running.len() < MAX_JOBS && own < MAX_JOBS_OF_ONE).then(|| {
            running.push(user.into());
            Place(Arc::clone(self), user.into())
        })
    }
}

pub(super) async fn run(
    bearer: Bearer,
    Extension(jobs): Extension<Arc<Jobs>>,
    body: Body,
) -> Result<Response, ApiError> {
    let (name, place) = (bearer.path("form"), jobs.place(&bearer.actor.admitted.name));
    let place =
        place.ok_or(ApiError::too_many("too many forms are being carried out; try again"))?;
    // This command fetches from the address that it is given before it asks the API anything.
    if name == "create-release" {
        bearer.ask::<KubernetesRelease>("create", "", "").await?;
    }
    let body = timeout(UPLOAD, to_bytes(body, MAX_FORM)).await.ok().and_then(Result::ok);
    let too_large = "a form's files may have 8 MiB together, and must arrive within a minute";
    let body = body.ok_or(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, too_large))?;
    let job = || {
        let form: Form = serde_json::from_slice(&body)?;
        let login = json!({"token": bearer_token(&bearer.headers).as_ref().map(Secret::expose)});
        anyhow::Ok(Job {
            arguments: form.arguments(name)?,
            files: form.files,
            kubeconfig: kubeconfig::render(
                "muster",
                (jobs.cluster)(),
                ("user", login),
                bearer.home(),
            )?,
            headers: vec![bearer.actor.forwarding(), ("user-agent".into(), super::MANAGER.into())],
            agreed: form.agreed,
        })
    };
    let job = job().map_err(|why| ApiError::bad_request(format!("{why:#}")))?;
    // A tab that is closed must not leave an import half stored.
    let done = tokio::spawn(async move {
        let _place = place;
        let late = "it took too long and was stopped; look at what it has done, and run it again";
        timeout(PATIENCE, carry_out(job)).await.context(late)?
    });
    let answer = done.await.unwrap_or_else(|error| Err(error.into()));
    let failed = |why| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{why:#}"));
    Ok(bearer.answer(StatusCode::OK, &answer.map_err(failed)?))
}

async fn carry_out(job: Job) -> anyhow::Result<Value> {
    let mut child = Command::new("/proc/self/exe")
        .arg(CONSOLE_JOB)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        input.write_all(&serde_json::to_vec(&job)?).await?;
    }
    let ended = child.wait_with_output().await?;
    ensure!(
        ended.status.success(),
        "the command ended with {}; run it in a terminal",
        ended.status
    );
    let mut answer: serde_json::Map<_, _> = serde_json::from_slice(&ended.stdout)?;
    answer.insert("remarks".into(), String::from_utf8_lossy(&ended.stderr).into());
    Ok(answer.into())
}
