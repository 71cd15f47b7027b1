//! The initramfs segment with kernel modules and firmware.
//!
//! Each file is compressed and the segment is not, so a machine unpacks only the few drivers that it loads.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::Path;

use super::error::{BuildError, OnPath};
use super::loader::Loader;
use super::{host, recipe};
use crate::archive::Archive;

const FIRMWARE_FOLDER: &str = "usr/lib/firmware";
const FIRMWARE_LEVEL: i32 = 19;

/// What a set of modules declares.
#[derive(Default)]
struct Needs {
    modules: BTreeSet<String>,
    firmware: BTreeSet<String>,
}

/// The modules' indexes are not compressed files, so they go into `system`, which is compressed as a whole.
pub(super) fn archive(
    debian: &Loader,
    release: &str,
    work: &Path,
    system: &mut Archive,
) -> Result<Archive, BuildError> {
    let folder = format!("usr/lib/modules/{release}");
    let (modules, firmware) = select(debian, &format!("{folder}/kernel"))?;

    let stage = work.join("modules");
    let lists = ["modules.builtin", "modules.builtin.modinfo", "modules.order"]
        .map(|name| format!("{folder}/{name}"));
    for path in modules.iter().chain(&lists) {
        host::copy(&debian.root.join(path), &stage.join(path))?;
    }
    symlink("usr/lib", stage.join("lib")).on("link", stage.join("lib"))?;
    let mut depmod = debian.program("usr/bin/kmod", "depmod");
    host::run(depmod.args(["--config", "/dev/null", "--basedir"]).arg(&stage).arg(release))?;

    let mut archive = Archive::default();
    for file in host::files_under(&stage.join(&folder))? {
        let path = format!("{folder}/{file}");
        let segment = if file.starts_with("modules.") { &mut *system } else { &mut archive };
        segment.file(&path, 0o644, host::read(&stage.join(&path))?);
    }
    // Drivers also declare firmware that Debian does not ship, mostly updates for what a card has in its own flash.
    let source = debian.root.join(FIRMWARE_FOLDER);
    for file in host::files_under(&source)? {
        let is_undeclared =
            || recipe::UNDECLARED_FIRMWARE.split_whitespace().any(|start| file.starts_with(start));
        if firmware.contains(&file) || is_undeclared() {
            let content = zstd::bulk::compress(&host::read(&source.join(&file))?, FIRMWARE_LEVEL);
            archive.file(
                &format!("{FIRMWARE_FOLDER}/{file}.zst"),
                0o644,
                content.on("compress", &file)?,
            );
        }
    }
    Ok(archive)
}

/// The paths of the recipe's modules and of all that they need, and the names of their firmware.
fn select(
    debian: &Loader,
    folder: &str,
) -> Result<(BTreeSet<String>, BTreeSet<String>), BuildError> {
    let files = host::files_under(&debian.root.join(folder))?;
    let by_name: BTreeMap<_, _> = files.iter().map(|file| (module_name(file), file)).collect();

    let mut pending = BTreeSet::new();
    for wanted in recipe::modules(debian.architecture) {
        let matches =
            by_name.iter().filter(|(name, file)| *name == wanted || file.starts_with(wanted));
        let matches: Vec<_> = matches.map(|(_, file)| format!("{folder}/{file}")).collect();
        if matches.is_empty() {
            return Err(BuildError::MissingFromDebian(format!("the kernel module {wanted}")));
        }
        pending.extend(matches);
    }

    let (mut modules, mut firmware) = (BTreeSet::new(), BTreeSet::new());
    while !pending.is_empty() {
        let needs =
            parse_needs(&host::run(debian.program("usr/bin/kmod", "modinfo").args(&pending))?);
        modules.append(&mut pending);
        firmware.extend(needs.firmware);
        // A soft dependency may be an alias or be built in, and then has no file.
        let files = needs.modules.iter().filter_map(|name| by_name.get(name));
        pending = files
            .map(|file| format!("{folder}/{file}"))
            .filter(|path| !modules.contains(path))
            .collect();
    }
    Ok((modules, firmware))
}

fn module_name(path: &str) -> String {
    let file = path.rsplit_once('/').map_or(path, |(_, file)| file);
    file.split_once('.').map_or(file, |(name, _)| name).replace('-', "_")
}

fn parse_needs(modinfo: &str) -> Needs {
    let mut needs = Needs::default();
    for (field, value) in modinfo.lines().filter_map(|line| line.split_once(':')) {
        match field {
            "depends" | "softdep" => {
                let names =
                    value.split([',', ' ']).filter(|name| !name.is_empty() && !name.ends_with(':'));
                needs.modules.extend(names.map(module_name));
            }
            "firmware" => needs.firmware.extend([value.trim().to_owned()]),
            _ => {}
        }
    }
    needs
}
