//! The executor and the real writer on a loop device, for a service that follows a script.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster_assisted_api::config::Secret;
use muster_assisted_api::orders::{FirstBootKind, Receipt, Warrant};
use muster_assisted_api::plan::{FirstBoot, InstallPlan, Payload};
use muster_writer::Job;
use muster_writer::contents::{Contents, DiskReader, probe};
use reqwest::Client;
use uuid::Uuid;

use super::{Orderer, Overseer, execute};
use crate::inventory::{self, Survey};
use crate::machine::{Checked, Machine, ThisMachine};
use crate::service::{Attempt, Fault, Link};

/// A machine whose only disk is a loop device, which holds a filesystem at first.
struct Bench {
    real: ThisMachine,
    folder: tempfile::TempDir,
    node: String,
    /// The next write ends as if its download had broken at the last byte.
    breaks_once: AtomicBool,
}

fn shell(folder: &tempfile::TempDir, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Bench {
    fn new() -> Self {
        Self::made_by("echo 2048, | sfdisk -q image; mkfs.ext4 -q disk")
    }

    /// `script` prepares the files `image` and `disk`.
    fn made_by(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        shell(&folder, &format!("head -c 24M /dev/urandom >image; truncate -s 64M disk; {script}"));
        let node = shell(&folder, "losetup --find --show disk");
        Self { real: ThisMachine::new(Vec::new(), None), folder, node, breaks_once: false.into() }
    }

    fn contents(&self) -> Contents {
        probe(&DiskReader::open(&self.node).unwrap()).unwrap()
    }

    /// Serves the image. A server that `stalls` sends half of it, and keeps the connection open.
    fn serve(&self, stalls: bool) -> Payload {
        let image = std::fs::read(self.folder.path().join("image")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Secret::new(format!("http://{}/image", listener.local_addr().unwrap()));
        std::thread::spawn(move || {
            let mut open = Vec::new();
            for mut client in listener.incoming().map(Result::unwrap) {
                BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", image.len());
                let body = &image[..image.len() / if stalls { 2 } else { 1 }];
                let _ = client.write_all(&[head.as_bytes(), body].concat());
                open.push(client);
            }
        });
        Payload {
            url,
            checksum: format!("sha256:{}", &shell(&self.folder, "sha256sum image")[..64]),
        }
    }

    /// A service that refuses the call `refuses`.
    async fn script(&self, refuses: &'static str) -> Script {
        let inventory = self.survey().await.inventory;
        let mut target = Warrant::default();
        target.disk.identity = (&inventory.disks[0]).into();
        target.disk.fingerprint = inventory::wire_contents(&self.contents()).fingerprint;
        let plan = InstallPlan {
            install_id: Uuid::new_v4(),
            targets: vec![target],
            payload: self.serve(refuses == "progress"),
            first_boot: FirstBoot { kind: FirstBootKind::None, ..FirstBoot::default() },
            architecture: inventory.cpu.architecture,
        };
        Script { plan, refuses, calls: Mutex::default() }
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["--detach", &self.node]).status();
    }
}

impl Machine for Bench {
    type Job = Job;
    type Ready = <ThisMachine as Machine>::Ready;
    type Unsealed = <ThisMachine as Machine>::Unsealed;

    async fn survey(&self) -> Survey {
        let mut survey = self.survey_without_disks().await;
        let disk = inventory::describe_disk(std::fs::metadata(&self.node).unwrap().rdev());
        survey.inventory.disks = vec![disk.unwrap()];
        survey
    }

    async fn survey_without_disks(&self) -> Survey {
        Survey { inventory: Default::default(), identity: Default::default() }
    }

    async fn check(
        &self,
        plan: InstallPlan,
        target: Warrant,
        survey: Survey,
        client: super::Download,
        job: &Job,
    ) -> Attempt<Checked<Self::Ready>> {
        self.real.check(plan, target, survey, client, job).await
    }

    async fn write(&self, ready: Self::Ready, job: &Job) -> Attempt<Self::Unsealed> {
        let unsealed = self.real.write(ready, job).await?;
        match self.breaks_once.swap(false, Ordering::Relaxed) {
            true => Err(Fault::Passing("the download broke".into())),
            false => Ok(unsealed),
        }
    }

    async fn seal(&self, disk: Self::Unsealed) -> Attempt<String> {
        self.real.seal(disk).await
    }

    async fn boot_disk(&self, last_words: impl Future<Output = ()> + Send) {
        last_words.await;
    }

    async fn changed(&self) {
        unreachable!()
    }

    async fn latency(&self, _: String) -> std::io::Result<Duration> {
        unreachable!()
    }

    async fn upload_log(&self, _: &Link) {
        unreachable!()
    }

    async fn erase(&self, _: Warrant, _: &impl Overseer) -> Attempt<Receipt> {
        unreachable!()
    }
}

struct Script {
    plan: InstallPlan,
    refuses: &'static str,
    calls: Mutex<Vec<&'static str>>,
}

impl Script {
    fn answer(&self, call: &'static str) -> Attempt<()> {
        // How many of these there are depends on the disk's speed.
        if call != "progress" {
            self.calls.lock().unwrap().push(call);
        }
        if call == self.refuses { Err(Fault::Final("it was reset".into())) } else { Ok(()) }
    }

    fn take_calls(&self) -> String {
        std::mem::take(&mut *self.calls.lock().unwrap()).join(" ")
    }
}

impl Overseer for Script {
    async fn begin(&self) -> Attempt<()> {
        self.answer("begin")
    }

    async fn progress(&self, _: &str, percent: u8) -> Attempt<()> {
        if percent == 0 { Ok(()) } else { self.answer("progress") }
    }
}

impl Orderer for Script {
    fn host_id(&self) -> Uuid {
        Uuid::nil()
    }

    async fn plan(&self) -> Attempt<(InstallPlan, super::Download)> {
        Ok((
            self.plan.clone(),
            Client::builder().no_proxy().tls_certs_only([]).build().unwrap().into(),
        ))
    }

    async fn confirm(&self) -> Attempt<()> {
        self.answer("confirm")
    }

    async fn retrying(&self, _: &str) -> Attempt<()> {
        self.answer("retrying")
    }

    async fn written(&self, _: &str) -> Attempt<()> {
        self.answer("written")
    }

    async fn failed(&self, _: &str) {
        self.answer("failed").unwrap();
    }

    async fn farewell(&self) {
        self.answer("farewell").unwrap();
    }
}

#[tokio::test]
async fn an_install_that_is_ended_after_its_first_write_leaves_nothing_to_boot() {
    for (refuses, calls) in [("progress", "begin failed"), ("confirm", "begin confirm failed")] {
        let bench = Bench::new();
        let script = bench.script(refuses).await;
        let why = execute(&bench, &script).await.unwrap_err().to_string();
        assert!(why.contains("it was reset") && why.contains("does not boot"), "{why}");
        assert_eq!(script.take_calls(), calls);
        let contents = bench.contents();
        assert!(contents.head_is_blank && contents.install_id.is_none(), "{refuses}");
    }
}

#[tokio::test]
async fn what_is_refused_before_the_first_write_changes_no_byte() {
    type Change = fn(&mut Script);
    let cases: [(Change, &str); 5] = [
        (|script| script.plan.targets.push(Warrant::default()), "is not there"),
        (|script| script.refuses = "begin", "it was reset"),
        (|script| script.plan.architecture = "aarch64".into(), "is for aarch64"),
        (|script| script.plan.targets.resize(3, Warrant::default()), "names 3 disks"),
        (|script| script.plan.targets[0].disk.fingerprint.clear(), "has changed"),
    ];
    let bench = Bench::new();
    let before = std::fs::read(&bench.node).unwrap();
    for (change, cause) in cases {
        let mut script = bench.script("").await;
        change(&mut script);
        let why = execute(&bench, &script).await.unwrap_err().to_string();
        assert!(why.starts_with("nothing was written") && why.contains(cause), "{why}");
        assert!(std::fs::read(&bench.node).unwrap() == before, "{cause}");
    }
}

#[tokio::test]
async fn a_broken_write_starts_over_and_a_finished_one_is_not_repeated() {
    let bench = Bench::new();
    bench.breaks_once.store(true, Ordering::Relaxed);
    let script = bench.script("").await;
    execute(&bench, &script).await.unwrap();
    assert_eq!(script.take_calls(), "begin retrying begin confirm written farewell");
    assert_eq!(bench.contents().install_id, Some(script.plan.install_id.to_string()));

    execute(&bench, &script).await.unwrap();
    assert_eq!(script.take_calls(), "written farewell");
}

/// The image's filesystem is labelled `system`. The disk's last partition has one with `label`, and starts at `mib`.
fn with_data_partition(mib: u32, label: &str) -> Bench {
    Bench::made_by(&format!(
        "sgdisk -n 1:1M:+1M -n 2:2M:0 -c 2:root image; mkfs.ext4 -qF -L system -E offset=2097152 image 16M
         sgdisk -n 1:1M:+8M -n 2:{mib}M:0 -c 2:data disk
         head -c 20M /dev/urandom | dd of=disk bs=1M seek={mib} conv=notrunc
         mkfs.ext4 -qF -L {label} -E nodiscard,offset=$(({mib} << 20)) disk 16M"
    ))
}

impl Bench {
    async fn script_that_keeps(&self, refuses: &'static str) -> Script {
        let mut script = self.script(refuses).await;
        let mut partitions = inventory::wire_contents(&self.contents()).partitions;
        partitions.retain(|partition| partition.label == "data");
        script.plan.targets[0].keep.partitions = partitions;
        script
    }

    /// The partition's entry but for its number, and a hash of its bytes.
    fn data_partition(&self) -> String {
        let node = &self.node;
        let script = format!(
            "sgdisk -v {node} | grep 'No problems' | cut -c-11; sfdisk -d {node} | grep '\"data\"' | cut -d: -f2
             dd if={node} iflag=direct bs=1M skip=40 | head -c -16896 | sha256sum"
        );
        shell(&self.folder, &script)
    }
}

#[tokio::test]
async fn a_kept_partition_outlasts_a_stopped_install_its_resumption_and_a_reinstall() {
    let bench = with_data_partition(40, "precious");
    let before = bench.data_partition();
    assert_eq!(before.lines().count(), 3, "{before}");
    let mut script = bench.script_that_keeps("confirm").await;
    execute(&bench, &script).await.unwrap_err();
    assert_eq!((bench.data_partition(), bench.contents().partitions.len()), (before.clone(), 1));

    script.refuses = "";
    assert!(execute(&bench, &script).await.unwrap_err().to_string().contains("has changed"));
    script.plan.targets[0].begun = true;
    execute(&bench, &script).await.unwrap();
    assert_eq!(bench.data_partition(), before);

    let mut again = bench.script_that_keeps("").await;
    again.plan.targets[0].replaces = vec![script.plan.install_id.to_string()];
    bench.breaks_once.store(true, Ordering::Relaxed);
    execute(&bench, &again).await.unwrap();
    let contents = bench.contents();
    assert_eq!(contents.install_id, Some(again.plan.install_id.to_string()));
    assert_eq!(Vec::from_iter(contents.partitions.iter().map(|it| it.number)), [1, 2, 3, 128]);
    assert_eq!(bench.data_partition(), before);
}

#[tokio::test]
async fn the_agent_itself_refuses_what_it_cannot_keep() {
    for (mib, label, cause) in
        [(20, "precious", "would overlap"), (26, "precious", "no room"), (40, "root", "label root")]
    {
        let bench = with_data_partition(mib, label);
        let before = std::fs::read(&bench.node).unwrap();
        let why =
            execute(&bench, &bench.script_that_keeps("").await).await.unwrap_err().to_string();
        assert!(why.starts_with("nothing was written") && why.contains(cause), "{why}");
        assert!(std::fs::read(&bench.node).unwrap() == before, "{cause}");
    }
    // This label shows only once the image is on the disk.
    let bench = with_data_partition(40, "system");
    let before = bench.data_partition();
    let why = execute(&bench, &bench.script_that_keeps("").await).await.unwrap_err().to_string();
    assert!(why.contains("label system") && why.contains("does not boot"), "{why}");
    assert_eq!((bench.data_partition(), bench.contents().partitions.len()), (before, 1));
}
