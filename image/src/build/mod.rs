//! Builds the base image, in two stages: the parts that come from Debian, which are cached, and then the agent and ISO.

mod agent;
mod debian;
mod drivers;
mod error;
mod host;
mod iso;
mod loader;
mod mirror;
mod packages;
mod publish;
mod recipe;
mod scripts;
mod system;

use std::fs::File;
use std::path::{self, PathBuf};

use sha2::{Digest, Sha256};

use self::debian::DebianParts;
pub use self::error::BuildError;
use self::error::OnPath;
use crate::BaseImage;
use crate::manifest::{MANIFEST_VERSION, Manifest};

/// What [`build`] reads and where it writes.
#[derive(Clone)]
pub struct BuildOptions {
    /// The `muster-agent` program. Its architecture is the image's.
    pub agent: PathBuf,
    /// The folder for the image; an arm64 one goes in its subfolder `arm64`. Other files in it are left alone.
    pub output: PathBuf,
    /// Muster's cache. The builder keeps to its `live-image` folder, which builders may share.
    pub cache: PathBuf,
    /// The Debian mirror. By default it is the one in this machine's apt configuration.
    pub mirror: Option<String>,
}

impl BuildOptions {
    /// Options with the default mirror.
    pub fn new(
        agent: impl Into<PathBuf>,
        output: impl Into<PathBuf>,
        cache: impl Into<PathBuf>,
    ) -> Self {
        Self { agent: agent.into(), output: output.into(), cache: cache.into(), mirror: None }
    }
}

/// Builds the base image, unless the output is up to date, and opens it. It blocks, and needs no privileges.
pub fn build(options: &BuildOptions) -> Result<BaseImage, BuildError> {
    let (agent, architecture) = agent::read(&options.agent)?;
    let output = BaseImage::folder_for(&options.output, architecture);
    let scripts = scripts::archive().plain().on("pack", "the start-up scripts")?;

    let cache = path::absolute(options.cache.join("live-image")).on("find", &options.cache)?;
    host::create_folder(&cache)?;
    let lock = File::open(&cache).on("open", &cache)?;
    if lock.try_lock().is_err() {
        tracing::info!("waiting for another build of the live image");
        lock.lock().on("lock", &cache)?;
    }

    let debian = DebianParts::obtain(&cache, architecture, options.mirror.as_deref())?;
    let inputs =
        digest(&[debian.digest.as_bytes(), &agent, &scripts, iso::recipe(architecture).as_bytes()]);
    if let Some(image) = publish::current(&output, &inputs) {
        tracing::debug!("the live image is up to date");
        return Ok(image);
    }

    tracing::info!("putting the agent into the live image");
    host::require(&[&iso::TOOLS, host::emulator(architecture).as_slice()].concat())?;
    let work = host::WorkFolder::create(&cache)?;
    let agent = agent::segment(agent, &options.agent, &debian.loader(), work.path())?;
    let (iso, layout) = iso::make(&debian, &[&scripts, &agent], work.path())?;
    let manifest = Manifest {
        version: MANIFEST_VERSION,
        architecture,
        inputs,
        iso_sha256: hex::encode(Sha256::digest(&iso)),
        iso_size: iso.len() as u64,
        kernel_arguments: iso::default_arguments(architecture),
        layout,
        packages: debian.packages.clone(),
    };
    let beside = publish::other_files(architecture).map(|name| Ok((name, debian.read(name)?)));
    let image = publish::replace(
        &output,
        &manifest,
        &iso,
        &beside.collect::<Result<Vec<_>, BuildError>>()?,
    )?;
    tracing::info!(
        "built the live image in {} ({} MiB)",
        output.display(),
        iso.len().div_ceil(1 << 20)
    );
    Ok(image)
}

fn digest(parts: &[&[u8]]) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex::encode(digest.finalize())
}
