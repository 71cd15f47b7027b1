//! What each release left behind, opened with today's programs. `scripts/pin-release` records it in tests/released.

mod exchanges;
mod facts;
mod formats;
mod record;
mod surface;
mod upgrade;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::lab::{Agent, Daemon, RedfishMock, Run, Site, eventually, releases, workspace};

/// The label by which a recorded Agent says what state it was recorded in.
const STATE: &str = "recorded-as";

/// Runs `test` on each release, with a lab that holds its files in the folder `released`, and no service yet.
fn each_release(test: impl Fn(Site)) {
    for commit in releases() {
        eprintln!("opening the release {commit}");
        let archive = workspace().join(format!("tests/released/{commit}.tar.zst"));
        let site = Site::empty(&[]);
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--no-same-owner", "--file"]).arg(archive);
        tar.current_dir(site.path("")).succeed();
        test(site);
    }
}

fn file(site: &Site, name: &str) -> PathBuf {
    site.path("released").join(name)
}

fn read(site: &Site, name: &str) -> String {
    std::fs::read_to_string(file(site, name)).unwrap()
}

fn read_json(site: &Site, name: &str) -> Value {
    serde_json::from_str(&read(site, name)).unwrap()
}

fn copy(from: &Path, to: &Path) {
    Command::new("cp").arg("--archive").args([from, to]).succeed();
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Starts the service on the release's data folder, as if that had never left its machine.
fn upgrade_in_place(site: &mut Site) {
    copy(&file(site, "data"), &site.path("data"));
    // Without this the folder counts as a restored copy.
    let version = site.path("data/version").metadata().unwrap();
    let witness = format!("{}.{:09}\n", version.ctime(), version.ctime_nsec());
    std::fs::write(site.path("data/witness"), witness).unwrap();
    site.start_service();
    site.kubectl("config set-context --current --namespace=lab").succeed();
}

/// Every object of the kinds that `definitions` lists, and the Secrets and namespaces.
fn objects(site: &Site, definitions: &Value) -> Value {
    let kinds = items(&definitions["items"]).iter().map(|it| text(&it["metadata"]["name"]));
    let kinds = kinds.collect::<Vec<_>>().join(",");
    site.get(&format!("namespaces,secrets,{kinds} --all-namespaces --show-managed-fields"))["items"]
        .take()
}

/// The Agent that was recorded in `state`, as the release stored it.
fn recorded(site: &Site, state: &str) -> Value {
    let all = read_json(site, "objects.json");
    items(&all).iter().find(|it| it["metadata"]["labels"][STATE] == state).unwrap().clone()
}

fn host(site: &Site, state: &str) -> Agent {
    Agent { id: text(&recorded(site, state)["metadata"]["name"]).into() }
}

/// The BMC of the first imaginary host, at an address that is the same in every lab.
struct Bmc {
    mock: RedfishMock,
    address: String,
    _forwarder: Daemon,
}

impl Bmc {
    fn start(site: &Site, is_running: bool) -> Self {
        const FIXED: &str = "127.0.0.1:8001";
        let mock = RedfishMock::of_host(0, |options| options.running = is_running);
        let mut socat = Command::new("socat");
        socat.arg("TCP-LISTEN:8001,bind=127.0.0.1,fork").arg(format!("TCP:{}", mock.socket()));
        let forwarder = Daemon::start(&mut socat, &site.path("bmc.log"));
        eventually(|| std::net::TcpStream::connect(FIXED).map_err(|it| it.to_string()));
        let address = mock.address().replace(&mock.socket().to_string(), FIXED);
        Self { mock, address, _forwarder: forwarder }
    }
}
