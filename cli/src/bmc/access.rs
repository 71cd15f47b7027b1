//! The flags that say which BMC to talk to, and how.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_redfish::{Bmc, Credentials, Login, Options, Recorder, Trust};

const MAX_FILE_BYTES: u64 = 1 << 20;

// URLs are parsed here and not by clap, whose errors would repeat a password or token in them.
#[derive(clap::Args)]
pub(super) struct Access {
    /// The BMC, as in redfish-virtualmedia://HOST/redfish/v1/Systems/1, where the path may be left out, or ipmi://HOST.
    #[arg(long)]
    address: String,
    /// The BMC's account.
    #[arg(long)]
    username: String,
    /// A file that holds its password; - for standard input.
    #[arg(long, value_name = "FILE")]
    password_file: PathBuf,
    /// Change nothing if the BMC lists network ports and this is not among them.
    #[arg(long)]
    mac: Option<String>,
    /// Trust the CAs in this PEM file, in place of the system's.
    #[arg(long, value_name = "FILE", group = "trust")]
    ca_file: Option<PathBuf>,
    /// Trust exactly the certificate with this SHA-256 fingerprint.
    #[arg(long, value_name = "SHA256", group = "trust")]
    fingerprint: Option<String>,
    /// Trust any certificate. Whoever is on the path can read the password.
    #[arg(long, alias = "disable-certificate-verification", group = "trust")]
    insecure: bool,
    /// Send the password with each request, in place of opening a session.
    #[arg(long)]
    basic_auth: bool,
    /// How long to wait for the answer to one read. All other deadlines scale with it.
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=3600))]
    timeout: u32,
    /// Save the exchange, without secrets, in this new file.
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

impl Access {
    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }

    /// The client, if the address is one for IPMI.
    pub(super) fn ipmi(&self) -> Result<Option<muster_ipmi::Bmc>> {
        if !muster_ipmi::Address::is_meant_by(&self.address) {
            return Ok(None);
        }
        ensure!(
            self.mac.is_none()
                && self.record.is_none()
                && self.ca_file.is_none()
                && self.fingerprint.is_none(),
            "--mac, --record, --ca-file and --fingerprint are for Redfish, and this address means IPMI; for Redfish, begin it with redfish-virtualmedia://"
        );
        let address = self.address.parse()?;
        Ok(Some(muster_ipmi::Bmc::new(
            address,
            &self.username,
            &read_password(&self.password_file, "--password-file")?,
        )?))
    }

    pub(super) fn open(&self) -> Result<(Bmc, Option<Recording>)> {
        let address = self.address.parse()?;
        let credentials = Credentials::new(
            &self.username,
            read_password(&self.password_file, "--password-file")?,
        );
        let mut options = Options::default();
        options.trust = self.trust()?;
        options.login = if self.basic_auth { Login::Basic } else { Login::Session };
        options.boot_mac = self.mac.as_deref().map(str::parse).transpose()?;
        let timing = &mut options.timing;
        let scale = self.timeout().div_duration_f64(timing.read);
        for limit in [
            &mut timing.read,
            &mut timing.write,
            &mut timing.busy,
            &mut timing.settle,
            &mut timing.power,
            &mut timing.task,
        ] {
            *limit = limit.mul_f64(scale);
        }
        let recorder = Recorder::default();
        options.recorder = self.record.is_some().then(|| recorder.clone());
        let bmc = Bmc::new(address, credentials, options)?;
        Ok((bmc, self.record.as_deref().map(|path| Recording::create(path, recorder)).transpose()?))
    }

    fn trust(&self) -> Result<Trust> {
        Ok(match (&self.ca_file, &self.fingerprint) {
            (Some(path), _) => Trust::Ca(
                read_text(path).with_context(|| format!("cannot read {}", path.display()))?.into(),
            ),
            (_, Some(fingerprint)) => Trust::Pinned(fingerprint.parse()?),
            _ if self.insecure => Trust::Unverified,
            _ => Trust::System,
        })
    }
}

/// The password in the file that `flag` names.
pub(crate) fn read_password(path: &Path, flag: &str) -> Result<String> {
    // The name is left out of errors, in case it is the password itself.
    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let text = read_text(path).with_context(|| format!("cannot read the {flag}"))?;
    let (password, rest) = text.split_once(['\r', '\n']).unwrap_or((&text, ""));
    ensure!(
        !password.is_empty() && rest.trim().is_empty(),
        "the {flag} must hold the password alone, on one line"
    );
    // It may be meant, so it is not trimmed.
    if password.trim() != password {
        tracing::warn!("the {flag}'s line starts or ends with a space, which is sent too");
    }
    Ok(password.to_owned())
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let length = File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= MAX_FILE_BYTES, "it is larger than 1 MiB");
    muster_assisted_api::text::decode(&bytes).context("it is not UTF-8 text; save it as that")
}

/// A file that is made before the first request, so that a bad path is found while nothing has changed.
pub(super) struct Recording {
    file: File,
    path: PathBuf,
    recorder: Recorder,
}

impl Recording {
    fn create(path: &Path, recorder: Recorder) -> Result<Self> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path);
        let file = file.with_context(|| {
            format!("cannot create {}; --record needs a new file", path.display())
        })?;
        Ok(Self { file, path: path.to_owned(), recorder })
    }

    pub(super) fn save(mut self) -> Result<()> {
        let text = format!("{:#}\n", self.recorder.to_json());
        self.file
            .write_all(text.as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
