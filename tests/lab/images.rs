//! Disk images to install, on the lab's web server.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use super::{HOST, Run, Site, workspace};

pub struct Image {
    pub url: String,
    pub checksum: String,
}

impl Site {
    /// A real Debian with cloud-init, checked by the URL of its sums file.
    pub fn debian(&self) -> Image {
        self.publish_debian(&Self::debian_folder())
    }

    pub fn debian_folder() -> String {
        std::env::var("MUSTER_OS_IMAGE")
            .unwrap_or_else(|_| Command::new(workspace().join("scripts/os-image")).succeed())
    }

    /// The folder of that Debian as `scripts/os-image` makes it with `flag`. Building it needs the real network.
    pub fn debian_folder_with(flag: &str) -> String {
        Command::new(workspace().join("scripts/os-image")).arg(flag).succeed()
    }

    /// The folder of an image that another project's builder made. Building it needs the real network.
    pub fn foreign_image_folder(name: &str) -> String {
        Command::new(workspace().join("scripts/foreign-image")).arg(name).succeed()
    }

    pub fn publish_debian(&self, folder: &str) -> Image {
        std::os::unix::fs::symlink(folder, self.path("www/debian")).unwrap();
        Image {
            url: self.url_of("debian/debian.raw.zst"),
            checksum: self.url_of("debian/SHA256SUMS"),
        }
    }

    /// A partition table and little else.
    pub fn tiny_image(&self, name: &str) -> Image {
        let path = self.path(&format!("www/{name}"));
        File::create(&path).unwrap().set_len(8 << 20).unwrap();
        Command::new("sgdisk").args(["--new=1:0:0", "--typecode=1:ef00"]).arg(&path).succeed();
        std::os::unix::fs::FileExt::write_all_at(
            &File::options().write(true).open(&path).unwrap(),
            b"\xeb\xfe",
            0,
        )
        .unwrap();
        self.published(name)
    }

    /// An image whose partition holds about that much noise, which cannot be compressed.
    pub fn noisy_image(&self, name: &str, mebibytes: u64) -> Image {
        let path = self.path(&format!("www/{name}"));
        let mut noise =
            std::io::Read::take(File::open("/dev/urandom").unwrap(), (mebibytes + 1) << 20);
        std::io::copy(&mut noise, &mut File::create(&path).unwrap()).unwrap();
        let file = File::options().write(true).open(&path).unwrap();
        for (bytes, offset) in [
            (&[0; 1 << 20][..], 0),
            (&[0; 1 << 16], ((mebibytes + 1) << 20) - (1 << 16)),
            (b"\xeb\xfe", 0),
        ] {
            std::os::unix::fs::FileExt::write_all_at(&file, bytes, offset).unwrap();
        }
        Command::new("sgdisk").args(["--new=1:0:0", "--typecode=1:ef00"]).arg(&path).succeed();
        self.published(name)
    }

    pub fn image_bytes_sent(&self) -> u64 {
        let metrics = self.api("/metrics").succeed();
        metrics
            .lines()
            .find_map(|it| it.strip_prefix("muster_image_sent_bytes_total "))
            .unwrap()
            .parse()
            .unwrap()
    }

    /// The file `name` in the web server's folder.
    pub fn published(&self, name: &str) -> Image {
        Image {
            url: self.url_of(name),
            checksum: format!("sha256:{}", sha256(&self.path(&format!("www/{name}")))),
        }
    }

    pub fn url_of(&self, name: &str) -> String {
        format!("http://{HOST}:8000/{name}")
    }
}

pub(super) fn sha256(path: &Path) -> String {
    Command::new("sha256sum").arg(path).succeed()[..64].into()
}
