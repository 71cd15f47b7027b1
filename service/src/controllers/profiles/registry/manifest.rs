//! Which manifest of an index, and which layers of a manifest, hold the disk.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use muster_assisted_api::Architecture;
use muster_writer::Checksum;
use serde::Deserialize;
use serde_json::Value;

pub(super) const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

const IMAGE_CONFIGS: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];

/// The values of the annotation `disktype` that mean raw or qcow2, best first. The last two are made for hypervisors.
const DISK_TYPES: [&str; 4] = ["raw", "qcow2", "qemu", "applehv"];

/// What tells the disk from the other files of an artifact, before any suffix of a compression.
const DISK_SUFFIXES: [&str; 6] = [".raw", ".img", ".qcow2", ".tar", ".tgz", ".zip"];

const MAX_LAYERS: usize = 128;

/// An index, which has `manifests`, or else an image's manifest.
#[derive(Deserialize)]
pub(super) struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub(super) digest: Checksum,
    #[serde(default)]
    media_type: String,
    annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

impl Descriptor {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The name of the file that was pushed.
    pub(super) fn title(&self) -> Option<&str> {
        self.annotation("org.opencontainers.image.title")
    }

    /// The lower the better, for an entry of an index that can be used.
    fn rank(&self, architecture: Architecture) -> Option<impl Ord> {
        let platform = self.platform.as_ref().filter(|it| !it.architecture.is_empty());
        let fits = |it: &Platform| {
            Architecture::parse(&it.architecture) == Some(architecture) && it.os != "windows"
        };
        let kind = match self.annotation("disktype") {
            Some(kind) => DISK_TYPES.iter().position(|known| *known == kind)?,
            None => DISK_TYPES.len(),
        };
        // A variant such as v3 needs a newer processor.
        let variant = platform.map(|it| &it.variant);
        platform.is_none_or(fits).then_some((platform.is_none(), kind, variant))
    }

    fn describe(&self) -> String {
        let platform = self.platform.as_ref().map(|it| format!("{}/{}", it.os, it.architecture));
        let platform = platform.unwrap_or("any platform".into());
        self.annotation("disktype").map_or(platform.clone(), |kind| format!("{platform} {kind}"))
    }
}

/// The blobs that hold the disk.
pub(super) struct Payload<'a> {
    /// An artifact's file, or a container image's top layer.
    pub(super) top: &'a Descriptor,
    /// Only a container image has them, if none.
    pub(super) lower: Option<&'a [Descriptor]>,
    /// What is left to choose inside.
    pub(super) member: Option<&'a str>,
}

impl Manifest {
    /// The entry to go on with, if this is an index. Among equals it is the first, as the OCI specification says.
    pub(super) fn entry(&self, architecture: Architecture) -> anyhow::Result<Option<&Checksum>> {
        let Some(entries) = &self.manifests else { return Ok(None) };
        let usable =
            entries.iter().filter_map(|entry| Some((entry.rank(architecture)?, &entry.digest)));
        let (_, digest) = usable.min_by(|one, other| one.0.cmp(&other.0)).with_context(|| {
            format!(
                "the image has no raw or qcow2 disk for {architecture} (found: {}); use another tag, or name one of its \
                 manifests with @sha256:HEX",
                list(entries.iter().map(Descriptor::describe))
            )
        })?;
        Ok(Some(digest))
    }

    /// The blob that says what the image runs on, if it has one.
    pub(super) fn image_config(&self) -> Option<&Checksum> {
        let config = self.config.as_ref().filter(|it| IMAGE_CONFIGS.contains(&&*it.media_type));
        config.map(|config| &config.digest)
    }

    /// `member` is what follows the `#` of the profile's URL.
    pub(super) fn payload<'a>(&'a self, member: Option<&'a str>) -> anyhow::Result<Payload<'a>> {
        let layers = self.layers.as_deref().unwrap_or_default();
        let (top, lower) = layers.split_last().context(
            "the image has no layers, or is in Docker's first format; push it again with a current tool",
        )?;
        ensure!(
            layers.len() <= MAX_LAYERS,
            "the image has more than {MAX_LAYERS} layers; use a containerDisk"
        );
        // ORAS calls any file a tar and may add an image's config, but it always gives a title.
        let is_tar =
            |layer: &Descriptor| layer.media_type.contains(".tar") && layer.title().is_none();
        if self.image_config().is_some() && layers.iter().all(is_tar) {
            return Ok(Payload { top, lower: Some(lower), member });
        }
        if let Some(top) = layers.iter().find(|it| member.is_some() && it.title() == member) {
            return Ok(Payload { top, lower: None, member: None });
        }
        let may_be_disk = |it: &&Descriptor| lower.is_empty() || it.title().is_none_or(names_disk);
        let [top] = Vec::from_iter(layers.iter().filter(may_be_disk))[..] else {
            bail!(
                "cannot tell which of the artifact's files is the disk (found: {}); choose one by ending the URL \
                 with #NAME",
                list(
                    layers.iter().map(|layer| layer.title().unwrap_or("one without a name").into())
                )
            );
        };
        Ok(Payload { top, lower: None, member })
    }
}

