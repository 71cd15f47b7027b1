//! Mirrors, judged by mdadm and blkid.

use uuid::Uuid;

use super::lab::{Lab, MIB, OLD, has_no_table, open_disk, open_image};
use super::memory::{Fault, Memory};
use crate::disk::ReadDisk;
use crate::first_boot::{FirstBoot, Kind, Plan};
use crate::{DiskState, Mirror, UnsealedMirror};

const ID: Uuid = uuid::uuid!("01234567-89ab-4def-8123-456789abcdef");
const ARRAY: usize = 23 * MIB;

/// Two used disks that differ in size, of which neither is a whole number of pages.
fn unsealed() -> (Lab, UnsealedMirror) {
    let lab = Lab::new();
    lab.put("a", &vec![OLD; 30 * MIB + 512]);
    lab.put("b", &vec![!OLD; 24 * MIB + 1536]);
    let mirror = Mirror::new(["a", "b"].map(|name| open_disk(&lab.path(name)).unwrap())).unwrap();
    let image = open_image(&lab.request("raw")).unwrap();
    let plan = Plan::new(
        &FirstBoot::new(ID, Kind::CloudInit),
        image.layout(),
        mirror.as_disk().size(),
        512,
    )
    .unwrap();
    let mut mirror = mirror.write(image).unwrap();
    plan.place(mirror.first()).unwrap();
    mirror.complete(&plan).unwrap();
    (lab, mirror)
}

#[test]
fn both_disks_hold_the_install_and_are_members_of_one_array() {
    let (lab, mirror) = unsealed();
    mirror.seal().unwrap();
    let [a, b] = ["a", "b"].map(|name| lab.get(name));
    let layout = crate::table::inspect(&a[..MIB]).unwrap();
    let partitions =
        layout.partitions.iter().map(|it| it.start_bytes as usize..it.end_bytes() as usize);
    for range in partitions.chain([0..MIB, ARRAY - MIB..ARRAY]) {
        assert!(a[range.clone()] == b[range.clone()], "{range:?} differs");
    }
    for (role, name) in ["a", "b"].into_iter().enumerate() {
        let examined = lab.shell(&format!("mdadm --examine {name}"));
        let examined = Vec::from_iter(examined.split_whitespace()).join(" ");
        let facts = [
            "Version : 1.0",
            "Array UUID : 01234567:89ab4def:81234567:89abcdef",
            "Raid Level : raid1",
            "- correct",
            "Array State : AA",
        ];
        for fact in facts
            .into_iter()
            .chain([&*format!("Active device {role}"), &*format!("Array Size : {}", ARRAY / 1024)])
        {
            assert!(examined.contains(fact), "{fact} is not in {examined}");
        }
        assert_eq!(
            lab.shell(&format!("blkid -p -o value -s TYPE {name}")).trim(),
            "linux_raid_member"
        );
        assert!(
            lab.shell(&format!("head -c {ARRAY} {name} >array; sgdisk --verify array"))
                .contains("No problems found")
        );
        let contents = crate::contents::probe(&open_disk(&lab.path(name)).unwrap()).unwrap();
        assert_eq!(contents.install_id, Some(ID.to_string()));
    }
}

#[test]
fn neither_disk_boots_before_the_seal_and_each_names_only_its_install() {
    let (lab, mirror) = unsealed();
    drop(mirror);
    for name in ["a", "b"] {
        assert!(has_no_table(&lab.get(name)) && has_no_table(&lab.get(name)[..ARRAY]));
        let found =
            crate::contents::probe(&open_disk(&lab.path(name)).unwrap()).unwrap().signatures;
        assert_eq!(Vec::from_iter(found.into_iter().map(|it| it.uuid)), [Some(ID.to_string())]);
    }
}

#[test]
fn a_second_disk_that_is_too_small_costs_neither_a_byte() {
    let lab = Lab::new();
    let sizes = [("a", 30 * MIB), ("b", 7 * MIB)];
    sizes.iter().for_each(|(name, size)| lab.put(name, &vec![OLD; *size]));
    let mirror = Mirror::new(sizes.map(|(name, _)| open_disk(&lab.path(name)).unwrap())).unwrap();
    assert!(mirror.write(open_image(&lab.request("raw")).unwrap()).is_err());
    assert!(sizes.iter().all(|(name, size)| lab.get(name) == vec![OLD; *size]));
}

#[test]
fn a_disk_that_is_the_image_itself_costs_neither_a_byte() {
    let lab = Lab::new();
    lab.shell("qemu-img convert -O qcow2 raw image; truncate -s 10M image");
    lab.reset_disk(10 * MIB);
    let before = ["image", "disk"].map(|name| lab.get(name));
    for names in [["image", "disk"], ["disk", "image"]] {
        let mirror = Mirror::new(names.map(|name| open_disk(&lab.path(name)).unwrap())).unwrap();
        let error = mirror.write(open_image(&lab.request("image")).unwrap()).err().unwrap();
        assert!(error.to_string().ends_with("it is the image itself"), "{error}");
        assert!(["image", "disk"].map(|name| lab.get(name)) == before);
    }
}

/// Two used disks, for an array of 9 MiB.
fn in_memory() -> ([Memory; 2], Mirror) {
    let disks = [OLD, !OLD].map(|byte| Memory::new(vec![byte; 10 * MIB], 512, true));
    let mirror = Mirror::new(disks.each_ref().map(Memory::disk)).unwrap();
    (disks, mirror)
}

#[test]
fn a_failed_write_says_untouched_exactly_if_both_disks_are() {
    let lab = Lab::new();
    let request = lab.request("raw");
    for faulty in 0..2 {
        for call in 0.. {
            let (disks, mirror) = in_memory();
            disks[faulty].state.lock().unwrap().fault = Some((call, Fault::FailsOnce));
            let Err(error) = mirror.write(open_image(&request).unwrap()) else { break };
            let is_untouched = disks.iter().all(|it| it.state.lock().unwrap().events.is_empty());
            assert_eq!(error.disk_state() == DiskState::Untouched, is_untouched, "{call}: {error}");
            assert!(is_untouched || call > 0, "a disk that cannot be read cost the other its data");
        }
    }
}

#[test]
fn a_second_disk_that_cannot_be_sealed_leaves_the_first_unbootable() {
    let lab = Lab::new();
    for (fault, state) in
        [(Fault::FailsOnce, DiskState::Unbootable), (Fault::Dies, DiskState::Unknown)]
    {
        let ([first, second], mirror) = in_memory();
        let mirror = mirror.write(open_image(&lab.request("raw")).unwrap()).unwrap();
        let next = second.state.lock().unwrap().calls;
        second.state.lock().unwrap().fault = Some((next, fault));
        assert_eq!(mirror.seal().unwrap_err().disk_state(), state);
        assert!([first, second].iter().all(|disk| has_no_table(&disk.bytes()[..9 * MIB])));
    }
}
