//! A control plane's etcd: its JSON gateway, and its snapshots.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_assisted_api::resources::ReleaseFile;
use muster_lifecycle::clusters::control_plane::Leaf;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::folder::{DATA, Folder};
use super::keys::Keys;
use crate::platform::site::pki::new_key;

const SILENCE: Duration = Duration::from_secs(30);

/// etcd ends a snapshot with the SHA-256 of the rest.
const DIGEST_BYTES: u64 = 32;

/// A client of etcd's JSON gateway. Both arguments are PEM.
pub(super) fn client(ca: &str, identity: &str) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .no_proxy()
        .connect_timeout(SILENCE / 3)
        .read_timeout(SILENCE)
        .tls_certs_only([reqwest::Certificate::from_pem(ca.as_bytes())?])
        .identity(reqwest::Identity::from_pem(identity.as_bytes())?)
        .build()
}

/// The answer of the first of `members` that takes the call.
pub(super) async fn call(
    client: &reqwest::Client,
    members: &[String],
    route: &str,
    body: &Value,
) -> anyhow::Result<reqwest::Response> {
    for url in members {
        let answer = client.post(format!("{url}/v3/{route}")).json(body).send().await;
        if let Ok(answer) = answer.and_then(reqwest::Response::error_for_status) {
            return Ok(answer);
        }
    }
    bail!("its etcd does not answer")
}

/// A checked snapshot, from the gateway, so that a release needs no etcdctl for it.
pub(super) async fn snapshot(
    folder: &Folder,
    keys: &Keys,
    members: &[String],
) -> anyhow::Result<NamedTempFile> {
    let key = new_key()?;
    let identity = keys.issue(&Leaf::etcd_client(), &key)? + &key.serialize_pem();
    let client = client(keys.entry("etcd-ca.crt")?, &identity)?;
    let mut response = call(&client, members, "maintenance/snapshot", &json!({})).await?;

    let (mut file, mut pending) = (folder.new_file()?, Vec::new());
    while let Some(piece) = response.chunk().await? {
        pending.extend_from_slice(&piece);
        while let Some(end) = memchr::memchr(b'\n', &pending) {
            let message: Value = serde_json::from_slice(pending.drain(..=end).as_slice())?;
            let blob =
                message["result"]["blob"].as_str().context("its etcd broke the snapshot off")?;
            file.write_all(&BASE64_STANDARD.decode(blob)?)?;
        }
    }
    tokio::task::spawn_blocking(move || check(&mut file).map(|()| file)).await?
}

/// Refuses a snapshot that is cut short or damaged, and rewinds it.
pub(crate) fn check(file: &mut NamedTempFile) -> anyhow::Result<()> {
    let length = file.as_file().metadata()?.len().saturating_sub(DIGEST_BYTES);
    file.rewind()?;
    let (mut hash, mut buffer, mut data) = (Sha256::new(), vec![0; 256 << 10], file.take(length));
    while let count @ 1.. = data.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    let mut digest = Vec::new();
    file.read_to_end(&mut digest)?;
    ensure!(digest[..] == hash.finalize()[..], "the snapshot of its etcd is damaged");
    Ok(file.rewind()?)
}

/// Makes etcd's data in `folder` from a snapshot. `run` starts one of `files` there.
pub(super) async fn restore<F: Future<Output = anyhow::Result<()>>>(
    folder: &Path,
    snapshot: &str,
    files: &[ReleaseFile],
    member: Vec<String>,
    run: impl FnOnce(&'static str, Vec<String>) -> F,
) -> anyhow::Result<()> {
    const PARTIAL: &str = "etcd/restoring";
    let tool =
        ["etcdutl", "etcdctl"].into_iter().find(|tool| files.iter().any(|it| it.name == *tool));
    let tool = tool.context(
        "its data cannot be restored without etcdutl or etcdctl; add one to its release",
    )?;
    let mut arguments =
        Vec::from(["snapshot", "restore", snapshot, "--data-dir", PARTIAL].map(String::from));
    arguments.extend(member);
    if tool == "etcdutl" {
        // Kubelets and controllers have seen later revisions, and must list afresh.
        arguments.extend(["--bump-revision=1000000000", "--mark-compacted"].map(String::from));
    }
    for leftover in [PARTIAL, DATA] {
        let _ = std::fs::remove_dir_all(folder.join(leftover));
    }
    run(tool, arguments).await?;
    std::fs::rename(folder.join(PARTIAL), folder.join(DATA))?;
    Ok(std::fs::remove_file(folder.join(snapshot))?)
}
