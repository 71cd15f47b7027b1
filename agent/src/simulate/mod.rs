//! `muster-agent simulate`: imaginary hosts that speak through the real conversations and the real executor.

mod disk;
mod kubelet;
mod system;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_assisted_api::config::{AgentConfig, Secret};
use muster_assisted_api::hardware::IMAGINARY_PRODUCT;
use muster_assisted_api::identity::Identity;
use muster_assisted_api::inventory::{
    Boot, Cpu, Disk, DiskContents, Eligibility, Interface, Inventory, Memory, Route, Signature,
    SystemVendor,
};
use muster_assisted_api::orders::{FirstBootKind, Found, InstallBundle, Receipt, Warrant};
use muster_assisted_api::plan::InstallPlan;
use muster_assisted_api::static_network::StaticNetwork;
use muster_writer::Image;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use self::disk::{ImaginaryDisk, Writing};
use self::system::System;
use crate::blocking::blocking;
use crate::install::{Download, Overseer, judged, supervise};
use crate::inventory::Survey;
use crate::machine::{Checked, Machine};
use crate::retry::insist;
use crate::run_command::attend;
use crate::service::{Attempt, Clock, Fault, Link, Service};

const DISK_BYTES: u64 = 960_197_124_096;
const WRITTEN: &str = "The imaginary disk is written";

/// As many as a server's processor has, so that inventories are of real size.
const CPU_FLAGS: &str = "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush dts acpi mmx \
    fxsr sse sse2 ss ht tm pbe syscall nx pdpe1gb rdtscp lm constant_tsc art arch_perfmon pebs bts rep_good nopl \
    xtopology nonstop_tsc cpuid aperfmperf pni pclmulqdq dtes64 monitor ds_cpl vmx smx est tm2 ssse3 sdbg fma cx16 \
    xtpr pdcm pcid dca sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave avx f16c rdrand lahf_lm abm \
    3dnowprefetch cpuid_fault epb cat_l3 ssbd mba ibrs ibpb stibp ibrs_enhanced tpr_shadow flexpriority ept vpid \
    ept_ad fsgsbase tsc_adjust bmi1 avx2 smep bmi2 erms invpcid cqm rdt_a avx512f avx512dq rdseed adx smap \
    avx512ifma clflushopt clwb intel_pt avx512cd sha_ni avx512bw avx512vl xsaveopt xsavec xgetbv1 xsaves cqm_llc \
    cqm_occup_llc cqm_mbm_total cqm_mbm_local split_lock_detect wbnoinvd dtherm ida arat pln pts vnmi avx512vbmi \
    umip pku ospke avx512_vbmi2 gfni vaes vpclmulqdq avx512_vnni avx512_bitalg tme avx512_vpopcntdq la57 rdpid fsrm \
    md_clear pconfig flush_l1d arch_capabilities";

#[derive(clap::Args)]
pub struct Arguments {
    /// What `muster infraenv config` prints
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// How many hosts
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    hosts: u32,
    /// The number of the first host. The same number is the same machine, so give each process a range of its own
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..16_000_000))]
    first: u32,
    /// How many seconds a host takes to write its disk
    #[arg(long, value_name = "N", default_value_t = 0)]
    write_seconds: u16,
    /// Keep what the disks hold in this folder, so that running this again is like booting the ISO again
    #[arg(long, value_name = "DIR")]
    disks: Option<PathBuf>,
    /// How many processors a host has
    #[arg(long, value_name = "N", default_value_t = 32)]
    cpus: u16,
    /// Have each host that a pool installs register a Ready Node, which runs no pods. It cannot join k3s or RKE2
    #[arg(long)]
    join: bool,
    /// Play the resident of each host that is given one: it reports, and returns to discovery when it is told to
    #[arg(long)]
    resident: bool,
    /// Have each host fetch and verify its image as a real one does, from its peers too, and keep none of it
    #[arg(long)]
    download: bool,
}

/// Runs until it is stopped. An installed host calls back, and falls silent unless it has a resident.
pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = Arc::new(crate::config::load(&arguments.config)?);
    rlimit::increase_nofile_limit(u64::MAX)?;
    // A host that downloads keeps a thread, and others may be waiting for its chunks.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.max_blocking_threads(arguments.hosts as usize + 64).enable_all().build()?.block_on(
        async {
            let mut hosts = JoinSet::new();
            for number in arguments.first..arguments.first + arguments.hosts {
                let file =
                    arguments.disks.as_ref().map(|folder| folder.join(format!("{number}.json")));
                let host = Imaginary {
                    number,
                    cpus: arguments.cpus,
                    downloads: arguments.download,
                    config: Arc::clone(&config),
                    disk: ImaginaryDisk::new(file, arguments.write_seconds)?.into(),
                    system: Arc::default(),
                };
                hosts.spawn(host.live(arguments.join, arguments.resident));
            }
            while let Some(outcome) = hosts.join_next().await {
                outcome??;
            }
            std::future::pending().await
        },
    )
}

