//! A machine, an operator's request and the stored host, wired together as the service and the agent wire them.

use std::collections::BTreeSet;

use muster_assisted_api::enrolment::Enrolment;
use muster_assisted_api::hardware::{Disk, Eligibility, Hardware};
use muster_assisted_api::inventory::{DiskContents, Partition, Signature};
use muster_assisted_api::orders::{Found, Receipt, Warrant};
use muster_assisted_api::rest::{Stage, step};
use muster_lifecycle::Editors;
use muster_lifecycle::managers::Editor;
use muster_lifecycle::{self as lifecycle, Context, Event, Host, ImageFacts, Profile, Request};

#[derive(Clone, Debug, PartialEq)]
pub enum Holds {
    Nothing,
    /// Someone's filesystem, with this label.
    Data(String),
    /// What an unfinished write leaves.
    Debris,
    Install(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drive {
    pub serial: String,
    pub holds: Holds,
    /// Its GPT. Each partition has a filesystem with the same label.
    pub partitions: Vec<Partition>,
}

impl Drive {
    pub fn new(serial: String, holds: Holds) -> Self {
        Self { serial, holds, partitions: vec![] }
    }
}

/// One destructive write.
#[derive(Clone, Debug)]
pub struct Write {
    pub serial: String,
    pub destroyed: Holds,
    /// `None` for an erase.
    pub install: Option<String>,
}

#[derive(Clone)]
pub struct World {
    /// In the order of their kernel names.
    pub drives: Vec<Drive>,
    pub silent_controllers: Vec<String>,
    pub host: Host,
    pub request: Request,
    pub context: Context,
    pub writes: Vec<Write>,
    /// Each change of phase so far.
    pub transitions: BTreeSet<(&'static str, &'static str)>,
    counter: usize,
}

pub fn data(label: &str) -> Holds {
    Holds::Data(label.into())
}

fn signatures(partitions: &[Partition]) -> Vec<Signature> {
    let filesystems = partitions.iter().map(|partition| Signature {
        kind: "xfs".into(),
        partition: Some(partition.number),
        start_bytes: partition.start_bytes,
        size_bytes: partition.size_bytes,
        label: partition.label.clone(),
        ..Signature::default()
    });
    [Signature { kind: "gpt".into(), ..Signature::default() }]
        .into_iter()
        .chain(filesystems)
        .collect()
}

impl World {
    /// A machine whose disks have the serials A, B, C and so on. It has not booted yet.
    pub fn new(disks: &[Holds]) -> Self {
        let image = ImageFacts {
            checksum: "sha256:00".into(),
            min_disk_bytes: 2_000_000_000,
            sector_size: 512,
            boot_modes: vec!["bios".into()],
            signatures: vec![Signature { label: "cloudimg-rootfs".into(), ..Signature::default() }],
            ..ImageFacts::default()
        };
        let profile = Profile {
            image: Ok(image),
            first_boot: Default::default(),
            hints: Default::default(),
            minimums: [].into(),
            mirror_hints: Default::default(),
            has_kernel_arguments: false,
            skipped_checks: Vec::new(),
            has_resident: false,
        };
        let context = Context {
            connected: true,
            infra_env_profile: Some("os".into()),
            profiles: [("os".into(), profile)].into(),
            ..Context::default()
        };
        let by_hand = || Some(Editor::deliberate("kubectl-patch"));
        let editors = Editors {
            approved: by_hand(),
            disk: by_hand(),
            generation: by_hand(),
            replace_install_id: by_hand(),
            erase: by_hand(),
            ..Editors::default()
        };
        let request = Request { generation: 1, editors, ..Request::default() };
        let drives =
            disks.iter().zip('A'..).map(|(holds, serial)| Drive::new(serial.into(), holds.clone()));
        Self {
            drives: drives.collect(),
            silent_controllers: vec![],
            host: Host::default(),
            request,
            context,
            writes: vec![],
            transitions: BTreeSet::new(),
            counter: 0,
        }
    }

    pub fn booted(disks: &[Holds]) -> Self {
        let mut world = Self::new(disks);
        world.boot();
        world
    }

    pub fn profile(&mut self) -> &mut Profile {
        self.context.profiles.get_mut("os").unwrap()
    }

    pub fn disk(&self, index: usize) -> Disk {
        let Drive { serial, holds, partitions } = &self.drives[index];
        let name = format!("sd{}", (b'a' + index as u8) as char);
        let contents = DiskContents {
            blank: *holds == Holds::Nothing,
            fingerprint: format!("{holds:?}"),
            install_id: if let Holds::Install(id) = holds { Some(id.clone()) } else { None },
            partitions: partitions.clone(),
            signatures: match holds {
                _ if !partitions.is_empty() => signatures(partitions),
                Holds::Data(label) => {
                    vec![Signature { label: label.clone(), ..Signature::default() }]
                }
                _ => vec![],
            },
        };
        Disk {
            id: format!("/dev/disk/by-id/wwn-{serial}"),
            path: format!("/dev/{name}"),
            name,
            serial: serial.clone(),
            size_bytes: 960_000_000_000,
            logical_sector_size: 512,
            drive_type: "SSD".into(),
            installation_eligibility: Eligibility { eligible: true, not_eligible_reasons: vec![] },
            contents: Some(contents),
            ..Disk::default()
        }
    }

    pub fn hardware(&self) -> Hardware {
        Hardware {
            hostname: "node".into(),
            disks: (0..self.drives.len()).map(|index| self.disk(index)).collect(),
            silent_storage_controllers: self.silent_controllers.clone(),
            ..Hardware::default()
        }
    }

    /// True if the event was taken.
    pub fn send(&mut self, event: Event) -> bool {
        let Ok((host, _)) = lifecycle::step(self.host.clone(), &self.request, &self.context, event)
        else {
            return false;
        };
        self.transitions.insert((self.host.record.phase().name(), host.record.phase().name()));
        self.host = host;
        true
    }

    pub fn boot(&mut self) {
        self.boot_agent(&[step::INSTALL, step::KEEP_PARTITIONS, step::MIRROR]);
    }

    pub fn boot_agent(&mut self, steps: &[&str]) {
        let steps = steps.iter().map(|step| step.to_string()).collect();
        let enrolment = Enrolment { steps, ..Enrolment::default() };
        self.send(Event::Enrolled { enrolment, collides_with: None, is_twin: false });
        self.report();
    }

    pub fn report(&mut self) {
        self.send(Event::Inventory(Box::new(self.hardware())));
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Request)) {
        change(&mut self.request);
        self.send(Event::Tick);
    }

    /// The guide's patch.
    pub fn approve(&mut self, disk: &str) {
        self.edit(|request| {
            (request.approved, request.role, request.disk) = (true, "worker".into(), disk.into())
        });
    }

    pub fn approve_again(&mut self) {
        self.edit(|request| request.approved = false);
        self.edit(|request| request.approved = true);
    }

    /// The service tries to start an install, whether or not one is due.
    pub fn start(&mut self) -> bool {
        self.counter += 1;
        self.send(Event::Start {
            install_id: format!("install-{}", self.counter),
            callback_hash: "token".into(),
        })
    }

    pub fn progress(&mut self, id: &str, stage: Stage) -> bool {
        self.send(Event::Progress { install_id: id.into(), stage, info: String::new(), percent: 0 })
    }

    /// The drive that the agent would open for `warrant`, and its own verdict on it.
    fn examine(&self, warrant: &Warrant) -> Option<(usize, bool)> {
        let disks = self.hardware().disks;
        let disk = warrant.disk.identity.find(&disks)?;
        let index = disks.iter().position(|other| other == disk)?;
        let head_is_blank = matches!(self.drives[index].holds, Holds::Nothing | Holds::Debris);
        let found =
            Found { identity: disk.into(), contents: disk.contents.clone()?, head_is_blank };
        Some((index, warrant.covers(&found).is_ok()))
    }

    fn overwrite(&mut self, index: usize, with: Holds, install: Option<String>) {
        let drive = &mut self.drives[index];
        self.writes.push(Write {
            serial: drive.serial.clone(),
            destroyed: std::mem::replace(&mut drive.holds, with),
            install,
        });
    }

    /// The agent carries out its install order, to the end or until the power goes.
    pub fn obey(&mut self, finishes: bool) {
        let Some(order) = lifecycle::install_order(&self.host.record, &self.request) else {
            return;
        };
        let (id, installed) = (&order.install_id, Holds::Install(order.install_id.clone()));
        let found = [&order.warrant].into_iter().chain(&order.mirror).map(|it| self.examine(it));
        let found = found.collect::<Option<Vec<_>>>().unwrap_or_default();
        let is_done = |index: usize| self.drives[index].holds == installed;
        let stage = if found.is_empty()
            || !found.iter().all(|(index, is_covered)| *is_covered || is_done(*index))
        {
            Stage::Failed
        } else if found.iter().all(|(index, _)| is_done(*index)) {
            Stage::Rebooting
        } else if self.progress(id, Stage::Writing) {
            let kept = &order.warrant.keep.partitions;
            let is_kept =
                |it: &Partition| kept.iter().any(|kept| kept.start_bytes == it.start_bytes);
            for (index, _) in found {
                self.drives[index].partitions.retain(is_kept);
                self.overwrite(
                    index,
                    if finishes { installed.clone() } else { Holds::Debris },
                    Some(id.clone()),
                );
            }
            Stage::Rebooting
        } else {
            Stage::Failed
        };
        if finishes {
            self.report();
            self.progress(id, stage);
        }
    }

    pub fn obey_erase(&mut self) {
        self.obey_erase_with(Ok(Receipt::default()));
    }

    /// The agent erases each disk that it may, with this outcome.
    pub fn obey_erase_with(&mut self, ending: Result<Receipt, String>) {
        while let Some((step_id, order)) = lifecycle::erase_order(&self.host.record, &self.request)
        {
            let outcome = match self.examine(&order.warrant) {
                Some((index, true))
                    if self.send(Event::Erasing { step_id: step_id.clone(), percent: 0 }) =>
                {
                    self.drives[index].partitions.clear();
                    self.overwrite(
                        index,
                        if ending.is_ok() { Holds::Nothing } else { Holds::Debris },
                        None,
                    );
                    ending.clone()
                }
                _ => Err("refused".into()),
            };
            self.report();
            assert!(self.send(Event::Erased { step_id, outcome }));
        }
    }

    /// Lets service and agent do all that they will, and gives the serials of the disks that they wrote.
    pub fn run(&mut self) -> Vec<String> {
        let before = self.writes.len();
        self.obey_erase();
        self.start();
        self.obey(true);
        self.writes[before..].iter().map(|write| write.serial.clone()).collect()
    }

    pub fn waits(&self) -> String {
        let waits = lifecycle::assess(&self.host, &self.request, &self.context).waits;
        waits.into_iter().map(|wait| wait.message).collect::<Vec<_>>().join(" | ")
    }

    /// Asserts that nothing is written, and that the status says `why`.
    #[track_caller]
    pub fn assert_waits(&mut self, why: &str) {
        assert_eq!(self.run(), [""; 0], "a disk was written instead of waiting for {why:?}");
        assert!(self.waits().contains(why), "{:?} does not say {why:?}", self.waits());
    }

    pub fn stage(&self) -> Stage {
        self.host.record.install().unwrap().stage
    }

    pub fn install_id(&self) -> String {
        self.host.record.install().unwrap().id.clone()
    }
}
