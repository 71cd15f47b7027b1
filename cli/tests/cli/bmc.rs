use std::process::{Output, Stdio};
use std::time::Duration;

use muster_redfish::mock::{Boot, Fault, MockBmc, MockOptions, PASSWORD, Quirk, USERNAME};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

/// Never fetched: the mock only notes it.
const ISO: &str = "http://127.0.0.1/0123456789abcdef/discovery.iso";

struct Rig {
    mock: MockBmc,
    address: String,
    folder: TempDir,
}

impl Rig {
    async fn new(quirks: &[Quirk]) -> Self {
        let mut options = MockOptions::default();
        (options.quirks, options.running) = (quirks.to_vec(), true);
        let mock = MockBmc::start(options).await.unwrap();
        let rig = Self { address: mock.address(), mock, folder: tempfile::tempdir().unwrap() };
        rig.set_password(format!("{PASSWORD}\r\n"));
        rig
    }

    fn set_password(&self, text: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join("password"), text).unwrap();
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command
            .arg("bmc")
            .args(words.split(' '))
            .current_dir(&self.folder)
            .env("MUSTER_LOG", "trace");
        command.args([
            "--address",
            &self.address,
            "--username",
            USERNAME,
            "--password-file",
            "password",
        ]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    /// Every run must end its session, and keep secrets out of even its most verbose log.
    fn judge(&self, output: Output, succeeds: bool) -> String {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.success(), succeeds, "{stdout}{stderr}");
        assert_no_secret(&format!("{stdout}{stderr}"));
        assert_eq!(self.mock.truth().open_sessions, 0);
        if succeeds {
            stdout
        } else {
            stderr.lines().find(|line| line.starts_with("error: ")).unwrap().to_owned()
        }
    }

    async fn succeeds(&self, words: &str) -> String {
        self.judge(self.command(words).output().await.unwrap(), true)
    }

    async fn fails(&self, words: &str, cause: &str) {
        let error = self.judge(self.command(words).output().await.unwrap(), false);
        assert!(error.contains(cause), "{words}: {error}");
    }

    fn recording(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("record.json")).unwrap()
    }
}

fn assert_no_secret(text: &str) {
    for secret in [PASSWORD, "mock-session-token", "0123456789abcdef"] {
        assert!(!text.contains(secret), "{secret} is in {text}");
    }
}

#[tokio::test]
async fn boot_starts_the_iso_and_eject_returns_to_the_disk() {
    let rig = Rig::new(&[Quirk::IgnoresOnce]).await;
    assert!(
        rig.succeeds(&format!("boot --iso {ISO} --boot-mode legacy"))
            .await
            .contains("--boot-from-disk")
    );
    assert_eq!(rig.mock.truth().boots, [Boot::Iso(ISO.into())]);
    let info = rig.succeeds("info").await;
    assert!(info.contains("CD: http://127.0.0.1/***") && info.contains("Legacy"), "{info}");
    rig.succeeds("eject").await;
    assert!(rig.mock.truth().mounted.is_empty());
    rig.succeeds("eject --boot-from-disk").await;
    assert_eq!(rig.mock.reboot(), Boot::Disk);
}

#[tokio::test]
async fn what_is_printed_about_the_next_boot_is_what_the_bmc_took() {
    let rig = Rig::new(&[Quirk::NoLastingOverride]).await;
    assert!(
        rig.succeeds("eject --boot-from-disk --boot-mode legacy")
            .await
            .contains("no lasting override")
    );
    assert!(rig.succeeds(&format!("boot --iso {ISO}")).await.contains("Legacy mode"));
    rig.mock.set_faults(&[Fault::RefusesDiskBoot]);
    let said = rig.succeeds("eject --boot-from-disk").await;
    assert!(said.contains("own boot order") && !said.contains("will boot"), "{said}");
}

#[tokio::test]
async fn power_prints_the_state_that_it_reached() {
    let rig = Rig::new(&[]).await;
    for (words, state) in [
        ("power", "On"),
        ("power off", "Off"),
        ("power on", "On"),
        ("power restart", "On"),
        ("power reboot", "On"),
        ("power reset", "On"),
        ("power shutdown", "Off"),
    ] {
        assert_eq!(rig.succeeds(words).await.trim(), state);
    }
    assert_eq!(
        rig.mock.truth().resets,
        ["ForceOff", "On", "ForceOff", "On", "GracefulRestart", "ForceRestart", "GracefulShutdown"]
    );
}

