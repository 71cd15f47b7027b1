use muster_writer::disk::{Disk, MIB, ReadDisk};
use muster_writer::first_boot::{FirstBoot, FirstBootError, Kind, RESERVED_BYTES};
use muster_writer::table::TableError;
use uuid::Uuid;

use crate::support::{DEBIAN, DOS, FileDisk, GIB, INSTALL, first_boot, run, shell};

fn installed(size: u64, script: &str, kind: Kind) -> FileDisk {
    let disk = FileDisk::imaged(size, 512, script);
    disk.install(&first_boot(kind));
    disk
}

#[test]
fn every_install_leaves_its_id_and_a_sound_table() {
    for script in [DEBIAN, DOS] {
        for (sector_size, kind) in
            [(512, Kind::None), (512, Kind::CloudInit), (4096, Kind::None), (4096, Kind::CloudInit)]
        {
            let disk = FileDisk::imaged(GIB + 4096, sector_size, script);
            let mut before = disk.layout().partitions;
            disk.install(&first_boot(kind));
            disk.assert_table_is_sound();
            assert_eq!(disk.probe().install_id, Some(INSTALL.to_string()));
            before.extend(disk.layout().partitions.pop());
            assert_eq!(disk.layout().partitions, before);
        }
    }
}

#[test]
fn the_root_grows_up_to_the_mark_which_survives() {
    for (script, root) in [(DEBIAN, 1), (DOS, 2)] {
        let disk = installed(GIB, script, Kind::CloudInit);
        run(&["growpart", "--update", "off", &disk.path, &root.to_string()]);
        assert_eq!(disk.layout().partitions[root - 1].end_bytes(), GIB - 5 * MIB);
        assert_eq!(disk.probe().install_id, Some(INSTALL.to_string()));
    }
}

#[test]
fn the_mark_survives_what_first_boots_do() {
    let changes = [
        "sgdisk --disk-guid=R --move-second-header $1",
        "sgdisk --randomize-guids $1",
        "sgdisk --new=0:0:0 $1",
        "sgdisk --sort $1",
        "mdel -i $1@@1019M ::user-data ::vendor-data",
    ];
    for change in changes {
        let disk = installed(GIB, DEBIAN, Kind::CloudInit);
        shell(change, &disk.path);
        assert_eq!(disk.probe().install_id, Some(INSTALL.to_string()), "{change}");
    }
}

#[test]
fn the_mark_stops_counting_once_the_disk_is_wiped_or_repartitioned() {
    let changes = [
        "wipefs --all --force $1",
        "dd if=/dev/zero of=$1 bs=1M count=1 conv=notrunc",
        "sgdisk --zap-all $1",
        "printf 'label: gpt\\nstart=1019MiB, size=4MiB\\n' | sfdisk --wipe-partitions never $1",
        "mkfs.ext4 -q -F -E nodiscard $1 100M",
    ];
    for (script, change) in
        [DEBIAN, DOS].into_iter().flat_map(|script| changes.map(|change| (script, change)))
    {
        let disk = installed(GIB, script, Kind::None);
        shell(change, &disk.path);
        assert_eq!(disk.probe().install_id, None, "{change}");
    }
}

/// Disks outlive releases.
#[test]
fn the_record_keeps_its_format() {
    let record = installed(GIB, DEBIAN, Kind::None).bytes(GIB - 5 * MIB + 4096, 36);
    assert_eq!(record, [&b"MUSTER-INSTALL\0\0\x01\0\0\0"[..], INSTALL.as_bytes()].concat());
}

#[test]
fn an_image_of_an_installed_host_gets_the_new_mark_alone() {
    for script in [DEBIAN, DOS] {
        let disk = installed(32 * MIB, script, Kind::CloudInit);
        disk.file.set_len(GIB).unwrap();
        let id = Uuid::from_u128(7);
        disk.install(&FirstBoot::new(id, Kind::None));
        let found = disk.probe();
        assert_eq!(found.install_id, Some(id.to_string()));
        assert!(found.signatures.iter().all(|signature| signature.kind != "vfat"));
    }
}

#[test]
fn an_mbr_on_a_huge_disk_gets_the_mark_within_its_reach() {
    let disk = installed(3000 * GIB, DOS, Kind::None);
    assert_eq!(disk.layout().required_bytes, 2048 * GIB - MIB);
    assert_eq!(disk.probe().install_id, Some(INSTALL.to_string()));
}

#[test]
fn the_reserved_bytes_are_exactly_what_the_plan_asks_for() {
    installed(16 * MIB + RESERVED_BYTES, DEBIAN, Kind::CloudInit).assert_table_is_sound();
    let small = FileDisk::imaged(16 * MIB + RESERVED_BYTES - 512, 512, DEBIAN);
    assert!(matches!(
        small.plan(&first_boot(Kind::None)),
        Err(FirstBootError::Table(TableError::TooLarge { .. }))
    ));
}

#[test]
fn a_full_table_is_refused() {
    let disk = FileDisk::imaged(GIB, 512, "label: dos\n,1MiB\n,1MiB\n,1MiB\n,1MiB\n");
    assert!(
        disk.plan(&first_boot(Kind::None)).unwrap_err().to_string().contains("uses all 4 entries")
    );
}

#[test]
fn a_plan_is_not_placed_on_another_image() {
    let plan = FileDisk::imaged(GIB, 512, DEBIAN).plan(&first_boot(Kind::None)).unwrap();
    for other in [FileDisk::imaged(GIB, 512, DOS), FileDisk::imaged(2 * GIB, 512, DEBIAN)] {
        let before = other.probe();
        assert!(matches!(plan.place(&other), Err(FirstBootError::Image(_))));
        assert_eq!(other.probe(), before);
    }
}

#[test]
fn a_write_that_the_disk_drops_is_noticed() {
    let mut disk = FileDisk::imaged(GIB, 512, DEBIAN);
    disk.write_at(b"old data", disk.size() - 4 * MIB).unwrap();
    disk.deaf_at = Some(GIB - 5 * MIB);
    assert!(matches!(
        disk.plan(&first_boot(Kind::CloudInit)).unwrap().place(&disk),
        Err(FirstBootError::ReadBack)
    ));
}
