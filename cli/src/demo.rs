//! `muster demo`: a throwaway service on loopback, with imaginary hosts behind mock BMCs.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use muster_redfish::mock::{Boot, MockBmc, MockOptions, PASSWORD, USERNAME};
use muster_service::Options;
use rustix::process::{Signal, set_parent_process_death_signal};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::output::print;
use crate::{image, places, serve};

/// The machines with a BMC. The last one's row has the wrong password, so that there is something to look into.
const RACK: usize = 12;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to serve the console
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    listen: String,
}

pub(crate) async fn run(Arguments { listen }: Arguments) -> anyhow::Result<()> {
    let agent = places::beside_program(image::AGENT)?;
    ensure!(
        agent.exists(),
        "the imaginary hosts need {}; install muster-agent there",
        agent.display()
    );
    let folder = tempfile::Builder::new().prefix("muster-demo-").tempdir()?;
    let mut options = Options::new(folder.path().join("data"));
    (options.listen, options.media_listen) = (listen, Some("127.0.0.1:0".into()));
    options.mdns = false;
    options.base_images = image::find_or_build(&options.base_image_absence);
    let demo = Demo { folder: folder.path(), agent };
    tokio::select! {
        biased;
        outcome = muster_service::serve(options, serve::stop_signal()?) => outcome,
        outcome = demo.play() => outcome,
    }
}

/// A disk with one EFI system partition, which holds nothing.
fn empty_system() -> Vec<u8> {
    let mut disk = vec![0; 2 << 20];
    disk[..2].copy_from_slice(b"\xeb\xfe");
    disk[446..462].copy_from_slice(b"\x80\0\0\0\xef\0\0\0\0\x08\0\0\0\x08\0\0");
    disk[510..512].copy_from_slice(b"\x55\xaa");
    disk
}

struct Demo<'a> {
    folder: &'a Path,
    agent: PathBuf,
}

impl Demo<'_> {
    #[allow(unsafe_code, reason = "only the child can ask for a signal at its parent's death")]
    fn command(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(self.folder).kill_on_drop(true);
        command.env("KUBECONFIG", "data/kubeconfig").stdin(Stdio::null());
        // Ctrl-C is for the service, which takes these along when it ends.
        command.process_group(0);
        // SAFETY: it makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(proxy);
        }
        command
    }

    async fn muster(&self, arguments: &str) -> anyhow::Result<String> {
        let ended = self.command(Path::new("/proc/self/exe"), arguments).output().await?;
        ensure!(
            ended.status.success(),
            "muster {arguments}: {}",
            String::from_utf8_lossy(&ended.stderr)
        );
        Ok(String::from_utf8(ended.stdout)?)
    }

    fn boot(&self, number: usize, count: usize) -> anyhow::Result<Child> {
        let (cpus, seconds) = (32 << (number % 2), 8 + 4 * (number % 5));
        let arguments = format!(
            "simulate --config config.json --disks . --resident --join --first {number} --hosts {count} --cpus {cpus} --write-seconds {seconds}"
        );
        self.command(&self.agent, &arguments)
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start muster-agent")
    }

    /// Ends only by failing.
    async fn play(&self) -> anyhow::Result<()> {
        let (web, system) = (TcpListener::bind("127.0.0.1:0").await?, empty_system());
        let (address, sum) = (web.local_addr()?, hex::encode(Sha256::digest(&system)));
        tokio::spawn(axum::serve(web, axum::Router::new().fallback(async || system)).into_future());
        while !self.folder.join("data/kubeconfig").exists() {
            sleep(Duration::from_millis(50)).await;
        }
        let link = self.muster("console --sign-in").await?;
        print(&format!(
            "Open this, and accept the browser's warning about the certificate:\n\n  {link}\nFor muster and kubectl:\n\n  export KUBECONFIG={}\n\n\
             Every machine is imaginary, and no disk is written. Ctrl-C ends it, and deletes all of it.\n",
            self.folder.join("data/kubeconfig").display()
        ))?;
        for name in ["debian", "ubuntu"] {
            let image = format!("--image http://{address}/{name}.raw --checksum sha256:{sum}");
            self.muster(&format!("profile create {name} {image} --resident")).await?;
        }
        self.muster("infraenv create lab --profile debian").await?;
        std::fs::write(self.folder.join("config.json"), self.muster("infraenv config lab").await?)?;
        let data = json!({"fingerprint": "v1-demo", "signatures": [
            {"type": "gpt", "sizeBytes": 960_000_000_000_u64},
            {"type": "xfs", "partition": 1, "startBytes": 1 << 20, "sizeBytes": 700_000_000_000_u64, "label": "postgres"},
        ]});
        std::fs::write(self.folder.join(format!("{RACK}.json")), data.to_string())?;
        let _without_bmcs = self.boot(RACK, 3)?;

        let (mut bmcs, mut list) =
            (Vec::new(), String::from("hostname,mac,bmc,username,password,label:rack\n"));
        for number in 0..RACK {
            let mut machine = MockOptions::default();
            machine.mac = format!("02:00:00:00:{number:02x}:00");
            machine.serial_number = format!("SIM{number:08}");
            machine.uuid = format!("00000000-1111-2222-3333-{number:012}");
            let (mac, bmc) = (machine.mac.clone(), MockBmc::start(machine).await?);
            let password = if number + 1 < RACK { PASSWORD } else { "wrong" };
            list += &format!(
                "rack4-{:02},{mac},{},{USERNAME},{password},r4\n",
                number + 1,
                bmc.address()
            );
            bmcs.push(bmc);
        }
        // The first half is installed hands off, and the rest waits for the visitor.
        let half = Vec::from_iter(list.lines().take(1 + RACK / 2)).join("\n");
        let rest =
            Vec::from_iter(list.lines().take(1).chain(list.lines().skip(1 + RACK / 2))).join("\n");
        for (rows, flags) in [(half, "--yes"), (rest, "--yes --no-approve")] {
            std::fs::write(self.folder.join("rack.csv"), rows)?;
            self.muster(&format!("import rack.csv --infraenv lab --wait 0 {flags}")).await?;
        }
        self.follow_power(&bmcs).await
    }

    /// Runs a machine's imaginary host from when its BMC boots it from the ISO until its power is cut.
    async fn follow_power(&self, bmcs: &[MockBmc]) -> anyhow::Result<()> {
        let mut hosts = Vec::from_iter(bmcs.iter().map(|_| (0, None)));
        loop {
            for (number, (bmc, (boots, host))) in bmcs.iter().zip(&mut hosts).enumerate() {
                let truth = bmc.truth();
                if std::mem::replace(boots, truth.boots.len()) != *boots || !truth.running {
                    let is_iso = truth.running && matches!(truth.boots.last(), Some(Boot::Iso(_)));
                    *host = is_iso.then(|| self.boot(number, 1)).transpose()?;
                }
            }
            sleep(Duration::from_millis(200)).await;
        }
    }
}
