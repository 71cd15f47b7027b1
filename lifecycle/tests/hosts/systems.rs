//! An image that could not run on a host is not written to its disk.

use muster_assisted_api::hardware::{Hardware, Interface};
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::record::{FirstBootTool, ImageCheck, SystemFacts};
use muster_assisted_api::rest::step;
use muster_lifecycle::assess;

use crate::world::Holds::Nothing;
use crate::world::World;

fn nic(number: u8, driver: &str) -> Interface {
    let mut nic = Interface {
        name: format!("eno{number}"),
        mac_address: format!("52:54:00:00:00:0{number}"),
        ..Interface::default()
    };
    nic.details.modules = vec![driver.into()];
    nic
}

/// An approved host with its disk behind smartpqi and an address on bnx2x, and an image that suits it until `change`.
fn world(change: impl FnOnce(&mut SystemFacts, &mut Hardware)) -> World {
    let mut world = World::booted(&[Nothing]);
    world.approve("/dev/sda");
    let mut system = SystemFacts {
        architecture: Some("x86_64".into()),
        drivers: Some("bnx2x sd_mod smartpqi".into()),
        boot_drivers: Some("sd_mod smartpqi".into()),
        cloud_init: Some(FirstBootTool::Present),
        ignition: Some(FirstBootTool::Absent),
        ..SystemFacts::default()
    };
    let hardware = world.host.hardware.as_mut().unwrap();
    hardware.cpu.architecture = "x86_64".into();
    hardware.disks[0].details.modules = vec!["sd_mod".into(), "smartpqi".into()];
    let addressed = Interface { ip_v4_addresses: vec!["192.0.2.7/24".into()], ..nic(1, "bnx2x") };
    hardware.interfaces = vec![addressed, nic(2, "ice")];
    change(&mut system, hardware);
    world.profile().image.as_mut().unwrap().system = system;
    world
}

#[test]
fn each_lack_is_named_and_can_be_overridden() {
    use ImageCheck::{Architecture, Drivers, FirstBoot};
    let cases = [
        (
            world(|system, _| system.drivers = Some("bnx2x sd_mod smartpqi_old".into())),
            "the image has no driver smartpqi, so it would not find its root on sda (960 GB, serial A)",
            Drivers,
        ),
        (
            world(|system, _| system.boot_drivers = Some("sd_mod".into())),
            "the image's initramfs has no driver smartpqi",
            Drivers,
        ),
        (
            world(|system, _| system.drivers_without_firmware = vec!["bnx2x".into()]),
            "no firmware for the driver bnx2x, so the NIC eno1 (52:54:00:00:00:01) would not work",
            Drivers,
        ),
        (
            world(|_, host| host.interfaces[1].details.member_of = "bond0".into()),
            "no driver ice",
            Drivers,
        ),
        (
            world(|_, host| {
                let addresses = vec!["2001:db8::7/64".into()];
                host.interfaces.push(Interface {
                    ip_v6_addresses: addresses,
                    details: Default::default(),
                    ..nic(2, "")
                });
            }),
            "no driver ice, so the NIC eno2",
            Drivers,
        ),
        (
            world(|_, host| {
                host.interfaces[0].details.modules.clear();
                host.interfaces[0].details.driver = "bnxt_en".into();
            }),
            "no driver bnxt_en",
            Drivers,
        ),
        (
            world(|system, _| system.architecture = Some("aarch64".into())),
            "built for aarch64 and the host is x86_64",
            Architecture,
        ),
        (
            world(|system, _| std::mem::swap(&mut system.cloud_init, &mut system.ignition)),
            "the image has no cloud-init, so the host would get no name, key or network; change the profile's firstBoot to ignition",
            FirstBoot,
        ),
        (
            world(|system, _| system.cloud_init = Some(FirstBootTool::LooksElsewhere)),
            "no NoCloud",
            FirstBoot,
        ),
    ];
    for (mut world, cause, check) in cases {
        world.profile().skipped_checks =
            [Architecture, Drivers, FirstBoot].into_iter().filter(|it| *it != check).collect();
        world.assert_waits(cause);
        let mut allowed = world.clone();
        allowed.request.allow_missing_drivers = true;
        assert_eq!(allowed.start(), check == Drivers, "{cause}");
        world.profile().skipped_checks = vec![check];
        assert_eq!(world.run(), ["A"], "{cause}");
    }
}

#[test]
fn what_is_idle_or_unknown_holds_nothing_back() {
    assert_eq!(world(|_, _| {}).run(), ["A"]);
    let mut to_bmc = world(|_, host| {
        host.interfaces[0].details.modules = vec!["cdc_ether".into()];
        host.interfaces[0].details.bmc_link = true;
    });
    assert_eq!(to_bmc.run(), ["A"]);
    let mut unconfigured = world(|system, _| system.cloud_init = Some(FirstBootTool::Absent));
    unconfigured.profile().first_boot = FirstBootKind::None;
    assert_eq!(unconfigured.run(), ["A"]);

    let mut unread = world(|system, _| *system = SystemFacts::default());
    let checks = assess(&unread.host, &unread.request, &unread.context).validations;
    let unknown = checks.iter().filter(|check| check.message.starts_with("It is unknown"));
    assert_eq!(
        Vec::from_iter(unknown.map(|check| &check.id)),
        ["image-architecture", "image-first-boot", "image-disk-driver", "image-nic-drivers"]
    );
    assert_eq!(unread.run(), ["A"]);
}

#[test]
fn an_agent_that_would_pass_over_kernel_arguments_is_held() {
    let mut world = world(|_, _| {});
    world.profile().has_kernel_arguments = true;
    world
        .assert_waits("too old to set the profile's kernel arguments; boot it from a new download");
    let steps = &mut world.host.record.enrolment.as_mut().unwrap().steps;
    *steps = [&steps[..], &[step::IMAGE_FILES.into()]].concat().into();
    assert_eq!(world.run(), ["A"]);
}
