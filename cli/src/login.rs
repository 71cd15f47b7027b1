//! `muster login` and `muster logout`.
//!
//! The code is pasted, so that this works over SSH too. It is of no use without the verifier, which never leaves this process
//! but for the service.

use std::io::{Write, stdin};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use axum::http::{Method, Request};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use muster_assisted_api::config::Secret;
use muster_assisted_api::text::plain;
use serde_json::{Value, json};
use url::Url;

use crate::output::print;
use crate::{files, places};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster login https://muster.example.com:8443 --ca-file ca.crt
  muster login      # again, at the same service")]
pub(crate) struct Arguments {
    /// The service's address, as the provider knows it [default: that of the last sign-in]
    #[arg(value_parser = origin)]
    url: Option<String>,
    /// The site's CA certificate, which is ca.crt in the service's data folder [default: that of the last sign-in]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The namespace to work in [default: that of the last sign-in]
    #[arg(long, short)]
    namespace: Option<String>,
}

/// People also give the console's address, or leave the scheme out.
fn origin(text: &str) -> anyhow::Result<String> {
    let url = Url::parse(&format!("https://{}", text.strip_prefix("https://").unwrap_or(text)));
    let url = url.ok().filter(|_| !text.starts_with("http://"));
    Ok(url
        .context("give an address such as https://muster.example.com:8443")?
        .origin()
        .ascii_serialization())
}

async fn config_of(file: Kubeconfig) -> anyhow::Result<Config> {
    Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}

async fn ask(client: &Client, method: Method, step: Value) -> anyhow::Result<Value> {
    let request = Request::builder().method(method).uri("/api/muster/v1/sign-in");
    let sent = client.send(request.body(step.to_string().into_bytes().into())?).await;
    let unreachable = |error: kube::Error| {
        let cause = anyhow::Error::from(error).root_cause().to_string();
        anyhow::anyhow!(
            "cannot reach the service ({cause}); check its address, and that the CA certificate is its own"
        )
    };
    let (head, body) = sent.map_err(unreachable)?.into_parts();
    let answer: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    let unknown = "that is not the address of a Muster that people can sign in to";
    ensure!(head.status.is_success(), plain(answer["reason"].as_str().unwrap_or(unknown)));
    Ok(answer)
}

pub(crate) async fn run(Arguments { url, ca_file, namespace }: Arguments) -> anyhow::Result<()> {
    let path = places::login().context("HOME is not set")?;
    let last = match muster_service::read_kubeconfig(Some(&path)) {
        Ok(file) => config_of(file).await.ok(),
        Err(_) => None,
    };
    let last_url = last.as_ref().map(|it| origin(&it.cluster_url.to_string())).transpose()?;
    let url = url
        .or(last_url)
        .context("give the service's address, such as https://muster.example.com:8443")?;
    let ca: String = match (ca_file, last.as_ref().and_then(|it| it.root_cert.as_ref())) {
        (Some(file), _) => files::read_text(&file)?,
        (None, Some(roots)) => roots.iter().map(|der| muster_service::pem(der)).collect(),
        (None, None) => {
            bail!("give --ca-file; an admin finds it as ca.crt in the service's data folder")
        }
    };
    ensure!(
        ca.contains("-----BEGIN CERTIFICATE-----"),
        "the --ca-file holds no certificate as PEM"
    );
    let nobody = muster_service::kubeconfig(&url, &ca, &Secret::new("nobody"), "default")?;
    let client = Client::try_from(config_of(Kubeconfig::from_yaml(&nobody)?).await?)?;

    let (back, verifier) = (format!("{url}/console/"), Secret::generate());
    let challenge = muster_service::sign_in_challenge(verifier.expose());
    let page = ask(
        &client,
        Method::POST,
        json!({"back": back, "state": "terminal", "challenge": challenge}),
    )
    .await?;
    let said = |answer: &Value, field: &str| answer[field].as_str().map(String::from);
    let page = Url::parse(&said(&page, "url").unwrap_or_default())?;
    eprint!(
        "Open this in a browser, and sign in:\n\n  {page}\n\nThen paste the code that it shows: "
    );
    let mut code = String::new();
    stdin().read_line(&mut code)?;
    ensure!(!code.trim().is_empty(), "no code was given");
    let session = ask(
        &client,
        Method::POST,
        json!({"back": back, "code": code.trim(), "verifier": verifier}),
    )
    .await?;

    let namespace =
        said(&session, "namespace").or(namespace).or(last.map(|it| it.default_namespace));
    let token = Secret::new(said(&session, "token").context("the service gave no token")?);
    let text =
        muster_service::kubeconfig(&url, &ca, &token, namespace.as_deref().unwrap_or("default"))?;
    let write = || {
        std::fs::create_dir_all(path.with_file_name(""))?;
        let mut draft = files::draft_of(&path)?;
        draft.write_all(text.as_bytes())?;
        anyhow::Ok(draft.persist(&path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    let [name, role, end] =
        ["name", "role", "expires"].map(|it| plain(&said(&session, it).unwrap_or_default()));
    let within = said(&session, "namespace").map(|it| format!(" in the namespace {}", plain(&it)));
    print(&format!(
        "You are {name}, with the role {role}{}, until {end}. For muster and kubectl:\n  export KUBECONFIG={}\n",
        within.unwrap_or_default(),
        path.display()
    ))
}

/// The kubeconfig stays, for the next sign-in's address and CA.
pub(crate) async fn log_out() -> anyhow::Result<()> {
    let path =
        places::login().filter(|path| path.exists()).context("you have not run `muster login`")?;
    let client = Client::try_from(config_of(muster_service::read_kubeconfig(Some(&path))?).await?)?;
    ask(&client, Method::DELETE, Value::Null).await?;
    print("You are signed out.\n")
}
