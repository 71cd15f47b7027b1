//! An InfraEnv's spec, from flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::{Value, json};

use crate::files::read_text;
use crate::objects;

#[derive(clap::Args)]
pub(super) struct Settings {
    /// What to install on hosts that are approved from now on. Leave it out for hosts that pools are to take
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Public keys that may log in to the live and the installed system. It can be repeated
    #[arg(long, value_name = "FILE")]
    ssh_key: Vec<PathBuf>,
    /// A label for its hosts. It can be repeated
    #[arg(long, short = 'l', value_name = "KEY=VALUE", value_parser = objects::label)]
    label: Vec<(String, String)>,
    /// A time server. It can be repeated
    #[arg(long, value_name = "HOST")]
    ntp: Vec<String>,
    /// The proxy that hosts reach the service through
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// Names, domains and networks to reach without it
    #[arg(long, value_name = "LIST", requires = "proxy")]
    no_proxy: Option<String>,
    /// More CA certificates for hosts to trust, as PEM
    #[arg(long, value_name = "FILE")]
    trust_bundle: Option<PathBuf>,
    /// One more argument for the live system's kernel. It can be repeated
    #[arg(long, value_name = "ARGUMENT")]
    kernel_argument: Vec<String>,
    /// Its hosts' processors [default: x86_64]
    #[arg(long, value_parser = ["x86_64", "amd64", "arm64", "aarch64"])]
    architecture: Option<String>,
    /// Who is offered it by a service that runs with --netboot [default: KnownMachines, which are those of its BareMetalHosts]
    #[arg(long, value_name = "WHO", value_parser = ["Off", "KnownMachines", "AnyMachine"])]
    network_boot: Option<String>,
    /// With Peers, hosts that are installing take the image from each other, and listen on a port for that [default: Off]
    #[arg(long, value_name = "HOW", value_parser = ["Off", "None", "Peers"])]
    image_sharing: Option<String>,
}

impl Settings {
    /// The fields that were given.
    pub(super) fn spec(&self) -> anyhow::Result<Value> {
        let keys = self.ssh_key.iter().map(|file| public(file)).collect::<Result<Vec<_>, _>>()?;
        let arguments = self.kernel_argument.iter();
        let arguments: Vec<_> =
            arguments.map(|it| json!({"operation": "append", "value": it})).collect();
        let proxy = self.proxy.as_ref().map(|url| {
            json!({"httpProxy": url, "noProxy": self.no_proxy.as_deref().unwrap_or_default()})
        });
        let fields = [
            ("installProfileRef", json!(self.profile.as_ref().map(|name| json!({"name": name})))),
            ("sshAuthorizedKey", json!(keys.join("\n"))),
            ("agentLabels", json!(BTreeMap::from_iter(self.label.clone()))),
            ("additionalNTPSources", json!(self.ntp)),
            ("proxy", json!(proxy)),
            ("additionalTrustBundle", json!(self.trust_bundle.as_deref().map(public).transpose()?)),
            ("cpuArchitecture", json!(self.architecture)),
            ("networkBoot", json!(self.network_boot)),
            ("imageSharing", json!(self.image_sharing)),
            ("kernelArguments", json!(arguments)),
        ];
        let nothing = [json!(null), json!(""), json!([]), json!({})];
        let spec: Value =
            fields.into_iter().filter(|(_, value)| !nothing.contains(value)).collect();
        muster_service::checked_ssh_keys(&serde_json::from_value(spec.clone())?)?;
        Ok(spec)
    }
}

/// What goes into an InfraEnv can be read by whoever has its ISO.
fn public(file: &Path) -> anyhow::Result<String> {
    let text = read_text(file)?;
    ensure!(
        !text.contains("PRIVATE KEY") && !text.contains("Private-Lines"),
        "{} holds a private key; give the public one, whose name ends in .pub or .crt",
        file.display()
    );
    ensure!(!text.trim().is_empty(), "{} is empty", file.display());
    Ok(text.trim().into())
}
