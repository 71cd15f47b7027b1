use base64::prelude::{BASE64_STANDARD, Engine};
use muster_writer::first_boot::{File, FirstBoot, FirstBootError, Kind};
use serde_json::{Value, json};

use crate::support::{DEBIAN, FileDisk, GIB, KEY, first_boot, rack, run_with};

const OWN: &str = r#"{"ignition": {"version": "3.3.0"}, "passwd": {"users": [{"name": "alice"}]}}"#;

pub fn script(name: &str) -> String {
    format!(
        "label: gpt\nstart=1MiB, size=1MiB, type=U\nstart=2MiB, size=128MiB, name={name}\nstart=130MiB, size=8MiB, name=root\n"
    )
}

pub fn data() -> FirstBoot {
    let mut data = first_boot(Kind::Ignition);
    data.network = rack();
    data.files = vec![File::new(
        "/etc/systemd/system/muster-booted.service",
        0o644,
        "[Install]\nWantedBy=multi-user.target\n",
    )];
    data.units = vec!["muster-booted.service".into()];
    data.user_data = OWN.into();
    data
}

fn image(name: &str) -> FileDisk {
    let disk = FileDisk::partitioned(GIB / 4, 512, &script(name));
    disk.file.set_len(GIB).unwrap();
    disk
}

fn validated(config: &[u8]) -> Value {
    assert_eq!(run_with(&["ignition-validate", "-"], config), "");
    serde_json::from_slice(config).unwrap()
}

fn embedded(resource: &Value) -> Vec<u8> {
    BASE64_STANDARD
        .decode(resource["source"].as_str().unwrap().strip_prefix("data:;base64,").unwrap())
        .unwrap()
}

#[test]
fn the_config_merges_the_users_with_ours_and_suits_the_image() {
    let families = [
        ("boot", "/etc/NetworkManager/system-connections/muster-bond0.nmconnection", 0o600),
        ("OEM", "/etc/systemd/network/10-muster-bond0.netdev", 0o644),
    ];
    for (name, network_file, mode) in families {
        let config = validated(image(name).plan(&data()).unwrap().ignition_config().unwrap());
        let [theirs, ours] = config["ignition"]["config"]["merge"].as_array().unwrap().as_slice()
        else {
            panic!("{config}")
        };
        assert_eq!(embedded(theirs), OWN.as_bytes());

        let ours = validated(&embedded(ours));
        let file = |path: &str| {
            ours["storage"]["files"]
                .as_array()
                .unwrap()
                .iter()
                .find(|file| file["path"] == path)
                .expect(path)
        };
        assert_eq!(embedded(&file("/etc/hostname")["contents"]), b"worker-0.example.test\n");
        assert_eq!(file(network_file)["mode"], mode);
        assert_eq!(ours["passwd"]["users"], json!([{"name": "core", "sshAuthorizedKeys": [KEY]}]));
        assert_eq!(
            ours["systemd"]["units"],
            json!([{"name": "muster-booted.service", "enabled": true}])
        );
    }
}

#[test]
fn repeated_keys_units_and_paths_still_give_a_valid_config() {
    let mut data = data();
    data.user_data.clear();
    data.ssh_keys.push(KEY.into());
    data.units.push("muster-booted.service".into());
    data.files.push(File::new("/etc/hostname", 0o644, "given\n"));
    let config = validated(image("boot").plan(&data).unwrap().ignition_config().unwrap());
    assert_eq!(config["passwd"]["users"][0]["sshAuthorizedKeys"], json!([KEY]));
}

#[test]
fn an_image_that_has_no_place_for_ignition_is_refused_by_the_plan() {
    let error = FileDisk::imaged(GIB, 512, DEBIAN).plan(&data()).unwrap_err();
    assert!(error.to_string().contains("no partition named boot"), "{error}");
}

#[test]
fn a_boot_partition_without_its_filesystem_fails_and_leaves_no_mark() {
    let disk = image("boot");
    assert!(matches!(disk.plan(&data()).unwrap().place(&disk), Err(FirstBootError::Image(_))));
    assert_eq!(disk.probe().install_id, None);
}

#[test]
fn coreos_mirrors_itself_and_keeps_the_mark() {
    let mut data = data();
    data.user_data.clear();
    data.ignition_mirror = Some(["/dev/disk/by-id/a", "/dev/disk/by-id/b"].map(String::from));
    let storage =
        validated(image("boot").plan(&data).unwrap().ignition_config().unwrap())["storage"].take();
    assert_eq!(storage["disks"][1]["device"], "/dev/disk/by-id/b");
    assert_eq!(
        storage["raid"][1]["devices"],
        json!(["/dev/disk/by-partlabel/root-1", "/dev/disk/by-partlabel/root-2"])
    );
    let mark = &storage["disks"][1]["partitions"][4];
    assert_eq!(
        (&mark["number"], &mark["startMiB"], &mark["sizeMiB"]),
        (&json!(128), &json!(1019), &json!(4))
    );
    assert!(image("OEM").plan(&data).unwrap_err().to_string().contains("Flatcar"));
}
