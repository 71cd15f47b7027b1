//! The initramfs segment with Muster's own start-up scripts and settings, from the crate's `live` folder.

use muster_assisted_api::config::LIVE_MARKER_PATH;

use crate::archive::Archive;

const SCRIPTS: [(&str, &str); 5] = [
    ("boot", include_str!("../../live/boot")),
    ("follow-dns", include_str!("../../live/follow-dns")),
    ("keep-running", include_str!("../../live/keep-running")),
    ("services", include_str!("../../live/services")),
    ("show", include_str!("../../live/show")),
];

const SETTINGS: [(&str, &str); 10] = [
    ("etc/filesystems", "ext4\nbtrfs\nvfat\niso9660\n"),
    ("etc/group", include_str!("../../live/group")),
    ("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
    ("etc/inittab", include_str!("../../live/inittab")),
    ("etc/modprobe.d/cdrom.conf", include_str!("../../live/cdrom.conf")),
    (
        "etc/os-release",
        "ID=muster\nID_LIKE=debian\nNAME=Muster\nPRETTY_NAME=\"Muster live system\"\n",
    ),
    ("etc/passwd", "root:*:0:0::/root:/bin/sh\nsystemd-network:*:998:998::/:/bin/false\n"),
    ("etc/udev/rules.d/60-cdrom.rules", include_str!("../../live/cdrom.rules")),
    ("usr/lib/systemd/network/zz-dhcp.network", include_str!("../../live/dhcp.network")),
    (LIVE_MARKER_PATH, ""),
];

pub(super) fn archive() -> Archive {
    let mut archive = Archive::default();
    for folder in ["dev", "etc/dropbear", "mnt", "proc", "run", "sys", "var/log"] {
        archive.folder(folder, 0o755);
    }
    archive.folder("root", 0o700);
    archive.folder("tmp", 0o1777);
    archive.link("var/run", "/run");
    for (name, script) in SCRIPTS {
        archive.file(&format!("usr/lib/muster/{name}"), 0o755, script);
    }
    for (path, content) in SETTINGS {
        archive.file(path, 0o644, content);
    }
    archive
}
