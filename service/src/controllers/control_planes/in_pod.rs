//! What `muster` does as the command of a control plane's containers. Their working folder is like a [`Folder`].
//!
//! Pods outlive upgrades of the service, so the routes that are called here, and [`Access`], must stay as they are.
//!
//! [`Folder`]: super::folder::Folder

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::TryStreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::ReleaseFile;
use muster_assisted_api::rest::ErrorBody;
use muster_lifecycle::clusters::control_plane::EGRESS_SOCKET;
use muster_lifecycle::clusters::pods::{Member, Task};
use reqwest::{Body, Method, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::io::{ReaderStream, StreamReader};

use super::etcd;
use super::folder::DATA;

/// The file of `config` that holds [`Access`].
pub(super) const ACCESS: &str = "service.v1.json";

const PAUSE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(30);
const BUFFER: usize = 32 << 10;

/// Only the replica that leads answers, and each connection may reach another.
const ATTEMPTS: usize = 30;

/// How a pod reaches the service.
#[derive(Serialize, Deserialize)]
pub(super) struct Access {
    pub(super) url: String,
    pub(super) ca: String,
    pub(super) token: Secret,
}

/// Carries out the [`Task`] that this process's arguments name.
pub fn in_pod() -> anyhow::Result<Infallible> {
    let mut arguments = std::env::args().skip(2);
    let task = serde_json::from_str(&arguments.next().context("no task is named")?)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // The first process of a container ignores the signals that it has no handler for.
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            outcome = carry_out(task, arguments.collect()) => outcome,
            _ = terminate.recv() => std::process::exit(0),
        }
    })
}

async fn carry_out(task: Task, mut arguments: Vec<String>) -> anyhow::Result<Infallible> {
    let Task::Run { program, files, member } = task else { return relay().await };
    fs::create_dir_all("bin")?;
    for ReleaseFile { name, sha256, .. } in &files {
        let path = format!("bin/{name}");
        while !Path::new(&path).exists() {
            if let Err(why) = fetch(&path, sha256).await {
                wait(&format!("cannot fetch {name}"), &why).await;
            }
        }
    }
    if let Some(member) = member {
        while !Path::new(DATA).join("member").exists() {
            match find_data(&member, &files).await {
                Ok(flag) => {
                    arguments.extend(flag);
                    break;
                }
                Err(why) => wait("this member has no data", &why).await,
            }
        }
        keep_data_of_last_version(&member.version)?;
    }
    Err(Command::new(format!("bin/{program}")).args(arguments).exec())
        .with_context(|| format!("cannot run {program}"))
}

async fn wait(what: &str, why: &anyhow::Error) {
    eprintln!("{what}: {why:#}");
    tokio::time::sleep(PAUSE).await;
}

/// `body` is called for each attempt, and what else it gave for the last one is returned.
async fn call<T>(
    method: Method,
    route: &str,
    body: impl Fn() -> (Body, T),
) -> anyhow::Result<(Response, T)> {
    let Access { url, ca, token } = serde_json::from_slice(&fs::read(format!("config/{ACCESS}"))?)?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .pool_max_idle_per_host(0)
        .connect_timeout(PATIENCE)
        .tls_certs_only([reqwest::Certificate::from_pem(ca.as_bytes())?])
        .build()?;
    let mut attempts = 1..ATTEMPTS;
    loop {
        let (body, kept) = body();
        let request = client.request(method.clone(), format!("{url}/{route}"));
        let sent = request.bearer_auth(token.expose()).body(body).send();
        let response =
            tokio::time::timeout(PATIENCE, sent).await.context("the service does not answer")??;
        if response.status().is_success() {
            return Ok((response, kept));
        }
        if response.status() != StatusCode::SERVICE_UNAVAILABLE || attempts.next().is_none() {
            bail!("{}", response.json::<ErrorBody>().await?.cause());
        }
    }
}

/// Stores the answer to `route` as `path`, and gives its SHA-256. `None` if it has no content.
async fn download(route: &str, path: &str) -> anyhow::Result<Option<String>> {
    let (mut response, ()) = call(Method::GET, route, || (Body::default(), ())).await?;
    if response.status() == StatusCode::NO_CONTENT {
        return Ok(None);
    }
    let (mut file, mut hash) = (fs::File::create(path)?, Sha256::new());
    while let Some(piece) = tokio::time::timeout(PATIENCE, response.chunk()).await?? {
        hash.update(&piece);
        file.write_all(&piece)?;
    }
    file.sync_all()?;
    Ok(Some(hex::encode(hash.finalize())))
}

