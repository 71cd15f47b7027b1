use std::os::unix::fs::MetadataExt;
use std::{fs, thread};

use muster_image::{BaseImage, BuildError, BuildOptions, OpenError, build};
use tempfile::TempDir;

use crate::support::{AGENT, BASE, bytes, config, live_root, options, shell};

fn iso(base: &BaseImage) -> Vec<u8> {
    bytes(&base.personalise(&config(), &[]).unwrap().iso())
}

#[test]
fn the_same_inputs_give_the_same_iso_and_then_no_work() {
    let output = TempDir::new().unwrap();
    assert!(iso(&build(&options(AGENT, output.path())).unwrap()) == iso(&BASE));
    let inode = || fs::metadata(output.path().join("manifest.json")).unwrap().ino();
    let before = inode();
    build(&options(AGENT, output.path())).unwrap();
    assert_eq!(inode(), before);
    shell(
        output.path(),
        r#"grep -q '"udev": "257' manifest.json && grep -q '^=* firmware-bnx2x ' copyright"#,
    );
}

#[test]
fn rebuilds_disturb_neither_an_open_image_nor_other_files_nor_each_other() {
    let output = TempDir::new().unwrap();
    fs::write(output.path().join("notes"), "mine").unwrap();
    let serving = build(&options(AGENT, output.path())).unwrap();
    thread::scope(|scope| {
        for agent in ["/usr/bin/false", "/usr/bin/yes"] {
            let options = options(agent, output.path());
            scope.spawn(move || build(&options).unwrap());
        }
    });
    assert!(iso(&serving) == iso(&BASE));
    assert!(iso(&BaseImage::open(output.path()).unwrap()) != iso(&BASE));
    assert_eq!(
        shell(output.path(), "ls -A | cut -d- -f1"),
        "base\ncopyright\ngrubnet.efi\nldlinux.c32\nmanifest.json\nnotes\npxelinux.0\n"
    );
}

#[test]
fn a_damaged_image_is_refused_and_built_again() {
    let output = TempDir::new().unwrap();
    let open = || BaseImage::open(output.path()).unwrap_err();
    assert!(matches!(open(), OpenError::Missing(_)));
    for damage in
        ["truncate -s 1M base-*", r#"sed -i 's/"offset": .*/"offset": 1,/' manifest.json"#]
    {
        build(&options(AGENT, output.path())).unwrap();
        shell(output.path(), damage);
        assert!(matches!(open(), OpenError::Damaged(..)), "{damage}");
    }
    fs::write(output.path().join("manifest.json"), r#"{"version": 2}"#).unwrap();
    assert!(matches!(open(), OpenError::UnknownVersion(_, 2)));
}

/// Builds an image around the C program that `script` compiles, and gives its files.
fn root_with_agent(script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    shell(folder.path(), script);
    live_root(&build(&options(folder.path().join("agent"), &folder.path().join("image"))).unwrap())
}

#[test]
fn an_agent_that_needs_a_newer_library_brings_its_own() {
    let root = root_with_agent(
        r#"echo 'FUTURE { global: answer; };' >versions
        echo 'int answer() { return 42; }' | gcc -shared -fPIC -xc - -o libudev.so.1 -Wl,--version-script=versions
        echo 'int answer(); int main() { return answer(); }' | gcc -xc - -o agent -L. -l:libudev.so.1 -Wl,-rpath,$PWD"#,
    );
    // The image's start script, moved to where the image is unpacked.
    assert_eq!(
        shell(root.path(), r#"sed "s| /usr| $PWD/usr|g" usr/bin/muster-agent | sh || echo $?"#),
        "42\n"
    );
}

#[test]
fn a_static_agent_goes_in_as_it_is() {
    let root = root_with_agent("echo 'int main() { return 42; }' | gcc -static -xc - -o agent");
    assert_eq!(shell(root.path(), "usr/bin/muster-agent || echo $?"), "42\n");
}

#[test]
fn a_file_that_is_no_program_is_refused() {
    let output = TempDir::new().unwrap();
    assert!(matches!(build(&options("Cargo.toml", output.path())), Err(BuildError::BadAgent(..))));
}

#[test]
fn an_unsigned_mirror_is_refused() {
    let folder = TempDir::new().unwrap();
    shell(folder.path(), "mkdir -p dists/trixie && echo 'Codename: trixie' >dists/trixie/Release");
    let mut options =
        BuildOptions::new(AGENT, folder.path().join("output"), folder.path().join("cache"));
    options.mirror = Some(format!("copy://{}", folder.path().display()));
    let error = build(&options).unwrap_err().to_string();
    assert!(error.contains("is not signed") && !options.output.exists(), "{error}");
}
