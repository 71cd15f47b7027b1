//! From a BareMetalHost and its Secrets to a client for its BMC.

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret as SecretObject;
use kube::{Client, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::{BareMetalHost, LocalReference};
use muster_lifecycle::bare_metal::upgrade;
use muster_redfish::{BootDevice, Credentials, MacAddress, Options, Trust};

use super::bmc::Bmc;
use super::ipmi::Ipmi;
use super::redfish::Redfish;

#[derive(Clone, PartialEq)]
enum Address {
    Redfish(muster_redfish::Address, BootDevice),
    Ipmi(muster_ipmi::Address),
}

impl Address {
    fn of(host: &BareMetalHost, text: &str, has_netboot: bool) -> anyhow::Result<Self> {
        if muster_ipmi::Address::is_meant_by(text) {
            return Ok(Self::Ipmi(text.parse()?));
        }
        let address: muster_redfish::Address = text.parse()?;
        // Where the service could not answer the machine, virtual media is the way that is left.
        let can_answer = has_netboot && host.boot_mac().is_some();
        let device = if can_answer { address.boot_device() } else { BootDevice::VirtualCd };
        Ok(Self::Redfish(address, device))
    }

    fn boots_by_network(&self) -> bool {
        !matches!(self, Self::Redfish(_, BootDevice::VirtualCd))
    }
}

/// Whether the BMC of `host` has its machine boot the discovery image by the network.
pub(super) fn boots_by_network(host: &BareMetalHost, has_netboot: bool) -> bool {
    let address = host.spec.bmc.as_ref().map(|bmc| Address::of(host, &bmc.address, has_netboot));
    address.is_some_and(|it| it.is_ok_and(|it| it.boots_by_network()))
}

/// All that a client is made from.
#[derive(PartialEq)]
pub(super) struct Settings {
    address: Address,
    /// The user name and the password.
    credentials: [Secret; 2],
    boot_mac: Option<MacAddress>,
    trust: Trust,
    /// A client remembers the mode that it was given.
    boot_mode: Option<String>,
    /// Names the BMC and the version of the credentials, and gives away neither.
    pub(super) version: String,
}

/// A client, which is kept with its session for as long as its settings hold.
pub(super) struct Login {
    pub(super) bmc: Box<dyn Bmc>,
    pub(super) settings: Settings,
    /// Whether the BMC has taken these credentials, so that one rejection is not final.
    pub(super) has_worked: bool,
}

impl Login {
    /// It logs in at its first request.
    pub(super) fn new(settings: Settings, has_worked: bool) -> anyhow::Result<Self> {
        let [username, password] = settings.credentials.each_ref().map(Secret::expose);
        let bmc: Box<dyn Bmc> = match settings.address.clone() {
            Address::Ipmi(address) => {
                Box::new(Ipmi::new(muster_ipmi::Bmc::new(address, username, password)?))
            }
            Address::Redfish(address, device) => {
                let mut options = Options::default();
                (options.boot_mac, options.trust) = (settings.boot_mac, settings.trust.clone());
                options.credentials_have_worked = has_worked;
                let client = muster_redfish::Bmc::new(
                    address,
                    Credentials::new(username, password),
                    options,
                )?;
                Box::new(Redfish(client, device))
            }
        };
        Ok(Self { bmc, settings, has_worked })
    }

    /// Whether this login shows that the BMC of `settings` takes their credentials.
    pub(super) fn vouches_for(&self, settings: &Settings) -> bool {
        self.has_worked
            && self.settings.address == settings.address
            && self.settings.credentials == settings.credentials
    }
}

pub(super) async fn settings(
    client: &Client,
    host: &BareMetalHost,
    has_netboot: bool,
) -> anyhow::Result<Settings> {
    let access = host.spec.bmc.as_ref().context("it has no spec.bmc")?;
    let address = Address::of(host, &access.address, has_netboot).context("spec.bmc.address")?;
    // Before anything else can fail, as another error would take the place of the release's.
    anyhow::ensure!(
        matches!(&address, Address::Redfish(it, _) if it.names_virtual_media())
            || !upgrade::was_left_for_its_scheme(host),
        upgrade::SCHEME_HELD
    );
    anyhow::ensure!(
        !address.boots_by_network() || host.boot_mac().is_some() || host.infra_env().is_none(),
        "a machine with IPMI boots by the network, where it is known by its MAC address; set spec.bootMACAddress"
    );
    let secrets = crate::platform::k8s::namespaced_api::<SecretObject>(client, host);
    let load = async |name: &str| {
        let missing = || format!("the Secret {name:?} does not exist in this namespace; create it");
        anyhow::ensure!(!name.is_empty(), missing());
        secrets.get_opt(name).await?.with_context(missing)
    };
    let entry = |secret: &SecretObject, key: &str| {
        let bytes =
            secret.data.as_ref().and_then(|data| data.get(key)).filter(|bytes| !bytes.0.is_empty());
        let text = bytes.and_then(|bytes| str::from_utf8(&bytes.0).ok());
        // `echo` without -n is the usual cause of a refused password.
        let text = text.map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
        text.with_context(|| format!("the Secret {} has no text under {key:?}", secret.name_any()))
    };
    let secret = load(&access.credentials_name).await?;
    let credentials = [entry(&secret, "username")?, entry(&secret, "password")?].map(Secret::new);

    let boot_mac =
        host.boot_mac().map(|mac| mac.parse()).transpose().context("spec.bootMACAddress")?;
    let trust = match (&access.certificate_fingerprint, LocalReference::name_in(&access.ca_ref)) {
        (Some(fingerprint), _) => {
            Trust::Pinned(fingerprint.parse().context("spec.bmc.certificateFingerprint")?)
        }
        (None, Some(name)) => Trust::Ca(entry(&load(name).await?, "ca.crt")?.into()),
        (None, None) if access.disable_certificate_verification == Some(true) => Trust::Unverified,
        (None, None) => Trust::System,
    };
    let mut version = Secret::new(format!(
        "{} {:?} {:?}",
        access.address,
        secret.uid(),
        secret.resource_version()
    ))
    .hash();
    version.truncate(16);
    Ok(Settings {
        address,
        credentials,
        boot_mac,
        trust,
        boot_mode: host.spec.boot_mode.clone(),
        version,
    })
}
