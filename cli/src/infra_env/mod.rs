//! `muster infraenv`.

mod download;
mod settings;
mod token;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Subcommand;
use indicatif::ProgressBar;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::quantity;
use muster_assisted_api::resources::{Condition, InfraEnv, InfraEnvStatus, LocalReference};
use muster_service::agent_config;
use serde_json::json;

use self::settings::Settings;
use crate::connection::{Connection, Site};
use crate::objects::{self, Objects};
use crate::output::{Output, print};
use crate::{image, table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make an InfraEnv, and its namespace if need be. It prints the URLs of the ISO and the iPXE script.
    #[command(after_help = "Example:
  muster infraenv create rack40 --profile debian --ssh-key ~/.ssh/id_ed25519.pub --ntp ntp.example.com")]
    Create {
        /// The InfraEnv
        #[arg(value_parser = objects::name)]
        name: String,
        #[command(flatten)]
        settings: Settings,
        /// Print the object, and write nothing. It needs no service
        #[arg(long)]
        dry_run: bool,
    },
    /// Change an InfraEnv. What is not given stays, and a list that is given replaces the old one.
    Set {
        /// The InfraEnv
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the InfraEnvs, with their ISOs' URLs.
    List(Output),
    /// Save an InfraEnv's ISO. Whoever has it can enrol hosts, so only you can read the file.
    #[command(after_help = "Example:\n  muster infraenv download rack40 --file discovery.iso")]
    Download {
        /// The InfraEnv
        name: String,
        /// Where to save it [default: NAME.iso]
        #[arg(long, short, value_name = "FILE")]
        file: Option<PathBuf>,
        /// The enrolment token [default: the first that has not expired]
        #[arg(long, value_name = "NAME")]
        token: Option<String>,
    },
    /// Print a script that takes a running Linux into discovery by kexec, with its present address. It holds the ISO's URL.
    #[command(
        after_help = "Example:\n  muster infraenv takeover rented >takeover.sh\n  scp takeover.sh server: && ssh -t server sudo sh takeover.sh"
    )]
    Takeover {
        /// The InfraEnv
        name: String,
        /// The enrolment token [default: the first that has not expired]
        #[arg(long, value_name = "NAME")]
        token: Option<String>,
    },
    /// Delete an InfraEnv. Its ISO stops working, and its hosts stay as they are.
    Delete {
        /// The InfraEnv
        name: String,
    },
    /// Print what an InfraEnv's ISO carries, as JSON for `muster-agent --config`. It holds the enrolment token.
    Config {
        /// The InfraEnv
        name: String,
        /// The token [default: the first that has not expired]
        #[arg(long, value_name = "NAME")]
        token: Option<String>,
    },
    /// Work with an InfraEnv's enrolment tokens. Each has an ISO of its own.
    #[command(subcommand)]
    Token(token::Command),
}

