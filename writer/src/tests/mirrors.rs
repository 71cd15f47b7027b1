//! Mirrors, judged by mdadm and blkid.

use uuid::Uuid;

use super::lab::{Lab, MIB, OLD, has_no_table, open_disk, open_image};
use crate::disk::ReadDisk;
use crate::first_boot::{FirstBoot, Kind, Plan};
use crate::{Mirror, UnsealedMirror};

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
