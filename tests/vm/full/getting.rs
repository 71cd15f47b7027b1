//! The package and `cargo install`, each used where there is no checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::lab::{
    Daemon, Disk, Firmware, Folder, Image, Machine, Run, Site, Vm, isolate_mounts, release_folder,
    use_programs, workspace,
};

/// A site that runs the programs in `folder`, and Debian's image. From here on, the checkout is empty.
fn without_checkout(folder: &Path) -> (Site, Image) {
    let built = Site::debian_folder();
    isolate_mounts();
    // With its own mounts, the thread has its own working folder too.
    std::env::set_current_dir("/").unwrap();
    Command::new("mount").args(["-t", "tmpfs", "none"]).arg(workspace()).succeed();
    use_programs(folder);
    let site = Site::empty(&[]);
    let image = site.publish_debian(&built);
    (site, image)
}

fn install(site: &Site, image: &Image, disk: &Disk) -> (Machine, Vm) {
    let Image { url, checksum } = image;
    site.shell(&format!(
        "muster profile create debian --image {url} --checksum {checksum}
        muster infraenv create lab --profile debian --ssh-key key.pub
        muster infraenv download lab"
    ))
    .succeed();
    let machine = Machine::new(site, 1, Firmware::Uefi)
        .with("-m 2048 -smbios type=1,serial=S1234")
        .with_cd(&site.path("lab.iso"))
        .with_disk(disk, "scsi-hd,serial=SYSTEM,bootindex=2");
    let vm = machine.power_on();
    vm.await_console("not approved");
    site.muster("host approve S1234 --hostname first --yes").succeed();
    site.muster("host wait first --timeout 20m").succeed();
    assert_eq!(vm.run("debian", "hostname"), "first");
    (machine, vm)
}

#[test]
fn the_package_installs_a_host_and_runs_there_under_systemd() {
    let (folder, built) =
        (Folder::new(), Command::new(workspace().join("scripts/package")).succeed());
    let (package, programs) = (std::fs::read(&built).unwrap(), release_folder("1.34"));
    Command::new("dpkg-deb").args(["--extract", &built]).arg(folder.path("root")).succeed();
    // Looked for here, as the lab's Debian installs no documentation.
    let extras = "test -s man/man1/muster-host-approve.1.gz -a -s man/man1/muster-agent-write.1.gz \
        -a -s muster/alerts.yaml -a -s muster/dashboard.json \
        -a -s bash-completion/completions/muster && grep -c GPL doc/muster/copyright.live-image && grep ^rustls doc/muster/copyright.crates";
    Command::new("sh").args(["-c", extras]).current_dir(folder.path("root/usr/share")).succeed();
    let (mut site, image) = without_checkout(&folder.path("root/usr/bin"));
    site.start_service();
    let (_, vm) = install(&site, &image, &Disk::blank(&site, "system", 4096));

    vm.ssh("debian", "cat >muster.deb").attempt_with(&package).unwrap();
    vm.run("debian", "sudo cloud-init status --wait && sudo dpkg --install muster.deb");
    crate::lab::eventually(|| vm.ssh("debian", "sudo muster status").attempt());
    // A guest reaches only the lab's loopback.
    let mut web = Command::new("python3");
    web.args(["-m", "http.server", "8000", "--bind", "127.0.0.1"]).current_dir(site.path("www"));
    let _web = Daemon::start(&mut web, &site.path("guest-web.log"));
    let Image { url, checksum } = site.tiny_image("tiny.raw");
    let inner = format!("sudo muster profile create os --image {url} --checksum {checksum}");
    assert!(vm.run("debian", &inner).contains("The image is good"));
    assert!(
        vm.run("debian", "sudo muster infraenv create lab && sudo muster infraenv download lab")
            .contains("Saved")
    );
    std::os::unix::fs::symlink(programs, site.path("www/programs")).unwrap();
    vm.run("debian", &format!("sudo muster release create v1 --from {}", site.url_of("programs")));
    let made =
        vm.run("debian", "sudo muster cluster create prod --hosted --release v1 --profile os");
    assert!(made.contains("answers at https://10.0.2.15:6443."), "{made}");
    vm.run("debian", "sudo systemctl kill --kill-whom main --signal KILL muster");
    crate::lab::eventually(|| vm.ssh("debian", "sudo muster backup backup").attempt());
    assert!(vm.ssh("debian", "muster host list").fail().contains("for root"));
    assert_ne!(vm.run("debian", "ps -o uid= -C muster").trim(), "0");
    vm.run("debian", "systemd-analyze security --threshold=20 muster.service");
    vm.run("debian", "sudo dpkg --purge muster && sudo test -s /var/lib/private/muster/store.db && ! pidof muster");
}

#[test]
fn a_git_install_builds_its_image_and_installs_and_retires_a_host() {
    let folder = Folder::new();
    Command::new("git")
        .args(["clone", "--quiet"])
        .arg(workspace())
        .arg(folder.path("clone"))
        .succeed();
    let mut cargo = Command::new("cargo");
    cargo.args(["install", "--git"]).arg(format!("file://{}", folder.path("clone").display()));
    cargo.args(["muster", "muster-agent", "--root"]).arg(folder.path("cargo"));
    // Only so that the crates that both need are compiled once, and kept for the next run.
    cargo
        .env("CARGO_TARGET_DIR", workspace().join("target/git-install"))
        .current_dir(folder.path(""))
        .succeed();
    std::fs::remove_dir_all(folder.path("clone")).unwrap();

    // The lab has no mirror, so Debian's parts come from where scripts/build left them.
    let cache = Command::new("bash")
        .args(["-c", "source scripts/lib.sh && echo \"$cache\""])
        .current_dir(workspace())
        .succeed();
    let (mut site, image) = without_checkout(&folder.path("cargo/bin"));
    std::fs::create_dir(site.path("cache")).unwrap();
    std::os::unix::fs::symlink(
        PathBuf::from(cache).join("live-image"),
        site.path("cache/live-image"),
    )
    .unwrap();
    site.start_service();
    let disk = Disk::blank(&site, "system", 2048);
    let (machine, vm) = install(&site, &image, &disk);
    assert!(site.path("cache/base-image/manifest.json").exists());

    let preview = site.muster("host reinstall first --dry-run").succeed();
    assert!(preview.contains("ERASES") && preview.contains("the Muster install"), "{preview}");
    let number = vm.run("debian", "efibootmgr | sed -n 's/^BootCurrent: //p'");
    let entry = format!("ls /sys/firmware/efi/efivars/Boot{number}-*");
    drop(vm);
    let vm = machine.power_on();
    crate::lab::eventually(|| vm.ssh("root", &entry).attempt());
    let receipt = site.muster("host retire first --disk SYSTEM --yes --wait").succeed();
    assert!(
        receipt.contains("partition 1: ext4") && receipt.contains("2.1 GB erased"),
        "{receipt}"
    );
    assert!(vm.ssh("root", &entry).fail().contains("No such file"));
    Command::new("cmp").args(["--bytes=2048M", "/dev/zero"]).arg(&disk.path).succeed();
}
