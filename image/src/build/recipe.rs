//! What the live image takes from Debian. Lists are separated by white space.

use muster_assisted_api::Architecture;

/// Raise this when the builder makes something else of the same lists, so that cached parts are made again.
const REVISION: &str = "2";

pub(super) const SUITE: &str = "trixie";

/// Dependencies are not followed, as most serve package scripts. A library that a program lacks fails the build.
const PACKAGES: &str = "
    shim-signed base-files busybox ca-certificates dropbear-bin kmod systemd udev
    gcc-14-base libacl1 libaudit1 libblkid1 libc6 libcap-ng0 libcap2 libcrypt1 libgcc-s1 libkmod2 liblzma5 libmount1
    libpam0g libpcre2-8-0 libseccomp2 libselinux1 libssl3t64 libsystemd-shared libtomcrypt1 libtommath1 libgmp10
    libudev1 libzstd1 zlib1g
    firmware-bnx2 firmware-bnx2x firmware-intel-misc firmware-misc-nonfree firmware-qlogic firmware-realtek";

/// Each comes with the libraries that it links.
pub(super) const PROGRAMS: &str = "
    usr/bin/busybox usr/bin/kmod usr/bin/udevadm usr/sbin/dropbear usr/lib/systemd/systemd-networkd
    usr/lib/udev/ata_id usr/lib/udev/cdrom_id usr/lib/udev/scsi_id";

/// Those that the agent links, and those that udev and kmod load only once they run.
pub(super) const LIBRARIES: &str = "libgcc_s.so.1 libm.so.6 libudev.so.1 libkmod.so.2 liblzma.so.5";

/// Only the rules that load drivers and name disks and NICs: none assembles, mounts or activates anything.
pub(super) const FILES: &str = "
    usr/lib/udev/rules.d/50-firmware.rules usr/lib/udev/rules.d/60-block.rules
    usr/lib/udev/rules.d/50-udev-default.rules usr/lib/udev/rules.d/60-persistent-storage.rules
    usr/lib/udev/rules.d/73-special-net-names.rules usr/lib/udev/rules.d/75-net-description.rules
    usr/lib/udev/rules.d/80-drivers.rules usr/lib/udev/rules.d/80-net-setup-link.rules
    usr/lib/systemd/network/73-usb-net-by-mac.link usr/lib/systemd/network/99-default.link
    usr/lib/modprobe.d/systemd.conf";

/// The part of udev's hardware database that changes NICs' names.
pub(super) const HARDWARE_DATABASE: &str = "usr/lib/udev/hwdb.d/20-net-ifname.hwdb";

/// Kernel modules by name, or by folder with a closing slash. Each comes with its dependencies and firmware.
const MODULES: &str = "
    drivers/net/ethernet/intel/ drivers/net/ethernet/broadcom/ drivers/net/ethernet/mellanox/
    drivers/net/ethernet/marvell/ drivers/net/ethernet/realtek/ drivers/net/ethernet/aquantia/
    drivers/net/ethernet/amd/ drivers/net/ethernet/atheros/ drivers/net/ethernet/sfc/ drivers/net/phy/
    qede qlcnic cxgb3 cxgb4 cxgb4vf be2net enic ionic hinic tulip ena gve mana
    virtio_net vmxnet3 hv_netvsc xen_netfront
    cdc_ether cdc_ncm cdc_eem rndis_host r8152 asix ax88179_178a
    bonding 8021q bridge

    sd_mod sr_mod ses nvme ahci ata_piix ata_generic sata_nv sata_sil sata_sil24 sata_mv sata_via
    pata_jmicron pata_marvell
    megaraid_sas mpt3sas mpi3mr mptsas mptspi smartpqi hpsa aacraid mvsas pm80xx 3w_9xxx 3w_sas sym53c8xx
    lpfc qla2xxx drivers/scsi/device_handler/
    virtio_blk virtio_scsi virtio_mmio hv_storvsc pci_hyperv xen_blkfront xen_scsifront
    usb_storage uas xhci_pci ehci_pci ohci_pci sdhci_pci sdhci_acpi

    loop ext4 xfs btrfs vfat isofs efivarfs nls_ascii nls_cp437 nls_utf8
    crc32c_generic xxhash_generic blake2b_generic
    ipmi_si ipmi_ssif ipmi_devintf virtio_rng";

/// Firmware that drivers ask for without declaring it, by the start of its path.
pub(super) const UNDECLARED_FIRMWARE: &str =
    "cxgb4/t4-config.txt cxgb4/t5-config.txt cxgb4/t6-config.txt rtl_nic/";

const X86_PACKAGES: &str = "grub-efi-amd64-signed isolinux pxelinux syslinux-common";
const X86_MODULES: &str = "
    forcedeth vmd pata_amd pata_atiixp arcmsr isci fnic vmw_pvscsi uhci_hcd mmc_block crc32c_intel i2c_i801";

const ARM_PACKAGES: &str = "grub-efi-arm64-signed";

/// Ampere's and Grace's boards reach their BMC's virtual media through Renesas' USB controller, and its IPMI over I2C.
const ARM_MODULES: &str = "
    xhci_pci_renesas xhci_plat_hcd ehci_platform i2c_designware_platform i2c_tegra ahci_platform
    hisi_sas_v3_hw hns3 hclge nicvf thunder_bgx";

pub(super) fn packages(architecture: Architecture) -> impl Iterator<Item = &'static str> {
    PACKAGES
        .split_whitespace()
        .chain(architecture.either(X86_PACKAGES, ARM_PACKAGES).split_whitespace())
}

pub(super) fn modules(architecture: Architecture) -> impl Iterator<Item = &'static str> {
    MODULES
        .split_whitespace()
        .chain(architecture.either(X86_MODULES, ARM_MODULES).split_whitespace())
}

/// All of the above, for naming the cached result.
pub(super) fn whole(architecture: Architecture) -> Vec<&'static [u8]> {
    let shared =
        [REVISION, SUITE, PROGRAMS, LIBRARIES, FILES, HARDWARE_DATABASE, UNDECLARED_FIRMWARE];
    shared
        .into_iter()
        .chain(packages(architecture))
        .chain(modules(architecture))
        .map(str::as_bytes)
        .collect()
}
