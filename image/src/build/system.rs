//! The initramfs segment with Debian's programs and libraries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::error::BuildError;
use super::loader::{Loader, library_folder, loader_name, loader_path};
use super::{host, recipe};
use crate::archive::Archive;

const KMOD_NAMES: [&str; 6] = ["depmod", "insmod", "lsmod", "modinfo", "modprobe", "rmmod"];

/// Collects the segment from the unpacked packages. Its libraries are also copied to `kept`, to check agents against.
pub(super) fn archive(debian: &Loader, work: &Path, kept: &Path) -> Result<Archive, BuildError> {
    let mut archive = Archive::default();
    let read = |path: &Path| host::read(&debian.root.join(path));
    for path in recipe::PROGRAMS.split_whitespace() {
        archive.file(path, 0o755, read(path.as_ref())?);
    }
    for path in recipe::FILES.split_whitespace() {
        archive.file(path, 0o644, read(path.as_ref())?);
    }
    for path in libraries(debian)? {
        archive.file(&path.to_string_lossy(), 0o755, read(&path)?);
        host::copy(&debian.root.join(&path), &kept.join(&path))?;
    }
    archive.file("usr/lib/udev/hwdb.bin", 0o644, hardware_database(debian, work)?);
    archive.file("etc/ssl/certs/ca-certificates.crt", 0o644, public_authorities(&debian.root)?);

    for folder in ["bin", "sbin", "lib", "lib64"] {
        archive.link(folder, &format!("usr/{folder}"));
    }
    let architecture = debian.architecture;
    let loader = format!("/{}/{}", library_folder(architecture), loader_name(architecture));
    archive.link(&format!("usr{}", loader_path(architecture)), &loader);
    archive.link("usr/lib/systemd/systemd-udevd", "/usr/bin/udevadm");
    archive.link("init", "usr/bin/busybox");
    for name in KMOD_NAMES {
        archive.link(&format!("usr/sbin/{name}"), "/usr/bin/kmod");
    }
    let applets = host::run(debian.program("usr/bin/busybox", "busybox").arg("--list"))?;
    for name in applets.lines().filter(|name| *name != "busybox" && !KMOD_NAMES.contains(name)) {
        archive.link(&format!("usr/bin/{name}"), "busybox");
    }
    Ok(archive)
}

fn libraries(debian: &Loader) -> Result<BTreeSet<PathBuf>, BuildError> {
    let in_folder = |name| Path::new(&library_folder(debian.architecture)).join(name);
    let mut libraries: BTreeSet<_> = recipe::LIBRARIES.split_whitespace().map(in_folder).collect();
    for program in recipe::PROGRAMS.split_whitespace().map(PathBuf::from).chain(libraries.clone()) {
        let lacking = |reason| {
            BuildError::MissingFromDebian(format!("a library for {} ({reason})", program.display()))
        };
        libraries.extend(debian.libraries(&program)?.map_err(lacking)?);
    }
    libraries.insert(in_folder(loader_name(debian.architecture)));
    Ok(libraries)
}

fn hardware_database(debian: &Loader, work: &Path) -> Result<Vec<u8>, BuildError> {
    let root = work.join("hwdb");
    host::copy(
        &debian.root.join(recipe::HARDWARE_DATABASE),
        &root.join(recipe::HARDWARE_DATABASE),
    )?;
    host::run(
        debian
            .program("usr/bin/systemd-hwdb", "systemd-hwdb")
            .args(["update", "--usr", "--root"])
            .arg(&root),
    )?;
    host::read(&root.join("usr/lib/udev/hwdb.bin"))
}

fn public_authorities(root: &Path) -> Result<Vec<u8>, BuildError> {
    let folder = root.join("usr/share/ca-certificates/mozilla");
    let certificates =
        host::files_under(&folder)?.into_iter().map(|name| host::read(&folder.join(name)));
    Ok(certificates.collect::<Result<Vec<_>, _>>()?.join(&b'\n'))
}
