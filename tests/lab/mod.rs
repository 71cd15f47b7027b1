//! One test's world: a folder and a network of its own, a service, a web server and machines.

mod browser;
mod containers;
mod control_plane;
mod diagnosis;
mod images;
mod ipmi;
mod kubernetes;
mod neighbour;
mod page;
mod process;
mod proxy;
mod qemu;
mod redfish;
mod registry;
mod replicas;
mod site;
mod stock;
mod tray;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use browser::{Browser, key};
pub use containers::{build_container_image, buildah};
pub use control_plane::release_folder;
pub use diagnosis::{overlaid, unwrapped};
pub use images::Image;
pub use ipmi::IpmiSimulator;
pub use kubernetes::Kubernetes;
pub use neighbour::Neighbour;
pub use page::{Page, code_blocks};
pub use process::{Daemon, Run};
pub use proxy::Proxy;
pub use qemu::{Disk, Firmware, Machine, Vm};
pub use redfish::RedfishMock;
pub use registry::Registry;
pub use site::{Agent, SERVICE, Site};
pub use stock::{Stock, client_tool, upstream};

/// The lab's host, as QEMU's user network shows it to a guest.
pub const HOST: &str = "10.0.2.2";

/// Generous, because it is reached only by a test that fails.
const PATIENCE: Duration = Duration::from_secs(1200);

fn patience() -> Duration {
    std::env::var("MUSTER_TEST_PATIENCE")
        .map_or(PATIENCE, |s| Duration::from_secs(s.parse().unwrap()))
}

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The commits of the releases that tests/released has fixtures of.
pub fn releases() -> Vec<String> {
    let files = std::fs::read_dir(workspace().join("tests/released")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let commits: Vec<_> =
        names.filter_map(|it| Some(it.strip_suffix(".tar.zst")?.into())).collect();
    assert!(!commits.is_empty(), "no release is recorded");
    commits
}

thread_local! {
    static PROGRAMS: RefCell<PathBuf> = RefCell::new(
        std::env::var_os("MUSTER_PROGRAMS").map_or_else(|| workspace().join("target/release"), PathBuf::from),
    );
}

/// The folder that `scripts/test` built Muster's programs in, unless this test has named another.
pub fn programs() -> PathBuf {
    PROGRAMS.with_borrow(PathBuf::clone)
}

pub fn use_programs(folder: &Path) {
    PROGRAMS.set(folder.into());
}

/// One of Muster's programs.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(programs().join(name));
    // The tests may themselves run in a pod, whose cluster is not theirs.
    command.env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// Tries `attempt` until it gives a value, and fails with its last complaint if it never does.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let (start, patience) = (Instant::now(), patience());
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(complaint) => assert!(start.elapsed() < patience, "gave up waiting: {complaint}"),
        }
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(2)),
        );
    }
}

/// Waits until the text that `read` gives holds `wanted`, and returns it.
#[track_caller]
pub fn eventually_says(wanted: &str, mut read: impl FnMut() -> String) -> String {
    eventually(|| {
        let text = read();
        if text.contains(wanted) { Ok(text) } else { Err(format!("{wanted:?} is not in:\n{text}")) }
    })
}

/// A test's folder. That of a test that fails is kept.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("muster-lab-").tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the lab's logs and disks are kept in {}", self.0.path().display());
        }
    }
}

/// Moves this thread, and all that it starts from now on, to a network that holds nothing but the lab.
#[allow(unsafe_code)]
pub fn isolate_network() {
    // SAFETY: the call takes no pointer, and changes only this thread's view of the network.
    let result = unsafe { libc::unshare(libc::CLONE_NEWNET) };
    assert_eq!(result, 0, "cannot make a network namespace; run the tests with scripts/test");
    ip("link set lo up");
    ip(&format!("address add {HOST}/32 dev lo"));
}

/// Gives this thread, and all that it starts from now on, mounts of its own.
#[allow(unsafe_code)]
pub fn isolate_mounts() {
    // SAFETY: the call takes no pointer, and changes only this thread's view of the mounts.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNS) }, 0);
    Command::new("mount").args(["--make-rprivate", "/"]).succeed();
}

pub fn ip(arguments: &str) -> String {
    Command::new("ip").args(arguments.split(' ')).succeed()
}
