use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use muster_assisted_api::config::{AgentConfig, Secret};
use muster_image::{BaseImage, BuildOptions, Medium, build};
use tempfile::TempDir;

/// Any small program will do for an agent.
pub const AGENT: &str = "/usr/bin/true";

pub static BASE: LazyLock<BaseImage> =
    LazyLock::new(|| build(&options(AGENT, &kept_folder().join("base"))).unwrap());

fn kept_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("muster-image")
}

pub fn options(agent: impl AsRef<Path>, output: &Path) -> BuildOptions {
    let mut options = BuildOptions::new(agent.as_ref(), output, kept_folder());
    options.mirror = std::env::var("MUSTER_MIRROR").ok().filter(|mirror| !mirror.is_empty());
    options
}

pub fn config() -> AgentConfig {
    AgentConfig {
        url: "https://192.0.2.10:8443".into(),
        token: Secret::new("enrolment-token"),
        ssh_authorized_keys: vec![
            "ssh-ed25519 AAAA first\n".into(),
            "ssh-ed25519 BBBB second".into(),
        ],
        ..AgentConfig::default()
    }
}

pub fn bytes(medium: &Medium) -> Vec<u8> {
    let mut bytes = vec![0; medium.size() as usize];
    medium.read_at(&mut bytes, 0).unwrap();
    bytes
}

/// Runs a shell script in `folder`, and gives what it printed.
pub fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("bash").args(["-euc", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A folder with the medium as `live.iso`, and its files as xorriso reads them under `iso`.
pub fn extract_iso(medium: &Medium) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("live.iso"), bytes(medium)).unwrap();
    shell(folder.path(), "xorriso -osirrox on -indev live.iso -extract / iso && chmod -R u+w iso");
    folder
}

/// Has cpio unpack each segment in turn, by the kernel's rules: zeros are skipped, and plain archives are aligned.
pub fn extract_initrd(initrd: &[u8]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut rest = initrd;
    while let Some(start) = rest.iter().position(|byte| *byte != 0) {
        rest = &rest[start..];
        let (archive, length) = if rest.starts_with(b"070701") {
            assert_eq!((initrd.len() - rest.len()) % 4, 0);
            let length = plain_length(rest);
            (rest[..length].to_vec(), length)
        } else {
            let length = zstd::zstd_safe::find_frame_compressed_size(rest).unwrap();
            (zstd::decode_all(&rest[..length]).unwrap(), length)
        };
        fs::write(folder.path().join("segment"), archive).unwrap();
        shell(folder.path(), "cpio --extract --unconditional --quiet <segment && rm segment");
        rest = &rest[length..];
    }
    folder
}

fn plain_length(archive: &[u8]) -> usize {
    let mut rest = archive;
    loop {
        let entry = cpio::NewcReader::new(rest).unwrap();
        let is_last = entry.entry().is_trailer();
        rest = entry.finish().unwrap();
        if is_last {
            return archive.len() - rest.len();
        }
    }
}

/// The files that a machine booted from `base` would have.
pub fn live_root(base: &BaseImage) -> TempDir {
    extract_initrd(&bytes(&base.personalise(&config(), &[]).unwrap().initrd()))
}