#[derive(Clone)]
struct Imaginary {
    number: u32,
    cpus: u16,
    downloads: bool,
    config: Arc<AgentConfig>,
    disk: Arc<ImaginaryDisk>,
    /// What the latest boot of the discovery image has installed.
    system: Arc<Mutex<Option<Box<System>>>>,
}

impl Imaginary {
    async fn live(self, joins: bool, may_have_resident: bool) -> anyhow::Result<()> {
        loop {
            let service = Service::new(&self.config, &Secret::generate(), Clock::new(None).into())?;
            attend(&service, Arc::clone(&self.config), self.clone(), None).await;
            let system = self.system.lock().await.take().filter(|_| joins || may_have_resident);
            let Some(system) = system else { return Ok(()) };
            Box::pin(system.run(joins, may_have_resident)).await;
        }
    }

    fn disk(&self) -> Disk {
        let wwn = format!("0x5000000000{:06x}", self.number);
        Disk {
            id: format!("/dev/disk/by-id/wwn-{wwn}"),
            name: "sda".into(),
            path: "/dev/sda".into(),
            by_id: format!("/dev/disk/by-id/wwn-{wwn}"),
            by_path: "/dev/disk/by-path/pci-0000:00:17.0-ata-1.0".into(),
            hctl: "0:0:0:0".into(),
            wwn,
            serial: format!("SIMDISK{:08}", self.number),
            model: "Imaginary SSD".into(),
            size_bytes: DISK_BYTES,
            logical_sector_size: 512,
            physical_sector_size: 4096,
            drive_type: "SSD".into(),
            has_uuid: true,
            installation_eligibility: Eligibility {
                eligible: true,
                not_eligible_reasons: Vec::new(),
            },
            contents: Some(self.disk.contents()),
            ..Disk::default()
        }
    }

    fn interface(&self, port: u8) -> Interface {
        let [_, high, middle, low] = self.number.to_be_bytes();
        Interface {
            name: format!("eno{}", port + 1),
            kind: "physical".into(),
            mac_address: format!("02:00:{high:02x}:{middle:02x}:{low:02x}:{port:02x}"),
            ipv4_addresses: (port == 0)
                .then(|| format!("10.{high}.{middle}.{low}/8"))
                .into_iter()
                .collect(),
            mtu: 1500,
            speed_mbps: if port == 0 { 25_000 } else { -1 },
            has_carrier: port == 0,
            flags: ["up", "broadcast", "multicast"].map(String::from).into(),
            vendor: "0x8086".into(),
            product: "0x159b".into(),
            ..Interface::default()
        }
    }

    fn confirm(&self, warrant: &Warrant) -> Attempt<()> {
        let contents = self.disk.contents();
        let found =
            Found { identity: (&self.disk()).into(), head_is_blank: contents.blank, contents };
        warrant.covers(&found).map_err(|refusal| Fault::Final(refusal.to_string()))
    }
}

impl Machine for Imaginary {
    type Job = Writing;
    // The contents are what the disk will hold.
    type Ready = (DiskContents, Option<Box<Image>>);
    type Unsealed = DiskContents;

    async fn survey(&self) -> Survey {
        let serial = format!("SIM{:08}", self.number);
        let mut inventory = Inventory {
            hostname: format!("sim-{}", self.number),
            cpu: Cpu {
                count: self.cpus.into(),
                frequency: 2400.,
                flags: CPU_FLAGS.split_whitespace().map(String::from).collect(),
                model_name: "Imaginary CPU".into(),
                architecture: "x86_64".into(),
            },
            memory: Memory {
                physical_bytes: 128 << 30,
                usable_bytes: 126 << 30,
                physical_bytes_method: "dmidecode".into(),
            },
            system_vendor: SystemVendor {
                manufacturer: "Muster".into(),
                product_name: IMAGINARY_PRODUCT.into(),
                serial_number: serial.clone(),
                is_virtual: true,
            },
            boot: Boot { current_boot_mode: "uefi".into(), ..Boot::default() },
            interfaces: (0..4).map(|port| self.interface(port)).collect(),
            routes: vec![Route {
                interface: "eno1".into(),
                destination: "0.0.0.0".into(),
                gateway: "10.255.255.254".into(),
                family: 2,
                metric: 100,
            }],
            disks: vec![self.disk()],
            ..Inventory::default()
        };
        let mac_addresses: Vec<_> =
            inventory.interfaces.iter().map(|nic| nic.mac_address.clone()).collect();
        let network =
            self.config.static_networks.iter().find(|network| network.is_for(&mac_addresses));
        inventory.static_network = network.map(StaticNetwork::applied);
        let identity = Identity {
            board_serial: serial.clone(),
            system_serial: serial,
            mac_addresses,
            ..Identity::default()
        };
        Survey { inventory, identity }
    }

