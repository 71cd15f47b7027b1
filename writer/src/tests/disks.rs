//! What is refused about a disk, and what is on it when.

use std::fs::File;

use super::lab::{
    IMAGE, IMAGE_SIZE, Lab, MIB, OLD, fetcher, has_no_table, install, open_disk, open_image,
};
use super::memory::Memory;
use super::server::{Reply, Server};
use crate::disk::{Disk, ReadDisk};
use crate::{Cause, ConfirmedDisk, DiskState, Image, Job, Phase, ReadBack};

#[test]
fn on_a_larger_disk_the_backup_gpt_moves_to_the_end() {
    // The second size rules out direct I/O.
    for size in [20 * MIB, 20 * MIB + 100] {
        let lab = Lab::new();
        lab.reset_disk(size);
        lab.install(&lab.request("raw")).unwrap();
        let report = lab.shell("sgdisk -v disk");
        assert!(report.contains("No problems found") && !report.contains("Problem:"), "{report}");
        assert_eq!(
            lab.shell("sfdisk -d disk | grep last-lba"),
            format!("last-lba: {}", size / 512 - 34)
        );
        let partition = 1024..IMAGE_SIZE - 33 * 512;
        assert!(lab.get("disk")[partition.clone()] == IMAGE[partition]);
    }
}

#[test]
fn old_signatures_beyond_the_image_are_cleared() {
    let lab = Lab::new();
    lab.shell("truncate -s 0 disk; truncate -s 100M disk; echo 30M,20M | sfdisk -q disk");
    lab.shell("mkfs.ext4 -qF -E offset=$((30 << 20)) disk 20M");
    let probe = "blkid -p -O $((30 << 20)) -s TYPE -o value disk || true";
    assert_eq!(lab.shell(probe), "ext4");
    lab.install(&lab.request("raw")).unwrap();
    assert_eq!(lab.shell(probe), "");
}

#[test]
fn an_image_that_is_too_large_is_refused_wherever_that_is_told() {
    let lab = Lab::new();
    lab.shell("gzip -1 <raw >by-table; truncate -s 9M raw; zstd -q raw; qemu-img convert -O qcow2 raw qcow2");
    for name in ["raw", "raw.zst", "qcow2"] {
        lab.assert_refuses(&lab.request(name), "larger disk");
    }
    lab.reset_disk(IMAGE_SIZE - 512);
    lab.assert_refuses(&lab.request("by-table"), "larger disk");
}

#[test]
fn an_image_that_turns_out_too_large_or_short_leaves_no_table() {
    let lab = Lab::new();
    lab.shell("head -c 3M raw | gzip -1 >short; truncate -s 9M raw; gzip -1 raw");
    lab.assert_fails_unbootable(&lab.request("raw.gz"), "larger disk");
    lab.assert_fails_unbootable(&lab.request("short"), "before partition 1");
    assert_eq!(lab.get("disk").len(), IMAGE_SIZE);
}

#[test]
fn an_image_for_other_sectors_is_refused_before_wiping() {
    let lab = Lab::new();
    let memory = Memory::new(vec![OLD; 8 * MIB], 4096, true);
    let error = install(&lab.request("raw"), memory.disk()).unwrap_err();
    assert!(error.to_string().contains("variant for 4096-byte sectors"), "{error}");
    assert!(memory.state.lock().unwrap().events.is_empty());

    lab.shell("truncate -s 6M 4k; printf 'g\\nn\\n\\n\\n\\nw\\n' | fdisk -b 4096 4k");
    lab.assert_refuses(&lab.request("4k"), "variant for 512-byte sectors");
    install(&lab.request("4k"), memory.disk()).unwrap();
    lab.put("written", &memory.bytes());
    let report = lab.shell("printf 'v\\nq\\n' | fdisk -b 4096 written 2>&1");
    assert!(report.contains("No errors detected") && !report.contains("backup"), "{report}");
}

#[test]
fn a_disk_is_had_only_with_approval() {
    let lab = Lab::new();
    let error = ConfirmedDisk::open(&lab.path("disk"), |disk, number| {
        let mut byte = [0];
        disk.read_at(&mut byte, 12345).unwrap();
        Err(format!("{} {number:?} {}", disk.size(), byte[0]))
    });
    assert!(error.err().unwrap().to_string().ends_with(&format!("{IMAGE_SIZE} None {OLD}")));
}

