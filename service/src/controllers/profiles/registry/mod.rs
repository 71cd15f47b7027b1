//! Images in an OCI registry: artifacts as ORAS and podman push them, and KubeVirt's containerDisks.
//!
//! An image is known by the digest of its manifest for one architecture, which vouches for every layer.

mod login;
mod manifest;
mod reference;
mod session;

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use muster_assisted_api::Architecture;
use muster_writer::{Checksum, Fetcher, ImageRequest, Job, Location, Packaging};
use sha2::{Digest, Sha256, Sha512};

pub(super) use self::login::Login;
use self::manifest::{Descriptor, Manifest};
pub(super) use self::reference::Reference;
use self::session::Session;

/// What the distribution specification asks registries and clients to take.
const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// An index may list further indexes.
const MAX_INDEXES: usize = 3;

/// One image's repository. Its calls block.
pub(super) struct Repository {
    reference: Reference,
    /// It logs in, so it is for this repository alone.
    pub(super) fetcher: Fetcher,
}

impl Repository {
    /// `client` must follow no redirect.
    pub(super) fn new(
        reference: Reference,
        login: Login,
        client: &reqwest::Client,
        fetcher: &Fetcher,
    ) -> Self {
        let session = Session::new(client.clone(), reference.repository.clone(), login);
        Self { reference, fetcher: fetcher.clone().with_transport(Arc::new(session)) }
    }

    /// The digest of the manifest that the reference leads to now.
    ///
    /// `given` yields the checksum that the profile asks for, if any, from the name of the file that was pushed.
    pub(super) fn resolve(
        &self,
        architecture: Architecture,
        member: Option<&str>,
        given: impl FnOnce(&str) -> anyhow::Result<Option<Checksum>>,
        job: &Job,
    ) -> anyhow::Result<Checksum> {
        let (mut manifest, mut digest) = self.manifest(self.reference.digest.as_ref(), job)?;
        let mut vouchers = vec![digest.clone()];
        while let Some(entry) = manifest.entry(architecture)?.cloned() {
            ensure!(
                vouchers.len() <= MAX_INDEXES,
                "the image has more than {MAX_INDEXES} indexes within each other; name its manifest with @sha256:HEX"
            );
            (manifest, digest) = self.manifest(Some(&entry), job)?;
            vouchers.push(entry);
        }
        let payload = manifest.payload(member)?;
        let is_named_itself = self.reference.digest.as_ref() == Some(&digest);
        if let Some(config) = manifest.image_config().filter(|_| !is_named_itself) {
            let (config, _) = self.read("blobs", Some(config), job)?;
            manifest::check_config(
                &serde_json::from_slice(&config).unwrap_or_default(),
                architecture,
            )?;
        }
        // One layer of several says nothing of a disk in another.
        if payload.lower.is_none_or(<[_]>::is_empty) {
            vouchers.push(payload.top.digest.clone());
        }
        if let Some(given) = given(payload.top.title().unwrap_or_default())?
            && !vouchers.contains(&given)
        {
            bail!(
                "spec.image.checksum is {given}, but the image's digests are {}; give one of those, or leave the \
                 checksum out",
                Vec::from_iter(vouchers.iter().map(ToString::to_string)).join(", ")
            );
        }
        Ok(digest)
    }

    /// What to fetch for the manifest `digest`, wherever the tag has gone since.
    pub(super) fn layers(
        &self,
        digest: &Checksum,
        member: Option<&str>,
        job: &Job,
    ) -> anyhow::Result<(ImageRequest, Packaging)> {
        let (manifest, _) = self.manifest(Some(digest), job)?;
        let payload = manifest.payload(member)?;
        let request = |layer: &Descriptor| {
            let url = self.reference.url("blobs", &layer.digest.to_string());
            anyhow::Ok(ImageRequest::new(Location::remote(&url)?, layer.digest.clone()))
        };
        let mut packaging = Packaging::default();
        packaging.manifest = Some(digest.clone());
        packaging.member = payload.member.map(Into::into);
        packaging.lower_layers =
            payload.lower.map(|lower| lower.iter().map(request).collect()).transpose()?;
        Ok((request(payload.top)?, packaging))
    }

    fn manifest(
        &self,
        digest: Option<&Checksum>,
        job: &Job,
    ) -> anyhow::Result<(Manifest, Checksum)> {
        let (bytes, digest) = self.read("manifests", digest, job)?;
        let manifest = serde_json::from_slice(&bytes).ok().with_context(|| {
            format!(
                "{} sent no OCI or Docker manifest; check that it is a registry",
                self.reference.registry
            )
        })?;
        Ok((manifest, digest))
    }

    /// A small document and its digest. It is asked for by `digest`, or else by the tag.
    fn read(
        &self,
        kind: &str,
        digest: Option<&Checksum>,
        job: &Job,
    ) -> anyhow::Result<(Vec<u8>, Checksum)> {
        let name = digest.map_or_else(|| self.reference.tag.clone(), ToString::to_string);
        let location = Location::remote(&self.reference.url(kind, &name))?;
        let bytes = self.fetcher.read(&location, MAX_MANIFEST_BYTES + 1, job)?;
        ensure!(
            bytes.len() as u64 <= MAX_MANIFEST_BYTES,
            "{location} is over {} MiB, so it describes no image",
            MAX_MANIFEST_BYTES >> 20
        );
        let actual: Checksum = match digest.map(Checksum::algorithm) {
            Some("sha512") => hex::encode(Sha512::digest(&bytes)).parse()?,
            _ => hex::encode(Sha256::digest(&bytes)).parse()?,
        };
        ensure!(
            digest.is_none_or(|digest| *digest == actual),
            "{location} does not match its digest; push the image again"
        );
        Ok((bytes, actual))
    }
}
