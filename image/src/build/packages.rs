//! Fetches and unpacks Debian's packages. A private apt checks the archive's signature and each package's digest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muster_assisted_api::Architecture;

use super::error::BuildError;
use super::host::{self, Tool};
use super::mirror::Mirror;
use super::recipe;

pub(super) const TOOLS: [Tool; 4] = [host::APT_GET, host::APT_CACHE, host::DPKG_DEB, host::KEYRING];

/// Unpacks the recipe's packages into `root`, running none of their scripts, and gives their versions by name.
pub(super) fn unpack(
    mirror: &Mirror,
    architecture: Architecture,
    work: &Path,
    root: &Path,
) -> Result<BTreeMap<String, String>, BuildError> {
    tracing::info!("fetching the live image's packages from Debian {}", recipe::SUITE);
    let apt = Apt::create(mirror, architecture, work.join("apt"))?;
    apt.run(host::APT_GET, &["update"])?;
    // It depends on the package with today's kernel.
    let latest = format!("linux-image-{}", architecture.debian());
    let dependencies = apt.run(host::APT_CACHE, &["depends", &latest])?;
    let kernel = dependencies.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
    let kernel = kernel.ok_or(BuildError::MissingFromDebian(latest))?;
    let mut download = vec!["download", kernel];
    recipe::packages(architecture).for_each(|name| download.push(name));
    apt.run(host::APT_GET, &download)?;

    tracing::info!("unpacking the live image's packages");
    let mut versions = BTreeMap::new();
    for file in host::files_under(&apt.downloads())? {
        let package = apt.downloads().join(file);
        host::run(host::DPKG_DEB.command().arg("--extract").arg(&package).arg(root))?;
        let identity = host::run(host::DPKG_DEB.command().arg("--show").arg(&package))?;
        versions.extend(
            identity.trim().split_once('\t').map(|(name, version)| (name.into(), version.into())),
        );
    }
    Ok(versions)
}

struct Apt<'a> {
    mirror: &'a Mirror,
    folder: PathBuf,
}

impl<'a> Apt<'a> {
    fn create(
        mirror: &'a Mirror,
        architecture: Architecture,
        folder: PathBuf,
    ) -> Result<Self, BuildError> {
        for name in ["lists/partial", "archives/partial", "downloads", "empty"] {
            host::create_folder(&folder.join(name))?;
        }
        host::write(&folder.join("status"), "")?;
        host::write(&folder.join("sources.list"), sources(mirror, architecture.debian()))?;
        host::write(&folder.join("apt.conf"), configuration(&folder, architecture.debian()))?;
        Ok(Self { mirror, folder })
    }

    fn downloads(&self) -> PathBuf {
        self.folder.join("downloads")
    }

    fn run(&self, tool: Tool, arguments: &[&str]) -> Result<String, BuildError> {
        let mut command = tool.command();
        command
            .current_dir(self.downloads())
            .arg("--config-file")
            .arg(self.folder.join("apt.conf"))
            .args(arguments);
        host::run(&mut command)
            .map_err(|error| BuildError::Download(self.mirror.redact(&error.to_string())))
    }
}

fn sources(mirror: &Mirror, architecture: &str) -> String {
    let line = |url: &str, suffix: &str| {
        let options =
            format!("arch={architecture} target=Packages signed-by={}", host::KEYRING.name);
        format!("deb [{options}] {url} {}{suffix} main non-free-firmware\n", recipe::SUITE)
    };
    line(&mirror.archive, "")
        + &mirror.security.as_deref().map(|url| line(url, "-security")).unwrap_or_default()
}

/// Read after the machine's own, whose proxies and logins so still apply, but not its sources, pins, hooks or leniency.
fn configuration(folder: &Path, architecture: &str) -> String {
    let folder = folder.display();
    format!(
        r#"
#clear APT::Update;
#clear APT::Default-Release;
#clear APT::Architectures;
APT::Architecture "{architecture}";
APT::Update::Error-Mode "any";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
Acquire::GzipIndexes "false";
Acquire::Retries "3";
Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "{folder}/empty";
Dir::Etc::Preferences "{folder}/empty/none";
Dir::Etc::PreferencesParts "{folder}/empty";
Dir::State "{folder}";
Dir::State::Lists "{folder}/lists";
Dir::State::Status "{folder}/status";
Dir::Cache "{folder}";
Dir::Cache::Archives "{folder}/archives";
Dir::Cache::PkgCache "{folder}/packages.bin";
Dir::Cache::SrcPkgCache "";
"#
    )
}
