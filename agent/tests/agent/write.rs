//! `muster-agent write`.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};

use tempfile::TempDir;

/// Holds `os.raw`, `os.raw.zst`, `SHA256SUMS`, and a `disk` that is a copy of `old`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.shell(
            "seq 200000 >os.raw; truncate -s 4M os.raw; echo 2048, | sfdisk -q os.raw; zstd -q os.raw
             sha256sum os.* >SHA256SUMS; head -c 4M /dev/urandom >old; cp old disk",
        );
        folder
    }

    fn shell(&self, script: &str) {
        let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
        let output =
            Command::new("sh").args(["-ec", &script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }

    /// The environment is empty but for `variables`, so that no proxy of this machine's takes part.
    fn write(&self, arguments: &str, variables: &[(&str, &str)]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster-agent"));
        command.args(["write", "--disk", "disk"]).args(arguments.split_whitespace());
        command.env_clear().envs(variables.iter().copied()).current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn assert_written(&self, output: &Output) {
        assert!(output.status.success(), "{output:?}");
        self.shell("cmp disk os.raw; cp old disk");
    }

    #[track_caller]
    fn assert_refused(&self, output: &Output, words: &str) {
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
        self.shell("cmp disk old");
    }
}

/// OpenSSL serving a folder under a certificate from `ca.pem`.
struct HttpsServer {
    process: Child,
    address: String,
}

impl HttpsServer {
    fn start(folder: &Folder) -> Self {
        folder.shell(
            "make='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
             $make -subj /CN=ca -keyout ca.key -out ca.pem
             $make -subj /CN=images -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
        );
        let mut command = Command::new("openssl");
        command
            .args("s_server -WWW -accept 127.0.0.1:0 -cert server.pem -key server.key".split(' '));
        let mut process = command
            .current_dir(&folder.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines =
            BufReader::new(process.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let address =
            lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned())).unwrap();
        Self { process, address }
    }
}

impl Drop for HttpsServer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn a_local_image_is_written_with_or_without_reading_back() {
    let folder = Folder::new();
    for (flag, words) in [("", "was read back"), ("--no-read-back", "was not read back")] {
        let output =
            folder.write(&format!("--image os.raw.zst --checksum SHA256SUMS --yes {flag}"), &[]);
        folder.assert_written(&output);
        assert!(String::from_utf8_lossy(&output.stdout).contains(words), "{output:?}");
    }
}

#[test]
fn nothing_is_erased_without_consent_or_with_a_bad_checksum() {
    let folder = Folder::new();
    for (arguments, words) in [
        ("--checksum SHA256SUMS", "add --yes"),
        ("--checksum md5:d41d8cd9 --yes", "64 hex digits"),
        (&format!("--checksum sha256:{:064} --yes", 0), "the image's checksum is"),
    ] {
        folder
            .assert_refused(&folder.write(&format!("--image os.raw.zst {arguments}"), &[]), words);
    }
}

#[test]
fn a_private_ca_is_trusted_only_when_given() {
    let folder = Folder::new();
    let server = HttpsServer::start(&folder);
    let arguments = format!(
        "--image https://{0}/os.raw.zst --checksum https://{0}/SHA256SUMS --yes",
        server.address
    );
    let untrusted = folder.write(&arguments, &[]);
    folder.assert_refused(&untrusted, "certificate");
    assert!(!String::from_utf8_lossy(&untrusted.stderr).contains("retrying"), "{untrusted:?}");
    folder.assert_refused(
        &folder.write(&format!("{arguments} --ca-file SHA256SUMS"), &[]),
        "no certificate",
    );

    let arguments = format!("{arguments} --ca-file ca.pem");
    folder.assert_written(&folder.write(&arguments, &[]));
    // A system with no roots of its own.
    folder.shell("mkdir empty; touch empty.pem");
    folder.assert_written(
        &folder.write(&arguments, &[("SSL_CERT_FILE", "empty.pem"), ("SSL_CERT_DIR", "empty")]),
    );
}

#[test]
fn the_proxy_in_the_environment_is_used() {
    let folder = Folder::new();
    let server = HttpsServer::start(&folder);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
    let (asked, requests) = std::sync::mpsc::channel();
    let address = server.address.clone();
    std::thread::spawn(move || -> io::Result<u64> {
        let (client, origin) = (proxy.accept()?.0, TcpStream::connect(address)?);
        let head = BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        asked.send(head.collect::<Vec<_>>()).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                io::copy(&mut &origin, &mut &client).and_then(|_| client.shutdown(Shutdown::Write))
            });
            io::copy(&mut &client, &mut &origin)
        })
    });

    let sums = fs::read_to_string(folder.0.path().join("SHA256SUMS")).unwrap();
    let arguments = format!(
        "--image https://{}/os.raw --checksum {} --ca-file ca.pem --yes",
        server.address,
        &sums[..64]
    );
    folder.assert_written(&folder.write(&arguments, &[("https_proxy", &proxy_url)]));
    assert_eq!(requests.try_recv().unwrap()[0], format!("CONNECT {} HTTP/1.1", server.address));
}

#[test]
fn a_partition_is_kept_by_its_label_and_a_misspelt_one_erases_nothing() {
    let folder = Folder::new();
    folder.shell(
        "sgdisk -Z os.raw; sgdisk -n 1:0:0 os.raw; sha256sum os.raw >SHA256SUMS; head -c 8M /dev/urandom >old
         sgdisk -n 1:1M:+1M -n 5:6M:+1M -c 5:data old; cp old disk",
    );
    let write = |filter| {
        let common = "--image os.raw --checksum SHA256SUMS --yes --keep-partition";
        folder.write(&format!("{common} {filter}"), &[])
    };
    folder.assert_refused(&write("dta"), "no partition has the label");
    folder.assert_refused(&write("1,5"), "would overlap");
    assert!(write("da*").status.success());
    folder.shell(
        "cmp -i 6M -n 1M disk old; cmp -i 1M -n 2M disk os.raw
         [ \"$(sgdisk -i 5 disk)\" = \"$(sgdisk -i 5 old)\" ]; sgdisk -v disk | grep 'No problems'",
    );
}

#[test]
fn a_kept_partitions_new_number_is_told() {
    let folder = Folder::new();
    folder.shell("sgdisk -Z os.raw; sgdisk -n 1:0:0 os.raw; sha256sum os.raw >SHA256SUMS; head -c 8M /dev/zero >disk; sgdisk -n 1:6M:+1M disk");
    let output = folder.write("--image os.raw --checksum SHA256SUMS --yes --keep-partition 1", &[]);
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("which is now partition 2."),
        "{output:?}"
    );
    folder.shell("sgdisk -i 2 disk | grep 'First sector: 12288'");
}
