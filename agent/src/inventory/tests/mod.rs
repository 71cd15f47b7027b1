//! Tests on captured machines, on this machine, and on loop devices.

mod as_root;
mod disks;
mod machine;
mod witnesses;

use std::path::{Path, PathBuf};
use std::process::Command;

use muster_assisted_api::inventory::{Disk, Inventory};

use super::facts::{Capture, Device, Reading};
use super::{interpret, load};

fn fixture(machine: &str, file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(machine).join(file)
}

fn captured(machine: &str) -> Capture {
    load(&fixture(machine, "capture.json")).unwrap()
}

fn inventory(capture: &Capture) -> Inventory {
    interpret::machine(capture).inventory
}

fn disks_with(capture: &Capture, serial: &str) -> Vec<Disk> {
    inventory(capture).disks.into_iter().filter(|disk| disk.serial == serial).collect()
}

#[track_caller]
fn disk(capture: &Capture, serial: &str) -> Disk {
    let [disk] = disks_with(capture, serial).try_into().unwrap();
    disk
}

/// The path in sysfs of the one device with this name.
#[track_caller]
fn path_of(capture: &Capture, name: &str) -> String {
    let paths: Vec<_> =
        capture.devices.keys().filter(|path| path.ends_with(&format!("/{name}"))).collect();
    assert_eq!(paths.len(), 1, "{name}");
    paths[0].clone()
}

#[track_caller]
fn device<'a>(capture: &'a mut Capture, name: &str) -> &'a mut Device {
    let path = path_of(capture, name);
    capture.devices.get_mut(&path).unwrap()
}

#[track_caller]
fn set(capture: &mut Capture, name: &str, attribute: &str, value: &str) {
    device(capture, name).attributes.0.insert(attribute.into(), Reading::Value(value.into()));
}

fn set_file(capture: &mut Capture, path: &str, value: &str) {
    capture.files.0.insert(path.into(), Reading::Value(value.into()));
}

fn denied<T>() -> Reading<T> {
    Reading::Unreadable { unreadable: "Permission denied".into() }
}

#[track_caller]
fn output(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
fn a_file_that_is_no_usable_capture_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("capture.json");
    let an_inventory = serde_json::to_string(&Inventory::default()).unwrap();
    for (content, cause) in [
        ("", "not the output of"),
        (&an_inventory, "not the output of"),
        (r#"{"capture_version": 2}"#, "it has version 2"),
        (r#"{"capture_version": 1, "devices": 7}"#, "damaged"),
    ] {
        std::fs::write(&path, content).unwrap();
        let error = load(&path).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    std::fs::File::create(&path).unwrap().set_len(super::LARGEST_CAPTURE + 1).unwrap();
    assert!(load(&path).unwrap_err().to_string().contains("larger than"));
}

#[test]
fn a_saved_capture_gives_the_same_machine_as_the_live_one() {
    let live = super::capture::machine();
    let saved = serde_json::from_str(&serde_json::to_string(&live).unwrap()).unwrap();
    assert_eq!(interpret::machine(&saved), interpret::machine(&live));
}

#[test]
fn no_garbled_fact_causes_a_panic_or_loses_the_other_disks() {
    let original = captured("server");
    let lengths = [0, 1, 3, 9, 21, 100];
    for (round, length) in lengths.into_iter().cycle().take(60).enumerate() {
        let mut capture = original.clone();
        let untouched = path_of(&capture, &disk(&capture, "S5Y1NX0R").name);
        let devices = capture.devices.iter_mut().filter(|(path, _)| !untouched.starts_with(*path));
        let attributes = devices
            .flat_map(|(_, device)| device.attributes.0.values_mut())
            .chain(capture.files.0.values_mut());
        let texts = attributes.filter_map(|reading| {
            if let Reading::Value(text) = reading { Some(text) } else { None }
        });
        for text in texts.skip(round % 5).step_by(5) {
            *text = match round % 4 {
                0 => text.chars().take(2 * length).collect(),
                1 => "ff".repeat(length),
                2 => format!("0x{}", "€".repeat(length)),
                _ => u64::MAX.to_string(),
            };
        }
        assert_eq!(disk(&capture, "S5Y1NX0R").size_bytes, 2 << 30);
    }
}
