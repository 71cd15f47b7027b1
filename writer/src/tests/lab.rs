//! Images made by the real tools, and disks full of old data.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::{
    Checksum, ConfirmedDisk, DiskState, Error, Fetcher, Image, ImageRequest, Job, Location,
    ReadBack, Repacked, repack,
};

pub(super) const MIB: usize = 1 << 20;
pub(super) const OLD: u8 = 0xa7;

/// Not a whole number of clusters, pieces or pages.
pub(super) const IMAGE_SIZE: usize = 7 * MIB + 70 * 512;

/// A GPT disk with data in its first MiB and at its end, and zeros that begin and end in odd places.
pub(super) static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut image = vec![0; IMAGE_SIZE];
    let mut noise = blake3::Hasher::new().finalize_xof();
    let text = [(100_000, 30_000), (MIB - 9000, MIB + 200_000), (IMAGE_SIZE - 90_000, 70_000)];
    for (start, length) in text {
        let mut line = [0; 4];
        for part in image[start..start + length].chunks_mut(64) {
            noise.fill(&mut line);
            part.iter_mut().zip(line.iter().cycle()).for_each(|(byte, value)| *byte = *value);
        }
    }
    noise.fill(&mut image[5 * MIB + 777..][..600_000]);
    let lab = Lab::empty();
    lab.put("image", &image);
    lab.shell("sgdisk -U 11111111-2222-4333-8444-555555555555 -n 1:2048:0 -u 1:11111111-2222-4333-8444-666666666666 image");
    lab.get("image")
});

/// A temporary folder.
pub(super) struct Lab(TempDir);

impl Lab {
    pub(super) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Holds [`IMAGE`] as `raw`, and a `disk` of that size.
    pub(super) fn new() -> Self {
        let lab = Self::empty();
        lab.put("raw", &IMAGE);
        lab.reset_disk(IMAGE_SIZE);
        lab
    }

    pub(super) fn reset_disk(&self, size: usize) {
        self.put("disk", &vec![OLD; size]);
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn put(&self, name: &str, content: &[u8]) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(super) fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a script in the folder and returns what it printed.
    pub(super) fn shell(&self, script: &str) -> String {
        let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
        let output = Command::new("bash")
            .args(["-eo", "pipefail", "-c", &script])
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// For a file in the folder, with the folder as scratch.
    pub(super) fn request(&self, name: &str) -> ImageRequest {
        let mut request = ImageRequest::new(
            Location::local(self.path(name)),
            Checksum::sha256_of(&self.get(name)),
        );
        request.scratch = Some(self.path(""));
        request
    }

    /// Repacks into `repacked`.
    pub(super) fn repack(&self, request: &ImageRequest) -> Result<Repacked, Error> {
        repack(request, &self.path("repacked"), &fetcher(), &Job::new())
    }

    pub(super) fn install(&self, request: &ImageRequest) -> Result<(), Error> {
        install(request, open_disk(&self.path("disk"))?)
    }

    #[track_caller]
    pub(super) fn assert_installs(&self, request: &ImageRequest) {
        self.reset_disk(IMAGE_SIZE);
        self.install(request).unwrap();
        assert!(self.get("disk") == *IMAGE, "the disk differs from the image");
    }

    /// Returns the refusal, having checked that it came before any write.
    #[track_caller]
    pub(super) fn assert_refuses(&self, request: &ImageRequest, words: &str) -> Error {
        let before = self.get("disk");
        let error = self.install(request).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(error.disk_state(), DiskState::Untouched, "{error}");
        assert!(self.get("disk") == before, "the disk was written to");
        error
    }

    #[track_caller]
    pub(super) fn assert_fails_unbootable(&self, request: &ImageRequest, words: &str) -> Error {
        let error = self.install(request).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(error.disk_state(), DiskState::Unbootable);
        assert!(has_no_table(&self.get("disk")));
        error
    }
}

/// Goes past any proxy, and keeps no connections, which could outlive a test's server.
pub(super) fn fetcher() -> Fetcher {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .build()
        .unwrap();
    Fetcher::new(client, RUNTIME.handle().clone()).with_patience(Duration::from_secs(120))
}

pub(super) fn open_disk(path: &Path) -> Result<ConfirmedDisk, Error> {
    ConfirmedDisk::open(path, |_, _| Ok(()))
}

pub(super) fn open_image(request: &ImageRequest) -> Result<Image, Error> {
    Image::open(request, &fetcher(), &Job::new())
}

pub(super) fn install(request: &ImageRequest, disk: ConfirmedDisk) -> Result<(), Error> {
    open_image(request)?.write(disk, ReadBack::Everything)?.seal()
}

/// Whether the first MiB and the last sector are blank.
pub(super) fn has_no_table(disk: &[u8]) -> bool {
    disk[..MIB] == *vec![0; MIB] && disk[disk.len() - 512..] == [0; 512]
}
