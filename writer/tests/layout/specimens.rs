//! One volume of each kind. Where its own tool needs a kernel driver or is not packaged, the superblock is
//! made here, and the tests have blkid confirm it.

use muster_writer::disk::{Disk, MIB, ReadDisk};

use crate::support::{FileDisk, shell};

pub const SIZE: u64 = 300 * MIB;

const MADE_BY_TOOLS: [(&str, &str); 12] = [
    ("ext2", "mkfs.ext2 -q -N 64 -L two $1 8M"),
    ("ext3", "mkfs.ext3 -q -N 64 -L three $1 8M"),
    ("ext4", "mkfs.ext4 -q -N 64 -L 'cloud img' $1 8M"),
    ("xfs", "mkfs.xfs -q -L data $1"),
    ("btrfs", "mkfs.btrfs -q -L OEM $1"),
    ("vfat", "mkfs.fat -F 16 -n SIXTEEN $1"),
    ("vfat", "mkfs.fat -F 32 -n THIRTYTWO $1"),
    ("ntfs", "mkntfs -q -F -f -L Système $1"),
    (
        "iso9660",
        "mkdir $1.d; xorriso -as mkisofs -V cidata -o $1.iso $1.d; dd if=$1.iso of=$1 conv=notrunc",
    ),
    ("swap", "mkswap -L spare $1"),
    (
        "crypto_LUKS",
        "echo secret | cryptsetup luksFormat -q --disable-locks --type luks1 --pbkdf-force-iterations 1000 $1",
    ),
    (
        "crypto_LUKS",
        "echo secret | cryptsetup luksFormat -q --disable-locks --label vault --luks2-keyslots-size 1m \
         --pbkdf pbkdf2 --pbkdf-force-iterations 1000 $1",
    ),
];

type Forge = fn(&FileDisk);

const FORGED: [(&str, Forge); 11] = [
    ("LVM2_member", lvm),
    ("linux_raid_member", |disk| md_1(disk, 4096)),
    ("linux_raid_member", |disk| md_1(disk, disk.size() - 8192)),
    ("linux_raid_member", md_0_90),
    ("zfs_member", zfs),
    ("ceph_bluestore", |disk| fields(disk, 0, &[(0, b"bluestore block device\n")])),
    ("VMFS", |disk| {
        fields(
            disk,
            2 * MIB,
            &[(0, b"\x5e\xf1\xab\x2f"), (9, b"0123456789abcdef"), (29, b"datastore1")],
        )
    }),
    ("VMFS_volume_member", |disk| {
        fields(disk, MIB, &[(0, b"\x0d\xd0\x01\xc0"), (532, &[b'a'; 35])])
    }),
    ("isw_raid_member", |disk| {
        fields(disk, disk.size() - 1024, &[(0, b"Intel Raid ISM Cfg Sig. 1.3.00")])
    }),
    ("lsi_mega_raid_member", |disk| fields(disk, disk.size() - 512, &[(0, b"$XIDE$")])),
    ("squashfs", |disk| fields(disk, 0, &[(0, b"hsqs"), (28, &[4])])),
];

pub fn all() -> impl Iterator<Item = (&'static str, FileDisk)> {
    let made = MADE_BY_TOOLS.into_iter().map(|(kind, command)| {
        let disk = FileDisk::blank(SIZE);
        shell(command, &disk.path);
        (kind, disk)
    });
    made.chain(FORGED.into_iter().map(|(kind, forge)| {
        let disk = FileDisk::blank(SIZE);
        forge(&disk);
        (kind, disk)
    }))
}

fn fields(disk: &FileDisk, base: u64, fields: &[(u64, &[u8])]) {
    fields.iter().for_each(|(at, value)| disk.write_at(value, base + at).unwrap());
}

pub fn lvm(disk: &FileDisk) {
    fields(
        disk,
        512,
        &[
            (0, b"LABELONE\x01"),
            (20, &[32]),
            (24, b"LVM2 001"),
            (32, b"abcdefghijklmnopqrstuvwxyz012345"),
        ],
    );
    let mut crc = crc32fast::Hasher::new_with_initial(!0xf597_a6cf);
    crc.update(&disk.bytes(532, 492));
    fields(disk, 512, &[(16, &(!crc.finalize()).to_le_bytes())]);
}

const MD_MAGIC: &[u8] = b"\xfc\x4e\x2b\xa9";

pub fn md_1(disk: &FileDisk, at: u64) {
    fields(
        disk,
        at,
        &[
            (0, MD_MAGIC),
            (4, &[1]),
            (16, b"0123456789abcdef"),
            (32, b"host:0"),
            (144, &(at / 512).to_le_bytes()),
        ],
    );
    let sum: u64 = disk
        .bytes(at, 256)
        .as_chunks()
        .0
        .iter()
        .map(|word| u64::from(u32::from_le_bytes(*word)))
        .sum();
    fields(disk, at, &[(216, &(((sum >> 32) + (sum & 0xffff_ffff)) as u32).to_le_bytes())]);
}

fn md_0_90(disk: &FileDisk) {
    fields(
        disk,
        disk.size() - 65536,
        &[(0, MD_MAGIC), (8, &[90]), (20, b"0123"), (52, b"456789abcdef")],
    );
}

fn zfs(disk: &FileDisk) {
    let pair = |name: &str, kind: u32, value: &[u8]| {
        let mut padded = name.as_bytes().to_vec();
        padded.resize(name.len().next_multiple_of(4), 0);
        let size = (20 + padded.len() + value.len()) as u32;
        let words =
            |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
        [words(&[size, size, name.len() as u32]), padded, words(&[kind, 1]), value.to_vec()]
            .concat()
    };
    let number = |name, value: u64| pair(name, 8, &value.to_be_bytes());
    let list = [
        vec![1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1],
        number("version", 5000),
        pair("name", 9, b"\0\0\0\x04tank"),
        number("state", 0),
        number("txg", 4),
        number("pool_guid", 1_234_567_890_123),
        number("guid", 42),
    ]
    .concat();
    const LABEL: u64 = 256 << 10;
    for label in [0, LABEL, disk.size() - 2 * LABEL, disk.size() - LABEL] {
        fields(disk, label, &[(16 << 10, &list)]);
        (128..136).for_each(|uberblock| {
            fields(disk, label, &[(uberblock << 10, &0x00ba_b10c_u64.to_le_bytes())])
        });
    }
}
