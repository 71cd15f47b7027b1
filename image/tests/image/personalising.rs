use std::fs;

use muster_assisted_api::config::{AgentConfig, CONFIG_PATH};
use muster_image::KernelArgument::{Append, Delete};
use muster_image::PersonaliseError;
use sha2::{Digest, Sha256};

use crate::support::{BASE, bytes, config, extract_initrd, extract_iso, shell};

/// Text that compresses by half, and no more.
fn noise(length: u32) -> String {
    (0..length / 64).map(|count| hex::encode(Sha256::digest(count.to_le_bytes()))).collect()
}

#[test]
fn the_iso_carries_the_configuration_and_keys_for_root_alone() {
    let config = AgentConfig { ca: noise(1_800_000), ..config() };
    let iso = extract_iso(&BASE.personalise(&config, &[]).unwrap().iso());
    let root = extract_initrd(&fs::read(iso.path().join("iso/muster/overlay")).unwrap());
    let json = shell(root.path(), &format!("cat .{CONFIG_PATH}"));
    assert!(serde_json::from_str::<AgentConfig>(&json).unwrap() == config);
    assert_eq!(
        shell(root.path(), "cat root/.ssh/authorized_keys"),
        "ssh-ed25519 AAAA first\nssh-ed25519 BBBB second\n"
    );
    assert_eq!(
        shell(root.path(), &format!("stat -c %a .{CONFIG_PATH} root/.ssh root/.ssh/*")),
        "600\n700\n600\n"
    );
}

#[test]
fn blank_keys_leave_no_file_to_start_ssh_for() {
    let config = AgentConfig { ssh_authorized_keys: vec![" \n".into()], ..config() };
    let root = extract_initrd(&bytes(&BASE.personalise(&config, &[]).unwrap().initrd()));
    assert_eq!(shell(root.path(), "ls -A root"), "");
}

#[test]
fn every_boot_path_gets_the_same_arguments_and_files() {
    let media = BASE
        .personalise(&config(), &[Delete("console".into()), Append("a=\"$b c\"".into())])
        .unwrap();
    assert_eq!(media.kernel_command_line(), "quiet \"a=$b c\"");
    let iso = extract_iso(&media.iso());
    let lines = |file: &str| shell(iso.path(), &format!("grep -v '^#' iso/{file}"));
    assert!(lines("isolinux/isolinux.cfg").ends_with("/muster/overlay\nAPPEND quiet \"a=$b c\"\n"));
    assert!(
        lines("boot/grub/grub.cfg").starts_with("linux /muster/vmlinuz 'quiet' 'a=$b c'\ninitrd ")
    );

    let file = |name: &str| fs::read(iso.path().join("iso/muster").join(name)).unwrap();
    assert!(bytes(&media.kernel()) == file("vmlinuz"));
    let (on_iso, for_ipxe) = ([file("initrd"), file("overlay")].concat(), bytes(&media.initrd()));
    assert!(on_iso.strip_prefix(&for_ipxe[..]).unwrap().iter().all(|byte| *byte == 0));
}

#[test]
fn the_tag_changes_with_the_content_and_only_then() {
    let media = |config: &AgentConfig, arguments| BASE.personalise(config, arguments).unwrap();
    let (first, again) = (media(&config(), &[]), media(&config(), &[]));
    assert!(bytes(&first.iso()) == bytes(&again.iso()));
    assert_eq!(first.iso().etag(), again.iso().etag());

    let moved = media(&AgentConfig { url: "https://192.0.2.11:8443".into(), ..config() }, &[]);
    assert_ne!(first.iso().etag(), moved.iso().etag());
    assert_ne!(first.initrd().etag(), moved.initrd().etag());
    assert_eq!(first.kernel().etag(), moved.kernel().etag());
    assert_ne!(first.iso().etag(), media(&config(), &[Delete("quiet".into())]).iso().etag());
}

#[test]
fn ranges_add_up_to_the_whole_and_stop_at_its_end() {
    let iso = BASE.personalise(&config(), &[]).unwrap().iso();
    let mut pieced = vec![0xff; iso.size() as usize];
    // Shorter than a boot loader's slot, so that some ranges start and end inside a patch.
    for (offset, range) in (0..).step_by(1021).zip(pieced.chunks_mut(1021)) {
        iso.read_at(range, offset).unwrap();
    }
    assert!(pieced == bytes(&iso));
    assert!(iso.read_at(&mut [], iso.size()).is_ok());
    assert!(iso.read_at(&mut [0; 2], iso.size() - 1).is_err());
    assert!(iso.read_at(&mut [0; 2], u64::MAX).is_err());
}

#[test]
fn a_configuration_that_does_not_fit_is_refused() {
    let result = BASE.personalise(&AgentConfig { ca: noise(2_200_000), ..config() }, &[]);
    assert!(matches!(result, Err(PersonaliseError::ConfigTooLarge { limit: 1_048_576, .. })));
}
