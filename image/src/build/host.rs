//! The building machine's programs and files.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use muster_assisted_api::Architecture;

use super::error::{BuildError, OnPath};

/// A program on the PATH, or a file by its absolute path.
#[derive(Clone, Copy)]
pub(super) struct Tool {
    pub name: &'static str,
    package: &'static str,
}

pub(super) const APT_GET: Tool = Tool { name: "apt-get", package: "apt" };
pub(super) const APT_CACHE: Tool = Tool { name: "apt-cache", package: "apt" };
pub(super) const DPKG_DEB: Tool = Tool { name: "dpkg-deb", package: "dpkg" };
pub(super) const LDD: Tool = Tool { name: "ldd", package: "libc-bin" };
pub(super) const MCOPY: Tool = Tool { name: "mcopy", package: "mtools" };
pub(super) const MFORMAT: Tool = Tool { name: "mformat", package: "mtools" };
pub(super) const XORRISO: Tool = Tool { name: "xorriso", package: "xorriso" };

/// What runs the programs of `architecture` here, unless they run by themselves.
pub(super) fn emulator(architecture: Architecture) -> Option<Tool> {
    let name = architecture.either("qemu-x86_64", "qemu-aarch64");
    (architecture != Architecture::NATIVE).then_some(Tool { name, package: "qemu-user" })
}

pub(super) const KEYRING: Tool = Tool {
    name: "/usr/share/keyrings/debian-archive-keyring.gpg",
    package: "debian-archive-keyring",
};

/// The date on every file in the image, so that the same packages and agent give the same ISO: 2025-01-01.
pub(super) const EPOCH: &str = "1735689600";

impl Tool {
    pub(super) fn command(self) -> Command {
        let mut command = Command::new(self.name);
        command.env("LC_ALL", "C").env("TZ", "UTC").env("SOURCE_DATE_EPOCH", EPOCH);
        command
    }
}

pub(super) fn find(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// Names all that is missing at once.
pub(super) fn require(tools: &[Tool]) -> Result<(), BuildError> {
    let missing = tools.iter().filter(|tool| find(tool.name).is_none());
    let (names, mut packages): (Vec<_>, Vec<_>) =
        missing.map(|tool| (tool.name, tool.package)).unzip();
    if names.is_empty() {
        return Ok(());
    }
    packages.dedup();
    let (names, packages) = (names.join(", "), packages.join(" "));
    Err(BuildError::MissingTools(format!(
        "{names}; on Debian or Ubuntu, run: sudo apt-get install {packages}"
    )))
}

/// Gives the standard output of a program that succeeds.
pub(super) fn run(command: &mut Command) -> Result<String, BuildError> {
    let output = command.output().on("run", command.get_program())?;
    if !output.status.success() {
        let complaint =
            format!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status);
        return Err(BuildError::Program(command.get_program().display().to_string(), complaint));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(super) fn create_folder(path: &Path) -> Result<(), BuildError> {
    fs::create_dir_all(path).on("create", path)
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, BuildError> {
    fs::read(path).on("read", path)
}

/// Writes a file, and makes its folder if need be.
pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<(), BuildError> {
    path.parent().map_or(Ok(()), create_folder)?;
    fs::write(path, content).on("write", path)
}

/// Copies a file, following links, and makes its folder if need be.
pub(super) fn copy(from: &Path, to: &Path) -> Result<(), BuildError> {
    to.parent().map_or(Ok(()), create_folder)?;
    fs::copy(from, to).map(drop).on("copy", from)
}

/// The paths of all that is not a folder under `folder`, relative to it and sorted.
pub(super) fn files_under(folder: &Path) -> Result<Vec<String>, BuildError> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).on("list", folder)? {
        let entry = entry.on("list", folder)?;
        let name = entry.file_name().display().to_string();
        if entry.file_type().on("inspect", entry.path())?.is_dir() {
            files.extend(files_under(&entry.path())?.iter().map(|inner| format!("{name}/{inner}")));
        } else {
            files.push(name);
        }
    }
    files.sort();
    Ok(files)
}

/// Scratch space for the holder of the cache's lock. Its name is fixed, so a killed build's is cleared by the next.
pub(super) struct WorkFolder(PathBuf);

impl WorkFolder {
    pub(super) fn create(cache: &Path) -> Result<Self, BuildError> {
        let path = cache.join("work");
        if path.exists() {
            fs::remove_dir_all(&path).on("remove", &path)?;
        }
        // Private, as the mirror's URL may hold a password.
        fs::DirBuilder::new().mode(0o700).create(&path).on("create", &path)?;
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.0) {
            tracing::warn!("cannot remove {}: {error}", self.0.display());
        }
    }
}
