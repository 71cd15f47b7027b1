//! OpenStack's emulator with its fake driver, which reports each change of its machine to a listener.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::routing::{get, put};
use axum::{Json, Router};
use muster_redfish::{Bmc, Credentials, Error, IfRunning, Options};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::support::{client, eventually, serve};

const CONTENT: &str = "the bytes of an ISO";
const MAC: &str = "52:54:00:00:00:01";
/// The mock's account, in bcrypt.
const ACCOUNT: &str = "operator:$2b$04$eASwUE1tlRtAGIkXkk5vs.ExOxKY20VI5J1NjQFImFeW1XAMWVOYy";

async fn start_emulator(folder: &std::path::Path, listener: &str) -> (Child, String) {
    let place = folder.display();
    let config = format!(
        "SUSHY_EMULATOR_LISTEN_IP = '127.0.0.1'\n\
         SUSHY_EMULATOR_LISTEN_PORT = 0\n\
         SUSHY_EMULATOR_FAKE_DRIVER = True\n\
         SUSHY_EMULATOR_STATE_DIR = '{place}/state'\n\
         SUSHY_EMULATOR_AUTH_FILE = '{place}/htpasswd'\n\
         EXTERNAL_NOTIFICATION_URL = 'http://{listener}/machine'\n\
         SUSHY_EMULATOR_FAKE_SYSTEMS = [{{'uuid': '11111111-1111-1111-1111-111111111111', 'name': 'w0', \
         'power_state': 'Off', 'external_notifier': True, 'nics': [{{'mac': '{MAC}'}}]}}]\n"
    );
    std::fs::write(folder.join("config"), config).unwrap();
    std::fs::write(folder.join("htpasswd"), ACCOUNT).unwrap();
    let emulator = Command::new("sushy-emulator")
        .arg("--config")
        .arg(folder.join("config"))
        .env("TMPDIR", folder)
        .env("no_proxy", "*")
        .stdout(Stdio::null())
        .stderr(std::fs::File::create(folder.join("log")).unwrap())
        .kill_on_drop(true)
        .spawn()
        .expect("run scripts/tools/sushy, and put target/tools/bin on PATH");
    let mut socket = None;
    eventually(async || {
        let log = std::fs::read_to_string(folder.join("log")).unwrap();
        assert!(!log.contains("Traceback"), "{log}");
        socket = log
            .split_once("Running on http://")
            .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
        socket.is_some()
    })
    .await;
    (emulator, format!("redfish-virtualmedia+http://{}", socket.unwrap()))
}

#[tokio::test]
async fn the_emulated_machine_starts_from_the_iso_and_is_left_to_boot_its_disk() {
    let reports = Arc::<Mutex<Vec<Value>>>::default();
    let noted = reports.clone();
    let router = Router::new().route("/discovery.iso", get(async || CONTENT)).route(
        "/machine",
        put(async move |Json(machine): Json<Value>| noted.lock().unwrap().push(machine)),
    );
    let server = serve(router).await;
    let folder = tempfile::tempdir().unwrap();
    let (_emulator, address) = start_emulator(folder.path(), &server).await;

    let mut stranger = Bmc::new(
        address.parse().unwrap(),
        Credentials::new("operator", "wrong"),
        Options::default(),
    )
    .unwrap();
    assert!(matches!(stranger.identity().await, Err(Error::Credentials)));

    let mut bmc = client(&address, |options| {
        options.boot_mac = MAC.parse().ok();
        (options.timing.pause, options.timing.power) =
            (Duration::from_millis(500), Duration::from_secs(120));
    });
    assert_eq!(bmc.check(None).await.unwrap().obstacles, [""; 0]);
    assert_eq!(bmc.hardware().await.unwrap().nics[0].mac.to_string(), MAC);
    let missing = bmc
        .boot_iso(&format!("http://{server}/missing.iso").parse().unwrap(), IfRunning::Refuse)
        .await;
    assert!(matches!(missing, Err(Error::Refused(_))), "{missing:?}");

    let booted = bmc
        .boot_iso(&format!("http://{server}/discovery.iso").parse().unwrap(), IfRunning::Refuse)
        .await
        .unwrap();
    assert!(booted.override_persists);
    let started = reports
        .lock()
        .unwrap()
        .iter()
        .find(|machine| machine["power_state"] == "On")
        .cloned()
        .unwrap();
    assert_eq!(started["boot_device"], "Cd");
    assert_eq!(
        std::fs::read_to_string(started["boot_image"]["Cd"][0].as_str().unwrap()).unwrap(),
        CONTENT
    );

    bmc.boot_from_disk().await.unwrap();
    let last = reports.lock().unwrap().pop().unwrap();
    assert!(
        last["boot_device"] == "Hdd"
            && last["power_state"] == "On"
            && last["boot_image"]["Cd"][0].is_null(),
        "{last}"
    );
    assert!(bmc.media().await.unwrap().iter().all(|media| !media.inserted));
}
