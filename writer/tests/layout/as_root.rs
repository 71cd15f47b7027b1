//! What takes a loop device, a mount or the immutable flag.

use std::fs;

use muster_writer::contents::{self, DiskReader};
use muster_writer::disk::{Disk, MIB, ReadDisk};
use muster_writer::first_boot::Plan;
use muster_writer::{
    ConfirmedDisk, Fetcher, Image, ImageRequest, Job, Location, ReadBack, boot_entry, erase,
};
use rustix::fs::OFlags;

use crate::boot_entry::{bootable, firmware, variable};
use crate::ignition;
use crate::support::{DEBIAN, FileDisk, GIB, INSTALL, run, shell};

/// A loop device, detached when dropped.
struct Attached(String);

impl Attached {
    fn to(disk: &FileDisk) -> Self {
        let sector_size = disk.sector_size.to_string();
        Self(
            run(&["losetup", "--find", "--show", "--sector-size", &sector_size, &disk.path])
                .trim()
                .to_owned(),
        )
    }

    fn claim(&self) -> ConfirmedDisk {
        ConfirmedDisk::open(self.0.as_ref(), |_, _| Ok(())).unwrap()
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        run(&["losetup", "--detach", &self.0]);
    }
}

/// Installs an image whose second partition `mkfs` makes, as the agent does: on a device that is held
/// exclusively and has no table yet. Returns that partition and the planned config.
fn ignite(name: &str, sector_size: u32, mkfs: &str) -> (FileDisk, String) {
    let (source, filesystem) = (
        FileDisk::partitioned(140 * MIB, sector_size, &ignition::script(name)),
        FileDisk::blank(128 * MIB),
    );
    shell(mkfs, &filesystem.path);
    source.embed(&filesystem, 2 * MIB);
    let sum = shell("zstd -1q $1; sha256sum $1.zst", &source.path);
    let request = ImageRequest::new(
        Location::local(format!("{}.zst", source.path)),
        format!("sha256:{sum:.64}").parse().unwrap(),
    );
    let image = Image::open(&request, &Fetcher::standard(None).unwrap(), &Job::new()).unwrap();

    let disk = FileDisk { sector_size, ..FileDisk::blank(GIB) };
    let device = Attached::to(&disk);
    let plan = Plan::new(&ignition::data(), image.layout(), GIB, sector_size).unwrap();
    plan.check_machine().unwrap();
    let unsealed = image.write(device.claim(), ReadBack::Everything).unwrap();
    plan.place(&unsealed).unwrap();
    assert_eq!((disk.probe().head_is_blank, disk.probe().install_id), (true, None));
    unsealed.seal().unwrap();

    disk.assert_table_is_sound();
    assert_eq!(disk.probe().install_id, Some(INSTALL.to_string()));
    (
        disk.copy_of_partition(2),
        String::from_utf8(plan.ignition_config().unwrap().to_vec()).unwrap(),
    )
}

#[test]
fn fedora_coreos_finds_its_config_and_network_on_boot() {
    for (sector_size, block) in [(512, 1024), (4096, 4096)] {
        let (boot, config) =
            ignite("boot", sector_size, &format!("mkfs.ext4 -q -b {block} -L boot $1"));
        run(&["e2fsck", "-fn", &boot.path]);
        assert_eq!(shell("debugfs -R 'cat /ignition/config.ign' $1", &boot.path), config);
        assert!(
            shell("debugfs -R 'stat /ignition/config.ign' $1", &boot.path).contains("Mode:  0600")
        );
        assert!(
            shell(
                "debugfs -R 'cat /coreos-firstboot-network/muster-bond0.nmconnection' $1",
                &boot.path
            )
            .contains("mode=802.3ad")
        );
    }
}

#[test]
fn flatcar_finds_its_config_on_oem() {
    let (oem, config) = ignite("OEM", 512, "mkfs.btrfs -q --mixed -L OEM $1");
    assert_eq!(
        shell(
            "btrfs check $1 >&2; mkdir $1.d; btrfs restore $1 $1.d >&2; cat $1.d/config.ign",
            &oem.path
        ),
        config
    );

    let longer = "mkdir $1.d; seq 20000 >$1.d/config.ign; mkfs.ext4 -q -L OEM -d $1.d $1";
    let (oem, config) = ignite("OEM", 512, longer);
    assert_eq!(shell("debugfs -R 'cat /config.ign' $1", &oem.path), config);
}

#[test]
fn the_reader_sees_what_was_written_behind_the_page_cache() {
    let disk = FileDisk { sector_size: 4096, ..FileDisk::blank(16 * MIB) };
    let device = Attached::to(&disk);
    let reader = DiskReader::open(&device.0).unwrap();
    assert_eq!((reader.size(), reader.sector_size()), (16 * MIB, 4096));
    let _keeps_the_cache =
        rustix::fs::open(&device.0, OFlags::RDONLY | OFlags::CLOEXEC, 0.into()).unwrap();
    fs::read(&device.0).unwrap();
    assert!(contents::probe(&reader).unwrap().blank);

    disk.write_at(&FileDisk::partitioned(16 * MIB, 4096, DEBIAN).bytes(0, MIB), 0).unwrap();
    assert_eq!(contents::probe(&reader).unwrap().partitions.len(), 3);
}

#[test]
fn immutable_variables_are_changed_all_the_same() {
    let (efivars, old) = firmware();
    run(&[
        "chattr",
        "+i",
        &variable(efivars.path(), "BootOrder"),
        &variable(efivars.path(), "Boot0001"),
    ]);
    assert_eq!(
        boot_entry::install(efivars.path(), &bootable(DEBIAN, 2), "Muster", &[old]).unwrap().pruned,
        [1]
    );
    assert_eq!(
        fs::read(variable(efivars.path(), "BootOrder")).unwrap(),
        b"\x07\0\0\0\x01\0\x02\0\0\0"
    );
}

#[test]
fn a_device_is_erased_to_its_last_sector() {
    let disk = FileDisk::blank(5 * MIB + 512);
    disk.write_at(&vec![0xa5; disk.size() as usize], 0).unwrap();
    let device = Attached::to(&disk);
    assert_eq!(erase::erase(&device.claim(), drop).unwrap().verified_bytes, disk.size());
    run(&["cmp", &disk.path, &FileDisk::blank(disk.size()).path]);
}
