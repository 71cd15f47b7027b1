//! The running kernel's view of loop devices.

use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::output;
use crate::inventory::capture::{self, medium::Target};
use crate::inventory::{change_token, describe_disk};

/// Runs a command when dropped.
struct Undo(&'static str, Vec<String>);

impl Drop for Undo {
    fn drop(&mut self) {
        let _ = std::process::Command::new(self.0).args(&self.1).status();
    }
}

fn attach(backing: &str, options: &[&str]) -> (String, Undo) {
    let node = output("losetup", &[options, &["--find", "--show", backing]].concat());
    (node.clone(), Undo("losetup", vec!["--detach".into(), node]))
}

fn image(folder: &Path) -> String {
    let path = folder.join("disk");
    std::fs::File::create(&path).unwrap().set_len(16 << 20).unwrap();
    path.to_str().unwrap().into()
}

fn reasons(node: &str) -> Vec<String> {
    describe_disk(std::fs::metadata(node).unwrap().rdev())
        .unwrap()
        .installation_eligibility
        .not_eligible_reasons
}

#[test]
fn a_disk_is_described_afresh_as_it_comes_into_use() {
    let folder = tempfile::tempdir().unwrap();
    let image = image(folder.path());
    output("mkfs.ext4", &["-q", "-b", "4096", &image]);
    let before = change_token();
    let (node, _attached) = attach(&image, &["--sector-size", "4096"]);
    assert_ne!(change_token(), before);

    let disk = describe_disk(std::fs::metadata(&node).unwrap().rdev()).unwrap();
    assert_eq!((&disk.path, disk.size_bytes, disk.logical_sector_size), (&node, 16 << 20, 4096));
    assert_eq!(reasons(&node), [""; 0]);

    let target = folder.path().join("my data");
    std::fs::create_dir(&target).unwrap();
    let target = target.to_str().unwrap();
    output("mount", &[&node, target]);
    let mounted = Undo("umount", vec![target.into()]);
    assert_eq!(reasons(&node), [format!("it is mounted at {target}")]);
    drop(mounted);

    let (upper, _stacked) = attach(&node, &["--read-only"]);
    assert_eq!(reasons(&node), [format!("it is in use by {}", upper.trim_start_matches("/dev/"))]);
    assert_eq!(reasons(&upper), ["it is read-only"]);
}

#[test]
fn reading_a_disk_finds_an_exclusive_user_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let image = image(folder.path());
    output("mkfs.ext4", &["-q", "-L", "photos", &image]);
    let before = std::fs::read(&image).unwrap();
    let (node, attached) = attach(&image, &[]);
    let capture = capture::unopened_disks();
    let target = Target::new(capture.nodes("block").find(|disk| disk.dev_path() == node).unwrap());

    let medium = target.read().unwrap();
    assert_eq!((medium.busy, &*medium.contents.unwrap().signatures[0].label), (false, "photos"));
    let holder =
        std::fs::File::options().read(true).custom_flags(libc::O_EXCL).open(&node).unwrap();
    assert!(target.read().unwrap().busy);
    drop((holder, attached));
    assert!(std::fs::read(&image).unwrap() == before);
}
