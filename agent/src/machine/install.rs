//! The steps of an install on a real disk. All of this blocks.

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::Warrant;
use muster_assisted_api::plan::InstallPlan;
use muster_assisted_api::static_network::StaticNetwork;
use muster_writer::contents::Contents;
use muster_writer::disk::ReadDisk;
use muster_writer::first_boot::{Kind, Plan};
use muster_writer::{ConfirmedDisk, Image, Job, Mirror, ReadBack, UnsealedMirror};

use super::confirm::{self, Opened};
use super::keep::Keeping;
use super::next_boot::make_next_boot;
use super::{Checked, first_boot, mirror};
use crate::install::{Download, judged};
use crate::inventory::Survey;
use crate::live::Live;
use crate::service::{Attempt, Fault};

enum Disks<One, Two> {
    One(One),
    Two(Box<Two>),
}

pub struct Ready {
    disks: Disks<ConfirmedDisk, Mirror>,
    image: Image,
    first_boot: Plan,
    keeping: Keeping,
    entry: BootEntry,
}

pub struct Unsealed {
    disks: Disks<muster_writer::Unsealed, UnsealedMirror>,
    entry: BootEntry,
}

/// What it takes to put the disk first in the firmware's menu.
struct BootEntry {
    live: Option<Live>,
    label: String,
    chosen: Disk,
    held_before: Contents,
    /// Its mirror, and what that held.
    mirror: Option<(Disk, Contents)>,
    disks: Vec<Disk>,
}

fn failed(error: impl ToString) -> Fault {
    Fault::Final(error.to_string())
}

pub(super) fn check(
    plan: InstallPlan,
    target: &Warrant,
    machine: Survey,
    networks: &[StaticNetwork],
    live: Option<Live>,
    download: Download,
    job: &Job,
) -> Attempt<Checked<Ready>> {
    let id = plan.install_id.to_string();
    let mut data = first_boot::render(plan.install_id, plan.first_boot, networks, &machine)?;
    let disks = machine.inventory.disks;
    let Opened { disk, chosen, held_before } =
        confirm::open(target, Some(&id), &disks).map_err(failed)?;
    // Only a stock service leaves the name to the user data, and it installs nothing else.
    let label = data.hostname.as_deref().unwrap_or("CoreOS").into();
    let second = plan
        .targets
        .get(1)
        .map(|it| mirror::open(it, &chosen, &disks, &mut data))
        .transpose()
        .map_err(failed)?;
    let (second, mirror) = second.map(|it| (it.disk, (it.chosen, it.held_before))).unzip();
    let entry = BootEntry { live, label, chosen, held_before, mirror, disks };
    // The power may have gone between the write and its report, and the system may have run since.
    let is_written = |held: &Contents| held.install_id.as_ref() == Some(&id);
    if is_written(&entry.held_before)
        && (data.kind == Kind::Ignition || entry.mirror.iter().all(|(_, held)| is_written(held)))
    {
        drop((disk, second));
        return Ok(Checked::Installed { note: entry.make() });
    }

    let keeping = Keeping::new(&target.keep, &entry.held_before);
    let disks = match (keeping.protect(disk).map_err(failed)?, second) {
        (disk, None) => Disks::One(disk),
        (disk, Some(second)) => Disks::Two(Mirror::new([disk, second]).map_err(failed)?.into()),
    };
    let disk = match &disks {
        Disks::One(disk) => disk,
        Disks::Two(mirror) => mirror.as_disk(),
    };
    let image = download.open(&plan.payload, job).map_err(judged)?;
    image.check_fits(disk).map_err(failed)?;
    image.check_keeps(disk).map_err(failed)?;
    keeping.check_names(image.layout(), data.kind == Kind::CloudInit).map_err(failed)?;
    let first_boot = Plan::new(&data, image.layout(), disk.size(), disk.sector_size())
        .and_then(|plan| plan.around(disk.kept()))
        .map_err(failed)?;
    first_boot.check_machine().map_err(failed)?;
    Ok(Checked::Ready(Ready { disks, image, first_boot, keeping, entry }))
}

impl Ready {
    pub(super) fn write(self) -> Attempt<Unsealed> {
        let Self { disks, image, first_boot, keeping, entry } = self;
        for disk in
            std::iter::once(&entry.chosen).chain(entry.mirror.as_ref().map(|(disk, _)| disk))
        {
            tracing::info!("installing to {} ({})", disk.path, disk.id);
        }
        let disks = match disks {
            Disks::One(disk) => {
                let disk = image.write(disk, ReadBack::Everything).map_err(judged)?;
                first_boot.place(&disk).map_err(failed)?;
                keeping.check_written(&disk).map_err(failed)?;
                Disks::One(disk)
            }
            Disks::Two(mirror) => {
                let mut mirror = mirror.write(image).map_err(judged)?;
                first_boot.place(mirror.first()).map_err(failed)?;
                mirror.complete(&first_boot).map_err(failed)?;
                Disks::Two(mirror.into())
            }
        };
        Ok(Unsealed { disks, entry })
    }
}

impl Unsealed {
    pub(super) fn seal(self) -> Attempt<String> {
        let sealed = match self.disks {
            Disks::One(disk) => disk.seal(),
            Disks::Two(mirror) => mirror.seal(),
        };
        sealed.map_err(failed)?;
        Ok(self.entry.make())
    }
}

impl BootEntry {
    fn make(&self) -> String {
        let make = |label: &str, before| {
            make_next_boot(self.live, label, &self.chosen, before, &self.disks)
        };
        let Some((_, before)) = &self.mirror else { return make(&self.label, &self.held_before) };
        // An entry names its partition by a GUID, which both disks have, so either entry boots whichever disk is there.
        make(&format!("{} (mirror)", self.label), before);
        make(&self.label, &self.held_before).replacen("The disk is", "The mirror is", 1)
    }
}
