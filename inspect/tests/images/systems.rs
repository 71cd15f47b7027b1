use muster_assisted_api::record::{BootLoader, FirstBootTool, MirrorSupport, SystemFacts};

use crate::support::{Disk, Files, KERNEL, elf, facts_of};

fn with_initramfs(bytes: Vec<u8>) -> Files {
    Files::system().with(&format!("boot/initrd.img-{KERNEL}"), bytes)
}

fn expected() -> SystemFacts {
    SystemFacts {
        release: Some("Example Linux 9 (Plow)".into()),
        architecture: Some("x86_64".into()),
        kernel: Some(KERNEL.into()),
        drivers: Some("bnx2 bnx2x ice megaraid_sas nvme sd_mod usb_storage".into()),
        boot_drivers: Some("nvme sd_mod".into()),
        drivers_without_firmware: vec!["bnx2".into()],
        mirror: Some(MirrorSupport::Absent),
        cloud_init: Some(FirstBootTool::Present),
        ignition: Some(FirstBootTool::Absent),
        programs: Some(vec!["systemctl".into()]),
        ..SystemFacts::default()
    }
}

#[test]
fn each_filesystem_gives_the_same_facts() {
    let root = with_initramfs(Files::early().archive("zstd"));
    for kind in ["ext4", "xfs", "btrfs"] {
        assert_eq!(Disk::of(&[("root", kind, &root)]).read().0, expected(), "{kind}");
    }
    assert_eq!(Disk::of(&[("fedora", "btrfs", &root.under("root"))]).read().0, expected());
}

#[test]
fn the_initramfs_is_found_on_a_boot_partition_of_its_own() {
    let boot =
        Files::new().with(&format!("initramfs-{KERNEL}.img"), Files::early().archive("gzip"));
    for kind in ["xfs", "vfat"] {
        let disk = Disk::of(&[("p.lxboot", kind, &boot), ("p.lxroot", "ext4", &Files::system())]);
        assert_eq!(disk.read().0, expected(), "{kind}");
    }
}

#[test]
fn every_part_of_an_initramfs_counts() {
    let microcode =
        Files::new().with("kernel/x86/microcode/GenuineIntel.bin", [1; 333]).archive("cat");
    let late = Files::new().with("lib/modules/x/usb-storage.ko.zst", "").archive("cat");
    for packer in ["cat", "gzip", "zstd", "xz --check=crc32"] {
        let parts = [microcode.clone(), Files::early().archive(packer), vec![0; 8], late.clone()];
        let facts = facts_of(&with_initramfs(parts.concat()));
        assert_eq!(
            facts.boot_drivers.as_deref(),
            Some("nvme sd_mod usb_storage"),
            "{packer}: {facts:?}"
        );
    }
}

#[test]
fn an_initramfs_that_cannot_be_read_whole_is_unknown() {
    let whole = Files::early().archive("gzip");
    let cases = [
        (Files::system(), "no file is named for the kernel"),
        (
            with_initramfs(b"\x02\x21\x4c\x18 as lz4 begins".into()),
            "not packed with gzip, xz or zstd",
        ),
        (with_initramfs(whole[..whole.len() - 30].into()), "cannot be unpacked"),
        (with_initramfs(Vec::new()), "it is empty"),
    ];
    for (root, cause) in cases {
        let facts = facts_of(&root);
        assert!(facts.unreadable.concat().contains(cause), "{facts:?}");
        let unreadable = facts.unreadable.clone();
        assert_eq!(
            facts,
            SystemFacts {
                boot_drivers: None,
                mirror: None,
                ignition: None,
                unreadable,
                ..expected()
            }
        );
    }
}

#[test]
fn a_root_that_cannot_be_read_tells_nothing() {
    let partial = Files::new().with("etc/os-release", "NAME=Split\n");
    let facts = Disk::of(&[("root", "luks", &Files::new()), ("half", "ext4", &partial)]).read().0;
    let unreadable = [
        "partition 1: Muster does not read crypto_LUKS",
        "the root filesystem: no partition that Muster can read holds a Linux system",
    ];
    assert_eq!(
        facts,
        SystemFacts { unreadable: unreadable.map(String::from).into(), ..SystemFacts::default() }
    );

    let looping =
        Files::system().without("etc/os-release").with_link("etc/os-release", "/etc/os-release");
    assert_eq!(
        facts_of(&looping).unreadable,
        ["the root filesystem: the links in /etc/os-release loop"]
    );
}

#[test]
fn the_architecture_is_that_of_the_shell() {
    assert_eq!(
        facts_of(&Files::system().with("usr/bin/dash", elf(183))).architecture.unwrap(),
        "aarch64"
    );
}

