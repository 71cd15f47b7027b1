//! Reads which system an OS image holds, without mounting it: its release, its drivers, the tool that takes its
//! first-boot data, and the files that hold its kernel arguments.
//!
//! An image is outside input. What cannot be read in it is unknown, and is never an error.

mod boot_files;
mod filesystem;
mod first_boot;
mod initramfs;
mod kernel;
mod root;
mod span;
mod tree;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use muster_assisted_api::record::SystemFacts;
use muster_assisted_api::text;
use muster_lifecycle::kernel_arguments::{self, BootFile};
use muster_writer::contents::Contents;
use muster_writer::disk::ReadDisk;

use self::kernel::Kernel;
use self::span::Span;
use self::tree::Volume;

/// A real image takes a few seconds, and a damaged filesystem may have no end.
const PATIENCE: Duration = Duration::from_secs(120);

/// The system on `disk`, which holds `contents`, and the files that have a say in its kernel's arguments.
pub fn read(disk: impl ReadDisk + 'static, contents: &Contents) -> (SystemFacts, Vec<BootFile>) {
    let (disk, deadline) = (Rc::new(disk) as Rc<dyn ReadDisk>, Instant::now() + PATIENCE);
    let mut unreadable = Unreadable::default();
    let volumes = contents.signatures.iter().filter_map(|found| {
        let partition = contents.partitions.iter().find(|it| Some(it.number) == found.partition)?;
        let span = Span::new(Rc::clone(&disk), partition, deadline);
        let opened = || filesystem::open(&found.kind, span);
        let files = unreadable.attempt(&format!("partition {}", partition.number), opened)??;
        Some(Volume { partition: partition.clone(), files })
    });
    let volumes: Vec<_> = volumes.collect();

    let root = unreadable.attempt("the root filesystem", || root::find(&volumes));
    let boot_files = unreadable
        .attempt("the boot loader's files", || boot_files::find(&volumes, root.as_ref()))
        .unwrap_or_default();
    let mut facts = SystemFacts {
        boot_loader: kernel_arguments::loader(&boot_files),
        ..SystemFacts::default()
    };
    let mut has_ignition = None;
    if let Some(root) = &root {
        facts.release = unreadable.attempt("the release", || root::release(root));
        facts.architecture = unreadable.attempt("the architecture", || root::architecture(root));
        facts.programs = unreadable.attempt("the programs", || root::node_programs(root));
        facts.cloud_init = unreadable
            .attempt("cloud-init's settings", || first_boot::cloud_init(root, &boot_files));
        if let Some(kernel) = unreadable.attempt("the kernel's drivers", || Kernel::newest(root)) {
            let early = unreadable.attempt("the initramfs", || {
                initramfs::list(kernel.open_initramfs(root, &volumes)?)
                    .context("it cannot be unpacked")
            });
            facts.drivers = Some(kernel.drivers());
            facts.boot_drivers = early.as_ref().map(|it| kernel.boot_drivers(&it.modules));
            facts.drivers_without_firmware = unreadable
                .attempt("the firmware", || kernel.drivers_without_firmware(root))
                .unwrap_or_default();
            facts.mirror = early.as_ref().map(|it| it.mirror_support(kernel.has_raid1_built_in));
            facts.kernel = Some(text::plain(&kernel.version));
            has_ignition = early.map(|it| it.has_ignition);
        }
    }
    facts.ignition = first_boot::ignition(contents, has_ignition);
    facts.unreadable = unreadable.0;
    (facts, boot_files)
}

/// What could not be read, each with the cause.
#[derive(Default)]
struct Unreadable(Vec<String>);

impl Unreadable {
    fn attempt<T>(&mut self, what: &str, read: impl FnOnce() -> Result<T>) -> Option<T> {
        // The filesystems' readers are other people's, and a damaged image must not cost more than its facts.
        let outcome =
            catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(anyhow!("it is damaged")));
        outcome.map_err(|why| self.0.push(text::plain(&format!("{what}: {why:#}")))).ok()
    }
}