async fn fetch(path: &str, sha256: &str) -> anyhow::Result<()> {
    let partial = format!("{path}.part");
    let found = download(&format!("programs/{sha256}"), &partial).await?;
    ensure!(found.as_deref() == Some(sha256), "it does not match its checksum");
    fs::set_permissions(&partial, Permissions::from_mode(0o755))?;
    Ok(fs::rename(partial, path)?)
}

/// Takes the data from the other members or from a backup, or is told to begin empty. Gives the flag for that.
async fn find_data(member: &Member, files: &[ReleaseFile]) -> anyhow::Result<Option<String>> {
    const SNAPSHOT: &str = "etcd/restore.db";
    let read = |name: &str| fs::read_to_string(format!("config/{name}"));
    let client = etcd::client(
        &read("etcd-ca.crt")?,
        &(read("etcd-client.crt")? + &read("etcd-client.key")?),
    )?;
    let ask = async |route: &str, body: Value| {
        anyhow::Ok(
            etcd::call(&client, &member.client_urls, route, &body).await?.json::<Value>().await?,
        )
    };
    // A read succeeds only where there is a quorum.
    if ask("kv/range", json!({"key": "AA=="})).await.is_ok() {
        let listed = ask("cluster/member/list", json!({})).await?;
        let mut all = listed["members"].as_array().into_iter().flatten();
        let own = all.find(|it| it["peerURLs"][0] == member.peer_url);
        if let Some(own) = own {
            ask("cluster/member/remove", json!({"ID": own["ID"]})).await?;
        }
        ask("cluster/member/add", json!({"peerURLs": [member.peer_url]})).await?;
        return Ok(Some("--initial-cluster-state=existing".into()));
    }
    if let Some(digest) = download("data", SNAPSHOT).await? {
        // Under another token, it is another cluster than that of a member which has kept its data.
        let flags =
            [member.flags.clone(), vec![format!("--initial-cluster-token={digest}")]].concat();
        let run = |tool, arguments| async move {
            succeed(Command::new(format!("bin/{tool}")).args(arguments))
        };
        etcd::restore(Path::new(""), SNAPSHOT, files, flags, run).await?;
    }
    Ok(None)
}

fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{} ended with {status}", command.get_program().display());
    Ok(())
}

/// Copies the data before the first start under a new version of Kubernetes. No API server has that version yet.
fn keep_data_of_last_version(version: &str) -> anyhow::Result<()> {
    const MARK: &str = "etcd/version";
    const COPY: &str = "etcd/before-upgrade";
    match fs::read_to_string(MARK) {
        Ok(last) if last == version => return Ok(()),
        Ok(_) if Path::new(DATA).exists() => {
            let _ = fs::remove_dir_all(COPY);
            succeed(Command::new("cp").args(["-R", DATA, COPY]))?;
            succeed(Command::new("sync").args(["--file-system", COPY]))?;
        }
        _ => {}
    }
    Ok(fs::write(MARK, version)?)
}

async fn relay() -> anyhow::Result<Infallible> {
    fs::create_dir_all("run")?;
    let _ = fs::remove_file(EGRESS_SOCKET);
    let listener = UnixListener::bind(EGRESS_SOCKET)?;
    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(async move {
            if let Err(why) = carry(stream).await {
                eprintln!("cannot carry a connection of the API server to the service: {why:#}");
            }
        });
    }
}

/// The two bodies of one request are the two directions of `near`.
async fn carry(mut near: UnixStream) -> anyhow::Result<()> {
    let (response, writer) = call(Method::POST, "egress", || {
        let (outgoing, writer) = tokio::io::duplex(BUFFER);
        let frames = ReaderStream::with_capacity(outgoing, BUFFER).map_ok(Frame::data);
        (Body::wrap(StreamBody::new(frames)), writer)
    })
    .await?;
    let incoming = Body::from(response).into_data_stream().map_err(std::io::Error::other);
    let mut far = tokio::io::join(StreamReader::new(incoming), writer);
    // Either side may simply hang up.
    let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
    Ok(())
}