fn names_disk(title: &str) -> bool {
    let plain = [".gz", ".xz", ".bz2", ".zst"].iter().find_map(|suffix| title.strip_suffix(suffix));
    DISK_SUFFIXES.iter().any(|suffix| plain.unwrap_or(title).ends_with(suffix))
}

/// Refuses what an image's config shows to be of no use, before gigabytes of it are fetched.
pub(super) fn check_config(config: &Value, wanted: Architecture) -> anyhow::Result<()> {
    const OVERRIDE: &str = "If that is mistaken, name its manifest with @sha256:HEX";
    let architecture = config["architecture"].as_str().unwrap_or_default();
    ensure!(
        Architecture::parse(architecture) == Some(wanted) || matches!(architecture, "" | "unknown"),
        "the image is for {}, not {wanted}; use another tag. {OVERRIDE}",
        list([architecture.into()].into_iter())
    );
    let labels = &config["config"]["Labels"];
    ensure!(
        ["containers.bootc", "ostree.bootable"].iter().all(|label| labels.get(label).is_none()),
        "the image is a bootable container, which holds files and no disk; make a disk of it with \
         bootc-image-builder. {OVERRIDE}"
    );
    Ok(())
}

/// The first few of a registry's words, as plain text.
fn list(names: impl Iterator<Item = String>) -> String {
    let shown =
        |name: String| String::from_iter(name.chars().take(100).flat_map(char::escape_debug));
    let names = Vec::from_iter(names.take(12).map(shown));
    if names.is_empty() { "nothing".into() } else { names.join(", ") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each entry is `OS/ARCHITECTURE[/VARIANT]` or `-`, and then its `disktype` if it has one.
    fn choose(entries: &[&str]) -> Result<usize, String> {
        let manifests = entries.iter().enumerate().map(|(number, entry)| {
            let (platform, kind) =
                entry.split_once(' ').map_or((*entry, None), |(a, b)| (a, Some(b)));
            let keys = ["os", "architecture", "variant"].into_iter();
            let parts = BTreeMap::from_iter(keys.zip(platform.split('/')));
            json!({
                "digest": format!("sha256:{number:064}"),
                "platform": (platform != "-").then_some(parts),
                "annotations": kind.map(|kind| json!({"disktype": kind})),
            })
        });
        let index = Manifest::deserialize(json!({"manifests": Vec::from_iter(manifests)})).unwrap();
        Ok(index
            .entry(Architecture::X86_64)
            .map_err(|error| error.to_string())?
            .unwrap()
            .hex()
            .parse()
            .unwrap())
    }

    #[test]
    fn an_index_gives_its_best_disk_for_x86_64() {
        let podman_machine_os = [
            "linux/amd64",
            "linux/x86_64 applehv",
            "linux/x86_64 hyperv",
            "linux/aarch64 qemu",
            "linux/x86_64 qemu",
        ];
        assert_eq!(choose(&podman_machine_os), Ok(4));
        assert_eq!(
            choose(&["unknown/unknown", "linux/arm64", "linux/amd64", "linux/amd64"]),
            Ok(2)
        );
        assert_eq!(choose(&["windows/amd64", "linux/amd64/v3", "linux/amd64"]), Ok(2));
        assert_eq!(choose(&["- raw", "linux/amd64 qcow2"]), Ok(1));
        assert_eq!(choose(&["linux/arm64 raw", "- qcow2"]), Ok(1));
        let error = choose(&["linux/s390x", "linux/x86_64 hyperv"]).unwrap_err();
        assert!(error.contains("(found: linux/s390x, linux/x86_64 hyperv)"), "{error}");
        assert!(choose(&[]).unwrap_err().contains("found: nothing"));
    }

    #[test]
    fn a_bootable_container_is_refused_by_its_label() {
        let config =
            json!({"architecture": "amd64", "config": {"Labels": {"containers.bootc": "1"}}});
        assert!(
            check_config(&config, Architecture::X86_64)
                .unwrap_err()
                .to_string()
                .contains("bootc-image-builder")
        );
        check_config(
            &json!({"architecture": "amd64", "config": {"Labels": null}}),
            Architecture::X86_64,
        )
        .unwrap();
    }
}
