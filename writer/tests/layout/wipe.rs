use muster_writer::disk::{Disk, MIB, ReadDisk};
use muster_writer::wipe::Plan;

use crate::specimens::{self, SIZE};
use crate::support::{FileDisk, GIB, run};

fn clear(disk: &dyn Disk) {
    Plan::survey(disk).unwrap().clear(disk).unwrap();
}

#[test]
fn every_signature_is_cleared_from_a_disk_and_from_its_old_partitions() {
    for (kind, volume) in specimens::all() {
        let disk = FileDisk::partitioned(GIB, 512, "label: gpt\nstart=500MiB, size=300MiB\n");
        // The signatures of a small filesystem or a RAID member are at the two ends.
        for offset in [0, SIZE - MIB].into_iter().chain((1..3).map(|mib| mib * MIB)) {
            disk.write_at(&volume.bytes(offset, MIB), 500 * MIB + offset).unwrap();
        }
        assert_eq!(disk.blkid(500 * MIB..800 * MIB, "TYPE"), kind);

        // The backup GPT alone must lead to the partition.
        disk.zero(0..MIB).unwrap();
        clear(&disk);
        assert_eq!(disk.blkid(500 * MIB..800 * MIB, "TYPE"), "", "{kind}");
        assert_eq!(run(&["wipefs", "--force", &disk.path]), "");

        clear(&volume);
        assert_eq!(run(&["wipefs", &volume.path]), "", "{kind}");
    }
}

#[test]
fn a_plan_made_first_reaches_logical_partitions_after_the_mbr_is_gone() {
    let script = "label: dos\nstart=100MiB, size=800MiB, type=5\nstart=200MiB, size=100MiB\nstart=400MiB, size=300MiB\n";
    let disk = FileDisk::partitioned(GIB, 512, script);
    let member = FileDisk::blank(SIZE);
    specimens::md_1(&member, SIZE - 8192);
    disk.write_at(&member.bytes(SIZE - MIB, MIB), 699 * MIB).unwrap();
    assert_eq!(disk.blkid(400 * MIB..700 * MIB, "TYPE"), "linux_raid_member");

    let plan = Plan::survey(&disk).unwrap();
    assert_eq!(
        plan.partitions().iter().map(|partition| partition.number).collect::<Vec<_>>(),
        [1, 5, 6]
    );
    disk.zero(0..MIB).unwrap();
    plan.clear(&disk).unwrap();
    assert_eq!(disk.blkid(400 * MIB..700 * MIB, "TYPE"), "");
}

#[test]
fn ceph_labels_far_into_the_disk_are_cleared() {
    let disk = FileDisk::partitioned(2000 * GIB, 512, "label: gpt\nstart=50MiB\n");
    // An OSD on the disk, on a logical volume on it, and on a partition.
    let places: Vec<_> = [0, MIB, 50 * MIB]
        .iter()
        .flat_map(|start| [1, 10, 100, 1000].map(|gib| start + gib * GIB))
        .collect();
    places.iter().for_each(|&at| disk.write_at(b"bluestore block device\n", at).unwrap());
    clear(&disk);
    for at in places {
        assert_eq!(disk.bytes(at, 32), [0; 32], "at {at}");
    }
}

#[test]
fn a_table_that_overruns_its_disk_is_cleared_within_the_disk() {
    let disk =
        FileDisk::partitioned(GIB, 512, "label: dos\nstart=1MiB, size=100MiB\nstart=500MiB\n");
    disk.file.set_len(3 * MIB).unwrap();
    clear(&disk);
    assert!(disk.probe().blank && disk.size() == 3 * MIB);
}
