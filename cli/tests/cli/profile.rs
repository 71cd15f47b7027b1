use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

/// Gives what a dry run prints, or its error.
fn create(flags: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
    command.args(["profile", "create", "os", "--dry-run"]).args(flags.split_whitespace());
    let Output { status, stdout, stderr } =
        command.env("KUBECONFIG", "/nonexistent").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if status.success() { Ok(text(stdout)) } else { Err(text(stderr)) }
}

#[test]
fn a_named_system_gives_the_profile_of_the_manuals_example() {
    for (system, example) in [
        ("debian-13", include_str!("../../../docs/examples/debian.yaml")),
        ("ubuntu-24.04", include_str!("../../../docs/examples/ubuntu.yaml")),
        ("flatcar", include_str!("../../../docs/examples/flatcar.yaml")),
    ] {
        let value = |key| example.lines().find_map(|line| line.trim().strip_prefix(key)).unwrap();
        let [image, sums, first_boot] = ["url:", "checksum:", "firstBoot:"].map(value);
        let by_hand =
            create(&format!("--image {image} --checksum {sums} --first-boot {first_boot}"));
        assert_eq!(create(&format!("--os {system}")).unwrap(), by_hand.unwrap());
    }
}

#[test]
fn a_dry_run_makes_its_file_private_if_it_prints_a_secret() {
    let login = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&login, r#"{"auths": {}}"#).unwrap();
    for (flag, value, mode) in
        [("--pull-secret", "login", 0o644), ("--auth-file", login.path().to_str().unwrap(), 0o600)]
    {
        let file = tempfile::tempfile().unwrap();
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command.args("profile create os --dry-run --image oci://example.com/os:1".split(' '));
        command.args([flag, value]).env("KUBECONFIG", "/nonexistent");
        assert!(command.stdout(file.try_clone().unwrap()).status().unwrap().success());
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, mode, "{flag}");
    }
}

#[test]
fn a_system_must_be_known_and_leaves_no_room_for_another_image() {
    for (flags, cause) in [
        ("--os debian", "debian-13"),
        ("--os rocky-9 --image http://192.0.2.1/a.raw", "cannot be used with"),
        ("--os flatcar --first-boot cloud-init", "cannot be used with"),
        ("--image http://192.0.2.1/a.raw", "--checksum"),
        (
            "--image http://192.0.2.1/a.raw --checksum http://192.0.2.1/SUMS --pull-secret a",
            "only for an oci:// image",
        ),
        ("--os flatcar --pull-secret a", "cannot be used with"),
        ("", "--image"),
    ] {
        let error = create(flags).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
