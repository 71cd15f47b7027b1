//! Puts a finished image in the output folder, so that a reader finds either the old one or the new one.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use muster_assisted_api::Architecture;
use sha2::{Digest, Sha256};

use super::error::{BuildError, OnPath};
use super::{debian, host};
use crate::base::read_manifest;
use crate::manifest::{MANIFEST_FILE, Manifest};
use crate::{BaseImage, NetworkLoader};

/// What lies beside the ISO and its manifest.
pub(super) fn other_files(architecture: Architecture) -> impl Iterator<Item = &'static str> {
    NetworkLoader::of(architecture).iter().map(|loader| loader.file()).chain([debian::NOTICES])
}

/// The image in `folder`, if it was made from these inputs and is whole.
pub(super) fn current(folder: &Path, inputs: &str) -> Option<BaseImage> {
    let image = BaseImage::open(folder).ok().filter(|image| image.manifest.inputs == inputs)?;
    let iso = fs::read(folder.join(image.manifest.iso_file())).ok()?;
    let is_whole = hex::encode(Sha256::digest(iso)) == image.manifest.iso_sha256
        && other_files(image.manifest.architecture).all(|name| folder.join(name).exists());
    is_whole.then_some(image)
}

pub(super) fn replace(
    folder: &Path,
    manifest: &Manifest,
    iso: &[u8],
    others: &[(&str, Vec<u8>)],
) -> Result<BaseImage, BuildError> {
    host::create_folder(folder)?;
    let lock = File::open(folder).on("open", folder)?;
    lock.lock().on("lock", folder)?;

    let old_iso = read_manifest(folder)
        .ok()
        .map(|old| old.iso_file())
        .filter(|old| *old != manifest.iso_file());
    let json =
        serde_json::to_vec_pretty(manifest).map_err(Into::into).on("encode", MANIFEST_FILE)?;
    let others = others.iter().map(|(name, content)| (*name, content.as_slice()));
    for (name, content) in
        others.chain([(manifest.iso_file().as_str(), iso), (MANIFEST_FILE, &json)])
    {
        let partial = folder.join(".muster-partial");
        let written = File::create(&partial)
            .and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()));
        written
            .and_then(|()| fs::rename(&partial, folder.join(name)))
            .on("write", folder.join(name))?;
        lock.sync_all().on("flush", folder)?;
    }
    if let Some(old) = old_iso.map(|name| folder.join(name)).filter(|path| path.exists()) {
        fs::remove_file(&old).on("remove", &old)?;
    }
    Ok(BaseImage::open_locked(folder)?)
}
