//! Trees recorded from real BMCs. They hold no answers to writes, so these tests judge what is sent, and where.

use serde_json::{Value, json};

use crate::support::{ISO, Tree, iso};
use muster_redfish::{BootDevice, Persistence};

struct Expected {
    system: &'static str,
    serial_number: Option<&'static str>,
    ports: usize,
    insert: (&'static str, Value),
    boot: (&'static str, Value),
}

fn once(target: &str) -> Value {
    json!({"BootSourceOverrideTarget": target, "BootSourceOverrideEnabled": "Once"})
}

async fn drives(name: &str, expected: Expected) {
    let path = format!("{}/../../shared/data/bmc/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let tree = Tree::serve(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()).await;
    let mut bmc = tree.client();
    let system = format!("/redfish/v1/Systems/{}", expected.system);

    let identity = bmc.identity().await.unwrap();
    assert_eq!(identity.system, system);
    assert!(
        expected
            .serial_number
            .is_none_or(|serial| identity.serial_number.as_deref() == Some(serial))
    );
    assert_eq!(
        identity.health.as_deref(),
        Some(if name == "hpe-dl385" { "Critical" } else { "OK" })
    );
    let hardware = bmc.hardware().await.unwrap();
    assert_eq!(hardware.nics.len(), expected.ports);
    assert!(hardware.memory_bytes.is_some() && hardware.bmc_firmware.is_some());
    assert_eq!(bmc.check(Some(&iso())).await.unwrap().obstacles, [""; 0]);
    assert_eq!(tree.take_writes(), []);

    // A recording never changes, so each step must also be found to have had no effect.
    let first_write = || {
        let (request, body) = tree.take_writes().remove(0);
        (request.replace("/redfish/v1", ""), body)
    };
    bmc.insert(&iso()).await.unwrap_err();
    assert_eq!(first_write(), (expected.insert.0.to_owned(), expected.insert.1));
    bmc.set_boot_device(BootDevice::VirtualCd, Persistence::Once).await.unwrap_err();
    assert_eq!(first_write(), (expected.boot.0.to_owned(), json!({"Boot": expected.boot.1})));
    bmc.power_off().await.unwrap_err();
    let reset = format!("POST {system}/Actions/ComputerSystem.Reset");
    assert_eq!(tree.take_writes(), [(reset, json!({"ResetType": "ForceOff"}))]);
}

#[tokio::test]
async fn dell_r750_uses_the_systems_first_slot_and_the_standard_override() {
    let insert = (
        "POST /Systems/System.Embedded.1/VirtualMedia/1/Actions/VirtualMedia.InsertMedia",
        json!({"Image": ISO}),
    );
    let boot = ("PATCH /Systems/System.Embedded.1", once("Cd"));
    drives(
        "dell-r750",
        Expected {
            system: "System.Embedded.1",
            serial_number: Some("CNIVC0014M0388"),
            ports: 5,
            insert,
            boot,
        },
    )
    .await;
}

#[tokio::test]
async fn hpe_dl385_passes_over_the_floppy() {
    let insert =
        ("POST /Managers/1/VirtualMedia/2/Actions/VirtualMedia.InsertMedia", json!({"Image": ISO}));
    let boot = ("PATCH /Systems/1", once("Cd"));
    drives("hpe-dl385", Expected { system: "1", serial_number: None, ports: 7, insert, boot })
        .await;
}

#[tokio::test]
async fn lenovo_sr670_patches_an_ext_slot() {
    let insert = ("PATCH /Systems/1/VirtualMedia/EXT1", json!({"Image": ISO, "Inserted": true}));
    let boot = ("PATCH /Systems/1", once("Cd"));
    drives(
        "lenovo-sr670v2",
        Expected { system: "1", serial_number: Some("J105958B"), ports: 4, insert, boot },
    )
    .await;
}

#[tokio::test]
async fn supermicro_821ge_boots_from_usb_cd() {
    let insert = (
        "POST /Managers/1/VirtualMedia/VirtualMedia1/Actions/VirtualMedia.InsertMedia",
        json!({"Image": ISO}),
    );
    let boot = ("PATCH /Systems/1", once("UsbCd"));
    drives(
        "supermicro-821ge",
        Expected { system: "1", serial_number: Some("S889914X3710910"), ports: 11, insert, boot },
    )
    .await;
}

#[tokio::test]
async fn dgx_h100_passes_over_the_gpu_board_enables_media_and_writes_the_settings_object() {
    let insert = (
        "POST /Managers/BMC/Actions/Oem/AMIVirtualMedia.EnableRMedia",
        json!({"RMediaState": "Enable"}),
    );
    let mut boot = ("PATCH /Systems/DGX/SD", once("Cd"));
    boot.1["BootSourceOverrideMode"] = json!("UEFI");
    drives(
        "ami-dgx-h100",
        Expected { system: "DGX", serial_number: Some("1662923610124"), ports: 5, insert, boot },
    )
    .await;
}