    async fn survey_without_disks(&self) -> Survey {
        let mut survey = self.survey().await;
        survey.inventory.disks.clear();
        survey
    }

    async fn latency(&self, _: String) -> std::io::Result<Duration> {
        Ok(Duration::ZERO)
    }

    async fn upload_log(&self, link: &Link) {
        let log = format!("This is the imaginary host {}, which keeps no log.\n", self.number);
        if let Err(fault) = link.upload_log(log.into()).await {
            tracing::warn!("{} cannot upload its log: {fault}", link.id);
        }
    }

    async fn changed(&self) {
        std::future::pending().await
    }

    async fn check(
        &self,
        plan: InstallPlan,
        target: Warrant,
        _: Survey,
        download: Download,
        job: &Writing,
    ) -> Attempt<Checked<Self::Ready>> {
        let (id, held) = (plan.install_id.to_string(), self.disk.contents());
        if held.install_id.as_ref() == Some(&id) {
            return Ok(Checked::Installed { note: WRITTEN.into() });
        }
        self.confirm(&target)?;
        let (mut image, job) = (None, job.download.clone());
        if self.downloads {
            image = Some(
                blocking(move || download.open(&plan.payload, &job)).await.map_err(judged)?.into(),
            );
        }
        let kept = &target.keep.partitions;
        let table =
            Signature { kind: "gpt".into(), size_bytes: DISK_BYTES, ..Signature::default() };
        let in_kept = held.signatures.iter().filter(|it| kept.iter().any(|kept| kept.holds(it)));
        let installed = DiskContents {
            blank: false,
            fingerprint: id.clone(),
            install_id: Some(id),
            signatures: std::iter::once(table).chain(in_kept.cloned()).collect(),
            partitions: kept.iter().filter_map(|kept| held.find(kept)).cloned().collect(),
        };
        Ok(Checked::Ready((installed, image)))
    }

    async fn write(&self, (installed, image): Self::Ready, job: &Writing) -> Attempt<DiskContents> {
        let kept = (!installed.partitions.is_empty()).then(|| DiskContents {
            fingerprint: "unfinished".into(),
            install_id: None,
            ..installed.clone()
        });
        self.disk.overwrite(kept, job).await?;
        if let Some(image) = image {
            blocking(move || image.verify()).await.map_err(judged)?;
        }
        Ok(installed)
    }

    async fn seal(&self, installed: DiskContents) -> Attempt<String> {
        self.disk.hold(installed).map(|()| WRITTEN.into())
    }

    async fn boot_disk(&self, last_words: impl Future<Output = ()> + Send) {
        last_words.await;
        tracing::info!("sim-{} boots its disk", self.number);
    }

    async fn erase(&self, warrant: Warrant, overseer: &impl Overseer) -> Attempt<Receipt> {
        self.confirm(&warrant)?;
        overseer.begin().await?;
        tracing::info!("sim-{} erases its disk", self.number);
        let job = Writing::default();
        supervise(self.disk.overwrite(None, &job), &job, overseer).await?;
        Ok(Receipt {
            method: "imagined".into(),
            erased_bytes: DISK_BYTES,
            verification: "none".into(),
        })
    }

    async fn play_installed_system(&self, link: &Link, bundle: &InstallBundle) -> bool {
        if bundle.first_boot != FirstBootKind::None
            && let Err(fault) = insist(|| link.call_back(bundle)).await
        {
            tracing::warn!("{} cannot call back: {fault}", link.id);
        }
        let (link, bundle, machine) = (link.clone(), bundle.clone(), self.survey().await.inventory);
        *self.system.lock().await = Some(System { link, bundle, machine }.into());
        true
    }
}
