use muster_assisted_api::config::LIVE_MARKER_PATH;

use crate::support::{BASE, config, extract_iso, live_root, shell};

#[test]
fn the_iso_has_boot_records_for_bios_and_uefi_as_a_cd_and_as_a_stick() {
    let iso = extract_iso(&BASE.personalise(&config(), &[]).unwrap().iso());
    let report = shell(
        iso.path(),
        "xorriso -indev live.iso -report_el_torito plain -report_system_area plain",
    );
    for expected in ["1  BIOS  y", "2  UEFI  y", "MBR isohybrid", "0xef"] {
        assert!(report.contains(expected), "no {expected:?} in {report}");
    }
    shell(iso.path(), "PATH=$PATH:/usr/sbin fsck.fat -n iso/boot/efi.img");
    let files = shell(iso.path(), "mdir -/ -b -i iso/boot/efi.img");
    assert!(
        files.contains("/EFI/BOOT/BOOTX64.EFI") && files.contains("/EFI/BOOT/grubx64.efi"),
        "{files}"
    );
}

#[test]
fn the_iso_leaves_room_within_64_mib_for_an_agent_that_does_not_compress() {
    assert!(BASE.personalise(&config(), &[]).unwrap().iso().size() + 12_000_000 <= 64 << 20);
}

#[test]
fn server_hardware_has_its_drivers_and_firmware() {
    let root = live_root(&BASE);
    assert_eq!(shell(root.path(), &format!("ls .{LIVE_MARKER_PATH}")).lines().count(), 1);
    let drivers = "e1000e igb ixgbe i40e ice tg3 bnx2 bnx2x bnxt_en mlx4_en mlx5_core qede atlantic cxgb4 r8169 nvme \
        ahci mpt3sas megaraid_sas smartpqi vmd virtio_net virtio_scsi vmxnet3 vmw_pvscsi hv_netvsc hv_storvsc \
        xen-netfront xen-blkfront usb-storage bonding 8021q fs-ext4 fs-btrfs fs-vfat fs-iso9660 devname:loop-control";
    // Finds each by name or alias, and fails on a symbol that no module in the image provides.
    let kmod = "PATH=$PATH:/usr/sbin; release=$(ls lib/modules)";
    shell(
        root.path(),
        &format!("{kmod}; modprobe -C /dev/null -d . -S $release --show-depends --all {drivers}"),
    );
    let missing = r#"modinfo -F depends $(find lib/modules -name '*.ko.xz') | tr , '\n' | sort -u | grep . |
        while read -r name; do grep -q "/${name//[-_]/[-_]}.ko.xz:" lib/modules/*/modules.dep || echo "$name"; done"#;
    assert_eq!(shell(root.path(), &format!("{kmod}; {missing}")), "");

    let firmware = "bnx2/*-mips-09-* bnx2x/*-e2-* qed/* intel/ice/ddp/ice.pkg.zst cxgb4/t6fw.bin.zst tigon/tg3.bin.zst \
        rtl_nic/rtl8168h-2.fw.zst";
    shell(root.path(), &format!("cd lib/firmware; zstd --test {firmware}"));
}

#[test]
fn nothing_in_the_image_can_assemble_an_array_or_a_volume_group() {
    let root = live_root(&BASE);
    let found = "find . -name 'md-mod.*' -o -name 'dm-mod.*' -o -name 'bcache.*' -o -name mdadm -o -name lvm";
    assert_eq!(shell(root.path(), found), "");
}
