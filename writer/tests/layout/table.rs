use muster_writer::disk::{Disk, MIB, ReadDisk};
use muster_writer::table::{self, Scheme, TableError};
use proptest::prelude::*;

use crate::support::{DEBIAN, DOS, ESP_GUID, FileDisk, GIB, run, seeded, shell};

#[test]
fn an_images_table_is_read_at_either_sector_size() {
    for sector_size in [512, 4096] {
        let gpt = FileDisk::partitioned(16 * MIB, sector_size, DEBIAN).layout();
        assert_eq!(
            (gpt.scheme, gpt.sector_size, gpt.required_bytes),
            (Scheme::Gpt, sector_size, 16 * MIB)
        );
        let places: Vec<_> = gpt
            .partitions
            .iter()
            .map(|it| (it.number, it.start_bytes / MIB, it.size_bytes / MIB))
            .collect();
        assert_eq!(places, [(1, 6, 9), (14, 1, 1), (15, 2, 4)]);
        assert_eq!(
            (gpt.partitions[2].guid, gpt.partitions[2].name.as_str()),
            (Some(ESP_GUID), "EFI-SYSTEM")
        );

        let mbr = FileDisk::partitioned(16 * MIB, sector_size, DOS).layout();
        assert_eq!(
            (mbr.scheme, mbr.sector_size, mbr.required_bytes),
            (Scheme::Mbr, sector_size, 15 * MIB)
        );
    }
}

#[test]
fn the_table_tells_how_an_image_boots() {
    let modes = |disk: &FileDisk| (disk.layout().boots_by_bios, disk.layout().boots_by_uefi);
    assert_eq!(modes(&FileDisk::partitioned(16 * MIB, 512, DEBIAN)), (false, true));
    let bios = FileDisk::partitioned(16 * MIB, 512, "label: dos\n,,83\n");
    bios.write_at(b"\xeb\x63\x90", 0).unwrap();
    assert_eq!(modes(&bios), (true, false));
}

#[test]
fn an_image_without_partitions_is_refused() {
    for command in [
        "true",
        "mkfs.fat $1",
        "mkfs.fat --mbr=y $1",
        "mkfs.ext4 -q $1",
        "sgdisk -o $1",
        "echo '<html>' 1<>$1",
    ] {
        let disk = FileDisk::blank(16 * MIB);
        shell(command, &disk.path);
        assert!(
            matches!(table::inspect(&disk.bytes(0, MIB)), Err(TableError::NoTable)),
            "{command}"
        );
    }
    assert!(matches!(table::inspect(&[]), Err(TableError::NoTable)));
}

#[test]
fn a_damaged_gpt_is_refused() {
    let head = FileDisk::partitioned(16 * MIB, 512, DEBIAN).bytes(0, MIB);
    for at in [512, 560, 1030] {
        let mut damaged = head.clone();
        damaged[at] ^= 1;
        assert!(matches!(table::inspect(&damaged), Err(TableError::Damaged(_))), "byte {at}");
    }
    assert!(matches!(table::inspect(&head[..2048]), Err(TableError::Damaged(_))));
}

#[test]
fn a_512_byte_image_is_refused_on_a_4k_disk_and_a_large_one_on_a_small_disk() {
    let layout = FileDisk::partitioned(16 * MIB, 512, DEBIAN).layout();
    assert!(matches!(
        layout.check_fits(GIB, 4096),
        Err(TableError::SectorSize { image: 512, disk: 4096 })
    ));
    assert!(matches!(layout.check_fits(16 * MIB - 512, 512), Err(TableError::TooLarge { .. })));
    layout.check_fits(16 * MIB, 512).unwrap();
}

#[test]
fn fitting_gives_the_same_table_as_sgdisk() {
    // sgdisk leaves as many sectors unused at the end as at the start.
    let script = format!("first-lba: 34\n{DEBIAN}");
    for size in [16 * MIB, 16 * MIB + 512, GIB + 1536, 3000 * GIB] {
        let [ours, theirs] = [(); 2].map(|()| FileDisk::imaged(size, 512, &script));
        ours.write_at(&[0x90; 440], 0).unwrap();
        table::fit_to_disk(&ours).unwrap();
        run(&["sgdisk", "--move-second-header", &theirs.path]);

        assert_eq!(ours.bytes(0, 440), [0x90; 440]);
        assert_eq!(ours.bytes(454, 8), theirs.bytes(454, 8), "the protective entry's extent");
        assert!(
            ours.bytes(512, 33 * 512) == theirs.bytes(512, 33 * 512),
            "the primary GPT of {size}"
        );
        assert!(
            ours.bytes(size - 33 * 512, 33 * 512) == theirs.bytes(size - 33 * 512, 33 * 512),
            "the backup of {size}"
        );
    }
}

#[test]
fn fitting_clears_the_old_backup_and_can_be_repeated() {
    for sector_size in [512, 4096] {
        let disk = FileDisk::imaged(GIB, sector_size, DEBIAN);
        table::fit_to_disk(&disk).unwrap();
        let once = disk.bytes(0, MIB);
        table::fit_to_disk(&disk).unwrap();
        disk.assert_table_is_sound();
        assert!(disk.bytes(0, MIB) == once);
        assert!(disk.bytes(15 * MIB, MIB) == vec![0; MIB as usize]);
    }
}

#[test]
fn a_hybrid_mbr_is_left_as_it_is() {
    let disk = FileDisk::partitioned(16 * MIB, 512, DEBIAN);
    run(&["sgdisk", "--hybrid=15", &disk.path]);
    let before = disk.bytes(0, 512);
    disk.file.set_len(GIB).unwrap();
    table::fit_to_disk(&disk).unwrap();
    assert_eq!(disk.bytes(0, 512), before);
    assert_eq!(disk.bytes(GIB - 512, 8), b"EFI PART");
}

#[test]
fn no_gpt_with_valid_checksums_causes_a_panic_or_a_stray_write() {
    let disk = FileDisk::imaged(32 * MIB, 512, DEBIAN);
    let sound = disk.bytes(0, 34 * 512);
    let places = prop_oneof![536..600_usize, 1056..1072_usize];
    let values = prop_oneof![Just(0), Just(0xff), any::<u8>()];
    proptest!(seeded(200), |(changes in prop::collection::vec((places, values, 1..9_usize), 1..3))| {
        let mut head = sound.clone();
        changes.iter().for_each(|&(at, value, length)| head[at..at + length].fill(value));
        let entries = crc32fast::hash(&head[1024..]);
        head[600..604].copy_from_slice(&entries.to_le_bytes());
        head[528..532].fill(0);
        let header = crc32fast::hash(&head[512..604]);
        head[528..532].copy_from_slice(&header.to_le_bytes());
        disk.write_at(&head, 0).unwrap();

        disk.probe();
        if table::fit_to_disk(&disk).is_ok() {
            prop_assert_eq!(disk.layout().required_bytes, disk.size());
        }
    });
}