#[test]
fn a_file_that_is_in_use_missing_or_the_image_itself_is_refused() {
    let lab = Lab::new();
    let other = File::open(lab.path("disk")).unwrap();
    other.lock_shared().unwrap();
    lab.assert_refuses(&lab.request("raw"), "in use");
    other.unlock().unwrap();

    lab.shell("cp raw disk; ln -s disk link");
    lab.assert_refuses(&lab.request("link"), "the image itself");
    lab.shell("rm disk; mkfifo pipe");
    assert!(lab.install(&lab.request("raw")).unwrap_err().to_string().contains("does not exist"));
    assert!(!lab.path("disk").exists());
    assert!(open_disk(&lab.path("pipe")).err().unwrap().to_string().contains("neither"));
}

#[test]
fn no_table_is_on_the_disk_until_it_is_sealed() {
    let lab = Lab::new();
    lab.shell("sgdisk -o -n 1:0:0 disk");
    let image = open_image(&lab.request("raw")).unwrap();
    let unsealed =
        image.write(open_disk(&lab.path("disk")).unwrap(), ReadBack::Everything).unwrap();

    let mut expected = IMAGE.clone();
    for (offset, length) in [(MIB - 700, 1500), (IMAGE_SIZE - 600, 50), (IMAGE_SIZE - 10, 10)] {
        unsealed.write_at(&vec![9; length], offset as u64).unwrap();
        expected[offset..offset + length].fill(9);
    }
    unsealed.zero(MIB as u64 - 100..MIB as u64 + 100).unwrap();
    expected[MIB - 100..MIB + 100].fill(0);
    assert!(unsealed.write_at(&[1, 2], IMAGE_SIZE as u64 - 1).is_err());
    let mut seen = vec![0; IMAGE_SIZE];
    unsealed.read_at(&mut seen, 0).unwrap();
    assert!(seen == expected);

    unsealed.flush().unwrap();
    assert!(has_no_table(&lab.get("disk")));
    assert_eq!(lab.shell("wipefs disk"), "");
    unsealed.seal().unwrap();
    assert!(lab.get("disk") == expected);
}

#[test]
fn an_mbr_image_keeps_the_disks_last_sector() {
    let lab = Lab::new();
    lab.shell("sgdisk -Z raw; echo 2048, | sfdisk -q raw");
    lab.shell(&format!("printf 'the end' | dd of=raw bs=1 seek={} conv=notrunc", IMAGE_SIZE - 7));
    lab.install(&lab.request("raw")).unwrap();
    assert!(lab.get("disk") == lab.get("raw"));
}

#[test]
fn zeros_are_read_back_only_where_they_had_to_be_written() {
    let lab = Lab::new();
    let bytes_read = |can_zero, read_back| {
        let memory = Memory::new(vec![OLD; IMAGE_SIZE], 512, can_zero);
        open_image(&lab.request("raw"))
            .unwrap()
            .write(memory.disk(), read_back)
            .unwrap()
            .seal()
            .unwrap();
        assert!(memory.bytes() == *IMAGE);
        memory.state.lock().unwrap().bytes_read
    };
    let offloaded = bytes_read(true, ReadBack::Everything);
    assert_eq!(bytes_read(false, ReadBack::Everything) - offloaded, 2 * MIB);
    assert!(offloaded - bytes_read(true, ReadBack::TablesOnly) >= 4 * MIB);
}

#[test]
fn a_job_reports_progress_and_can_be_cancelled_in_mid_write() {
    let lab = Lab::new();
    let server = Server::start(|request| match request.number {
        0 => Reply::whole(&IMAGE).cut_after(3 * MIB),
        _ => Reply::status(503),
    });
    let job = Job::new();
    let image = Image::open(&server.request(&IMAGE), &fetcher(), &job).unwrap();
    let error = std::thread::scope(|scope| {
        let writer = scope
            .spawn(|| image.write(open_disk(&lab.path("disk")).unwrap(), ReadBack::Everything));
        while !writer.is_finished() && job.progress().done < 3 * MIB as u64 {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        job.cancel();
        writer.join().unwrap().err().unwrap()
    });
    let progress = job.progress();
    assert_eq!(
        (progress.phase, progress.done, progress.total),
        (Phase::Writing, 3 * MIB as u64, Some(IMAGE_SIZE as u64))
    );
    assert!(matches!(error.cause(), Cause::Cancelled), "{error}");
    assert_eq!(error.disk_state(), DiskState::Unbootable);
    assert!(has_no_table(&lab.get("disk")));
}
