use std::process::{Command, Output};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples/rack.csv");

/// Runs it where there is no service to find, and gives its standard output and error.
fn import(file: &str, flags: &str, succeeds: bool) -> [String; 2] {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
    command.args(["import", file, "-n", "lab", "--infraenv", "lab"]).args(flags.split(' '));
    command.env("KUBECONFIG", "/nonexistent").env("MUSTER_LOG", "trace");
    let Output { status, stdout, stderr } = command.output().unwrap();
    let said = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.success(), succeeds, "{said:?}");
    assert!(!said[1].contains("calvin"));
    said
}

#[test]
fn a_dry_run_needs_no_service() {
    let [yaml, notices] = import(EXAMPLE, "--dry-run --insecure --no-approve", true);
    let count = |line: &str| yaml.lines().filter(|it| it.trim().starts_with(line)).count();
    assert_eq!(
        ["kind: NMStateConfig", "kind: Secret", "kind: BareMetalHost"].map(count),
        [3, 3, 4]
    );
    assert_eq!((count("namespace: lab"), count("disableCertificateVerification: true")), (10, 3));
    assert_eq!((count("muster.internal/manual-approval"), count("reboot.metal3.io")), (4, 0));
    assert!(!notices.contains("notice:"), "{notices}");
}

#[test]
fn a_file_with_a_problem_prints_no_object() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, std::fs::read_to_string(EXAMPLE).unwrap().replace(":0b", ":0g")).unwrap();
    for flags in ["--dry-run", "--yes"] {
        let [yaml, error] = import(file.path().to_str().unwrap(), flags, false);
        assert!(yaml.is_empty() && error.contains("row 5, column B (mac)"), "{error}");
    }
    let [_, error] = import(EXAMPLE, &format!("--dry-run --ca-file {EXAMPLE}"), false);
    assert!(error.contains("cannot use the --ca-file"), "{error}");
}