#[test]
fn cloud_init_must_be_there_and_look_for_a_seed() {
    use FirstBootTool::{Absent, Disabled, LooksElsewhere, Present};
    let with = |files: &[(&str, &str)]| {
        let add = |root: Files, (path, text): &(&str, &str)| {
            root.with(&format!("etc/cloud/{path}"), text)
        };
        files.iter().fold(Files::system(), add)
    };
    let (ec2, nocloud) =
        ("datasource_list: [ Ec2, None ]\n", "datasource_list:\n  - ConfigDrive\n  - NoCloud\n");
    let cases = [
        (Files::system().without("usr/bin/cloud-init"), Some(Absent)),
        (with(&[("cloud-init.disabled", "")]), Some(Disabled)),
        (with(&[("cloud.cfg", ec2)]), Some(LooksElsewhere)),
        (with(&[("cloud.cfg", ec2), ("cloud.cfg.d/90_dpkg.cfg", nocloud)]), Some(Present)),
        (
            with(&[("cloud.cfg.d/90_dpkg.cfg", nocloud), ("cloud.cfg.d/91_ec2.cfg", ec2)]),
            Some(LooksElsewhere),
        ),
        (
            with(&[
                ("cloud.cfg.d/91_ec2.cfg.bak", ec2),
                ("cloud.cfg", "# datasource_list: [Ec2]\n"),
            ]),
            Some(Present),
        ),
        (
            with(&[("cloud.cfg", ec2)]).with("boot/grub/grub.cfg", "linux /vmlinuz ds=nocloud\n"),
            Some(Present),
        ),
        (with(&[("cloud.cfg", "datasource_list: [hunter2\n")]), None),
    ];
    for (number, (root, expected)) in cases.iter().enumerate() {
        let facts = facts_of(root);
        assert_eq!(facts.cloud_init, *expected, "case {number}");
        assert!(!facts.unreadable.concat().contains("hunter2"));
    }
}

#[test]
fn fedora_coreos_is_read_from_its_deployment() {
    let initramfs = Files::early().with("usr/bin/ignition", "").archive("zstd");
    let root = Files::system()
        .without("usr/bin/cloud-init")
        .with(&format!("usr/lib/modules/{KERNEL}/initramfs.img"), initramfs)
        .under("ostree/deploy/fedora-coreos/deploy/5a1e.0")
        .with("ostree/deploy/fedora-coreos/deploy/5a1e.0.origin", "");
    let boot = Files::new()
        .with("loader.1/entries/ostree-1.conf", "options rw\n")
        .with_link("loader", "loader.1");
    let (facts, files) =
        Disk::of(&[("boot", "ext4", &boot.with_link("boot", ".")), ("root", "xfs", &root)]).read();
    let expected = SystemFacts {
        cloud_init: Some(FirstBootTool::Absent),
        ignition: Some(FirstBootTool::Present),
        boot_loader: Some(BootLoader::Entries),
        ..expected()
    };
    assert_eq!(facts, expected);
    let paths = Vec::from_iter(files.iter().map(|boot| (boot.file.partition, &*boot.file.path)));
    assert_eq!(paths, [(1, "loader.1/entries/ostree-1.conf")]);

    assert_eq!(facts_of(&root).ignition, Some(FirstBootTool::LooksElsewhere));
}

#[test]
fn flatcar_is_read_from_its_usr_partition() {
    let system = Files::system().without("usr/bin/cloud-init");
    let usr = Files::new();
    crate::support::shell(system.0.path(), &format!("mv usr/* {}", usr.0.path().display()));
    let esp = Files::new().with("EFI/boot/grub.cfg", "linux /flatcar/vmlinuz-a\n");
    let partitions =
        [("EFI-SYSTEM", "vfat", &esp), ("USR-A", "btrfs", &usr), ("OEM", "ext4", &Files::new())];
    let (facts, files) = Disk::of(&partitions).read();
    assert_eq!(
        (&facts.drivers, &facts.architecture),
        (&expected().drivers, &expected().architecture)
    );
    assert_eq!((facts.boot_drivers, facts.boot_loader), (None, Some(BootLoader::Flatcar)));
    assert_eq!(
        (facts.cloud_init, facts.ignition),
        (Some(FirstBootTool::Absent), Some(FirstBootTool::Present))
    );
    assert_eq!(
        Vec::from_iter(files.iter().map(|boot| (boot.file.partition, &*boot.file.path))),
        [(3, "grub.cfg")]
    );
}

#[test]
fn ignition_needs_the_filesystem_that_its_config_is_placed_on() {
    use FirstBootTool::{LooksElsewhere, Present};
    let root = with_initramfs(Files::early().with("usr/bin/ignition", "").archive("zstd"));
    let (unknown, files) = (Files::system(), Files::new().with("file", ""));
    for (name, kind, root, expected) in [
        ("boot", "ext4", &root, Some(Present)),
        ("boot", "vfat", &root, Some(LooksElsewhere)),
        ("OEM", "btrfs", &root, Some(LooksElsewhere)),
        ("boot", "ext4", &unknown, None),
        ("boot", "vfat", &unknown, Some(LooksElsewhere)),
    ] {
        let facts = Disk::of(&[(name, kind, &files), ("root", "ext4", root)]).read().0;
        assert_eq!(facts.ignition, expected, "{name} on {kind}");
    }
}

#[test]
fn a_mirror_needs_mdadm_its_rules_and_the_driver() {
    use MirrorSupport::{Absent, Automatic, ByArgument};
    let parts = [
        "usr/sbin/mdadm",
        "usr/lib/udev/rules.d/64-md-raid-assembly.rules",
        "usr/lib/modules/6/raid1.ko.xz",
    ];
    let whole = || parts.iter().fold(Files::early(), |files, path| files.with(path, ""));
    let lacking = parts.map(|path| (whole().without(path), Absent));
    let settings = |text: &str| whole().with("etc/mdadm/mdadm.conf", text);
    for (files, expected) in lacking.into_iter().chain([
        (settings("HOMEHOST <system>\n# AUTO -all\n"), Automatic),
        (settings("AUTO +imsm +1.x -all\n"), Automatic),
        (settings("AUTO homehost -all\n"), Absent),
        (whole().with("usr/lib/dracut-lib.sh", ""), ByArgument),
    ]) {
        assert_eq!(facts_of(&with_initramfs(files.archive("zstd"))).mirror, Some(expected));
    }
}