#[tokio::test]
async fn info_and_check_change_nothing() {
    let rig = Rig::new(&[Quirk::MediaDisabled]).await;
    let info: Value =
        serde_json::from_str(&rig.succeeds("info --json --basic-auth").await).unwrap();
    assert_eq!(info["identity"]["serialNumber"], "MOCK0001");
    assert_eq!(info["hardware"]["nics"][0]["mac"], "52:54:00:00:00:01");
    let report =
        rig.succeeds(&format!("check --iso http://{}/absent.iso", rig.mock.socket())).await;
    assert!(
        report.contains("switched off")
            && report.contains("BMCs need 206")
            && report.ends_with(" ready\n"),
        "{report}"
    );
    rig.fails("check --json --mac 52:54:00:00:00:02", "no port 52:54:00:00:00:02").await;
    assert!(rig.mock.truth().writes.is_empty());
}

#[tokio::test]
async fn mistakes_are_named_and_change_nothing() {
    let mut rig = Rig::new(&[]).await;
    let boot = format!("boot --iso {ISO}");
    rig.fails(&format!("{boot} --no-restart"), "running").await;
    rig.fails(&format!("{boot} --no-restart --boot-mode legacy"), "running").await;
    rig.fails(&format!("{boot} --mac 52:54:00:00:00:02"), "only 52:54:00:00:00:01").await;
    rig.fails(&format!("{boot} --fingerprint abc"), "64 hex digits").await;
    rig.fails(&format!("{boot} --ca-file password"), "CA bundle").await;
    rig.fails(&format!("{boot} --record password"), "needs a new file").await;
    rig.fails("boot --iso discovery.iso", "needs a URL").await;
    rig.set_password("\n");
    rig.fails(&boot, "on one line").await;
    rig.set_password("wrong");
    rig.fails(&boot, "rejected the user name or password").await;
    rig.address = format!("irmc://root:{PASSWORD}@{}", rig.mock.socket());
    rig.fails(&boot, "redfish-virtualmedia, idrac-virtualmedia, ilo5-virtualmedia").await;
    assert_eq!((rig.mock.truth().writes, rig.mock.truth().failed_logins), (vec![], 1));
}

#[tokio::test]
async fn a_password_file_saved_on_windows_costs_no_failed_login() {
    let rig = Rig::new(&[]).await;
    let marked = format!("\u{feff}{PASSWORD}\r\n \r\n");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.as_bytes(), &utf16] {
        rig.set_password(bytes);
        rig.succeeds("power").await;
    }
    for bytes in [&utf16[2..], b"caf\xe9"] {
        rig.set_password(bytes);
        rig.fails("power", "not UTF-8").await;
    }
    assert_eq!(rig.mock.truth().failed_logins, 0);
}

#[tokio::test]
async fn a_failure_is_recorded_without_secrets() {
    let rig = Rig::new(&[]).await;
    rig.mock.set_faults(&[Fault::RefusesInsert]);
    rig.fails(&format!("boot --iso {ISO} --record record.json"), "cannot mount").await;
    assert_no_secret(&rig.recording());
    let recording: Value = serde_json::from_str(&rig.recording()).unwrap();
    assert_eq!(recording["version"], 1);
    assert!(
        recording["exchanges"]
            .as_array()
            .unwrap()
            .iter()
            .any(|exchange| exchange["response"]["status"] == 400)
    );
}

#[tokio::test]
async fn a_silent_bmc_times_out() {
    let rig = Rig::new(&[]).await;
    rig.mock.set_faults(&[Fault::Silent]);
    rig.fails("power --timeout 1", "did not answer").await;
}

#[tokio::test]
async fn an_interrupted_command_logs_out_and_saves_its_recording() {
    let rig = Rig::new(&[]).await;
    rig.mock.set_faults(&[Fault::IgnoresPower]);
    let mut child =
        rig.command("power off --record record.json").env("MUSTER_LOG", "warn").spawn().unwrap();
    while rig.mock.truth().writes.is_empty() {
        assert!(child.try_wait().unwrap().is_none());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let pid = rustix::process::Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    assert!(rig.judge(child.wait_with_output().await.unwrap(), false).contains("interrupted"));
    assert!(rig.recording().contains("DELETE"));
}