pub(crate) async fn run(Arguments { connection, command }: Arguments) -> anyhow::Result<()> {
    if let Command::Create { name, settings, dry_run: true } = &command {
        return new(name, settings)?.print();
    }
    let site = connection.open().await?;
    match command {
        Command::Create { name, settings, .. } => {
            new(&name, &settings)?.create(&site, false).await?;
            print_urls(&wait_until_reconciled(&site, &name).await?)
        }
        Command::Set { name, settings } => {
            let spec = settings.spec()?;
            ensure!(spec != json!({}), "give something to change; --help lists what can be");
            wait_until_reconciled(&site, &name).await?;
            let patch = Patch::Merge(json!({"spec": spec}));
            site.api::<InfraEnv>().patch(&name, &PatchParams::default(), &patch).await?;
            print_urls(&wait_until_reconciled(&site, &name).await?)
        }
        Command::List(output) => output.print(&site.list::<InfraEnv>().await?, |all| {
            table::render(["NAME", "PROFILE", "ISO", "SHARING"], all.iter().map(row))
        }),
        Command::Download { name, file, token } => {
            let object = wait_until_reconciled(&site, &name).await?;
            let ca = agent_config(&site.client, &object, token.as_deref()).await?.ca;
            let (url, file) =
                (iso_url(&object, token)?, file.unwrap_or(format!("{name}.iso").into()));
            let size = download::download(&url, &site.service_url().await?, &ca, &file).await?;
            print(&format!("Saved {} ({}).\n", file.display(), quantity::decimal(size)))
        }
        Command::Takeover { name, token } => {
            let object = wait_until_reconciled(&site, &name).await?;
            let config = agent_config(&site.client, &object, token.as_deref()).await?;
            // The ISO's own URL may be one that only BMCs reach.
            let folder = reqwest::Url::parse(&iso_url(&object, token)?)?.join(".")?;
            let url = format!("{}{}", config.url, folder.path().trim_end_matches('/'));
            let architecture = object.spec.architecture().unwrap_or_default().name();
            let values = [("@URL@", &*url), ("@ARCHITECTURE@", architecture), ("@CA@", &config.ca)];
            let fill = |script: String, (mark, value): (&str, &str)| {
                script.replace(mark, &value.replace('\'', r"'\''"))
            };
            crate::output::print_secret(
                &values.into_iter().fold(include_str!("takeover.sh").into(), fill),
            )
        }
        Command::Delete { name } => objects::delete::<InfraEnv>(&site, &name).await,
        Command::Config { name, token } => {
            let object = wait_until_reconciled(&site, &name).await?;
            let config = agent_config(&site.client, &object, token.as_deref()).await?;
            crate::output::print_secret(&(serde_json::to_string_pretty(&config)? + "\n"))
        }
        Command::Token(command) => token::run(&site, command).await,
    }
}

async fn wait_until_reconciled(site: &Site, name: &str) -> anyhow::Result<InfraEnv> {
    let spinner = ProgressBar::new_spinner();
    loop {
        let object = muster_service::settled_infra_env(&site.client, &site.namespace, name).await?;
        if !iso_url(&object, None).is_err_and(|why| why.to_string().ends_with(image::BUILDING)) {
            spinner.finish_and_clear();
            return Ok(object);
        }
        spinner.set_message(image::BUILDING);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn new(name: &str, settings: &Settings) -> anyhow::Result<Objects> {
    let mut objects = Objects::default();
    objects.add::<InfraEnv>(name, json!({"spec": settings.spec()?}));
    Ok(objects)
}

fn iso_url(object: &InfraEnv, token: Option<String>) -> anyhow::Result<String> {
    let InfraEnvStatus { iso_download_url, enrolment_tokens, conditions, .. } =
        object.status.clone().unwrap_or_default();
    let url = match token {
        None => iso_download_url,
        Some(name) => match enrolment_tokens.into_iter().find(|token| token.name == name) {
            Some(token) if token.expired => bail!("the token {name} has expired; make another"),
            token => token.and_then(|token| token.iso_download_url),
        },
    };
    let why = Condition::find(&conditions, "ImageCreated").map_or("", |it| &it.message);
    url.with_context(|| format!("there is no ISO: {why}"))
}

fn print_urls(object: &InfraEnv) -> anyhow::Result<()> {
    let iso = iso_url(object, None)
        .map_err(|why| anyhow::anyhow!("the InfraEnv is stored, but {why}"))?;
    let artifacts = object.status.clone().and_then(|status| status.boot_artifacts);
    let script = artifacts.unwrap_or_default().ipxe_script;
    print(&table::headless([["ISO".into(), iso], ["iPXE".into(), script]]))
}

fn row(object: &InfraEnv) -> [String; 4] {
    let profile = LocalReference::name_in(&object.spec.install_profile_ref).unwrap_or("(none)");
    let iso = iso_url(object, None).unwrap_or_else(|why| why.to_string());
    let sharing = format!("{:?}", object.spec.image_sharing.unwrap_or_default());
    [object.name_any(), profile.into(), iso, sharing]
}
