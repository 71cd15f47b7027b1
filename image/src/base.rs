//! A base image on disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_assisted_api::Architecture;
use serde::Deserialize;

use crate::manifest::{MANIFEST_FILE, MANIFEST_VERSION, Manifest};
use crate::{Medium, NetworkLoader};

/// The live image with no configuration in it. It keeps its ISO open, so a rebuild in its folder does not disturb it.
#[derive(Clone, Debug)]
pub struct BaseImage {
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) iso: Arc<File>,
    /// An image of the first release has none.
    pub(crate) network_loaders: Arc<[(NetworkLoader, Medium)]>,
}

/// Why a folder gave no base image.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The folder does not exist, or has no manifest.
    #[error("there is no base image in {0}; make one with `muster image build`")]
    Missing(PathBuf),
    /// A file could not be read.
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    /// The image has a format that this release does not know.
    #[error(
        "the base image in {0} has format {1}; use a newer Muster, or make it again with `muster image build`"
    )]
    UnknownVersion(PathBuf, u32),
    /// The manifest is not valid, or does not describe the ISO.
    #[error("the base image in {0} is damaged ({1}); make it again with `muster image build`")]
    Damaged(PathBuf, String),
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl BaseImage {
    /// Where the image for `architecture` is, within the folder of base images.
    pub fn folder_for(folder: &Path, architecture: Architecture) -> PathBuf {
        match architecture {
            Architecture::X86_64 => folder.into(),
            other => folder.join(other.debian()),
        }
    }

    /// Whether `folder` has one. While the first is being written, it has not.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(MANIFEST_FILE).exists()
    }

    /// Opens what [`build`](crate::build) left in `folder`.
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        // Keeps a builder from removing the ISO once its manifest is read. Where locks do not work, nor does a builder.
        let _lock = File::open(folder).and_then(|lock| lock.lock_shared().map(|()| lock));
        Self::open_locked(folder)
    }

    pub(crate) fn open_locked(folder: &Path) -> Result<Self, OpenError> {
        let manifest = read_manifest(folder)?;
        let path = folder.join(manifest.iso_file());
        let unreadable = |cause| OpenError::Unreadable(path.clone(), cause);
        let iso = File::open(&path).map_err(unreadable)?;
        let size = iso.metadata().map_err(unreadable)?.len();
        if size != manifest.iso_size {
            let reason = format!("its ISO has {size} bytes, not {}", manifest.iso_size);
            return Err(OpenError::Damaged(folder.into(), reason));
        }
        let network_loaders =
            NetworkLoader::of(manifest.architecture).iter().filter_map(|loader| {
                Some((
                    *loader,
                    Medium::of_file(&folder.join(loader.file()), &manifest.iso_sha256).ok()?,
                ))
            });
        let network_loaders = network_loaders.collect();
        Ok(Self { manifest: Arc::new(manifest), iso: Arc::new(iso), network_loaders })
    }
}

pub(crate) fn read_manifest(folder: &Path) -> Result<Manifest, OpenError> {
    let path = folder.join(MANIFEST_FILE);
    let json = fs::read(&path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => OpenError::Missing(folder.into()),
        _ => OpenError::Unreadable(path, cause),
    })?;
    let damaged = |cause: serde_json::Error| {
        OpenError::Damaged(folder.into(), format!("{MANIFEST_FILE}: {cause}"))
    };
    let Versioned { version } = serde_json::from_slice(&json).map_err(damaged)?;
    if version != MANIFEST_VERSION {
        return Err(OpenError::UnknownVersion(folder.into(), version));
    }
    let manifest: Manifest = serde_json::from_slice(&json).map_err(damaged)?;
    if !manifest.is_consistent() {
        return Err(OpenError::Damaged(
            folder.into(),
            format!("{MANIFEST_FILE} describes an impossible layout"),
        ));
    }
    Ok(manifest)
}
