use muster_writer::disk::{Disk, MIB};
use muster_writer::erase::{self, EraseError, Method, Stage};

use crate::support::{FileDisk, run};

const SIZE: u64 = 9 * MIB + 512;

fn full_disk() -> FileDisk {
    let disk = FileDisk::blank(SIZE);
    disk.write_at(&vec![0xa5; SIZE as usize], 0).unwrap();
    disk
}

#[test]
fn a_disk_with_no_erase_of_its_own_is_overwritten_and_read_back() {
    let (disk, mut reports) = (full_disk(), Vec::new());
    let before = disk.probe().fingerprint;
    let receipt =
        erase::erase(&disk, |progress| reports.push((progress.stage, progress.done_bytes)))
            .unwrap();

    run(&["cmp", &disk.path, &FileDisk::blank(SIZE).path]);
    assert_eq!(
        (receipt.method, receipt.verified_bytes, receipt.erased_fingerprint),
        (Method::Overwrite, SIZE, Some(before))
    );
    assert!(receipt.reason.unwrap().contains("no secure erase"));
    assert!(
        reports.contains(&(Stage::Overwrite, 4 * MIB))
            && reports.contains(&(Stage::Overwrite, SIZE))
    );
    assert_eq!(reports.last(), Some(&(Stage::Verify, SIZE)));
}

#[test]
fn a_disk_that_keeps_some_data_gets_no_receipt() {
    let disk = FileDisk { deaf_at: Some(8 * MIB), ..full_disk() };
    assert!(
        matches!(erase::erase(&disk, drop), Err(EraseError::DataRemains { offset }) if offset == 8 * MIB)
    );
}
