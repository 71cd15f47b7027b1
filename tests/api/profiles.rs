//! A bad image shows on its InstallProfile, and costs no disk.

use std::process::Command;

use serde_json::json;

use super::approval;
use crate::lab::{Image, Run, Site, workspace};

#[test]
fn each_fault_of_a_profile_is_named_there() {
    let site = Site::start();
    let good = site.tiny_image("good.raw");
    std::fs::write(site.path("www/notes.txt"), "no disk image ".repeat(1000)).unwrap();
    let with_url = |url: &str| Image { url: url.into(), checksum: good.checksum.clone() };
    let with_checksum = |checksum: &str| Image { url: good.url.clone(), checksum: checksum.into() };
    let cases = [
        ("missing", with_url(&site.url_of("missing.raw")), json!({}), "404"),
        (
            "dead",
            with_url("http://user:hunter2@127.0.0.1:9/os.raw"),
            json!({}),
            "False ImageUnavailable",
        ),
        (
            "local",
            with_url("file:///etc/hostname"),
            json!({}),
            "expected an http:// or https:// URL",
        ),
        (
            "wrong",
            with_checksum(&format!("sha256:{}", "0".repeat(64))),
            json!({}),
            &good.checksum[7..],
        ),
        ("short", with_checksum("sha256:abc"), json!({}), "False ImageUnavailable"),
        ("text", site.published("notes.txt"), json!({}), "no partition table"),
        (
            "secret",
            with_url(&good.url),
            json!({"userDataRef": {"name": "none"}}),
            "the Secret none of spec.userDataRef",
        ),
        (
            "quoted",
            with_url(&good.url),
            json!({"kernelArguments": [{"value": "quiet splash"}]}),
            r#"the kernel argument "quiet splash" must begin"#,
        ),
        (
            "unseeded",
            with_url(&good.url),
            json!({"kernelArguments": [{"value": "ds=ec2"}]}),
            "with the kernel argument ds=ec2, cloud-init would not read",
        ),
        (
            "loader",
            with_url(&good.url),
            json!({"kernelArguments": [{"value": "quiet"}]}),
            "the image has no grub.cfg and no boot entries",
        ),
        (
            "size",
            with_url(&good.url),
            json!({"requirements": {"worker": {"minMemory": "8GB"}}}),
            r#""8GB" is not a size"#,
        ),
    ];
    cases.iter().for_each(|(name, image, spec, _)| site.profile(name, image, spec.clone()));
    for (name, _, _, cause) in cases {
        let ready = site.await_condition(&format!("installprofile/{name}"), "Ready", cause);
        assert!(ready.starts_with("False") && !ready.contains("hunter2"), "{ready}");
    }
    assert!(!site.log().contains("hunter2"));
}

#[test]
fn a_host_waits_for_its_image_and_then_needs_no_mirror() {
    let mut site = Site::start();
    let image = Image { url: site.url_of("late.raw"), ..site.tiny_image("early.raw") };
    site.profile("os", &image, json!({}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "os"}}));
    let _hosts = site.simulate("hosts", &site.config("lab"), "--hosts 2");
    let agents = site.await_agents(2);
    site.patch(&agents[0].object(), approval());
    assert!(site.await_waiting(&agents[0], "404").contains("the InstallProfile os is not ready"));

    std::fs::rename(site.path("www/early.raw"), site.path("www/late.raw")).unwrap();
    assert_eq!(site.await_stage(&agents[0], "Done")["install"]["imageChecksum"], image.checksum);

    std::fs::remove_file(site.path("www/late.raw")).unwrap();
    site.kill_service();
    site.start_service();
    site.patch(&agents[1].object(), approval());
    site.await_stage(&agents[1], "Done");
}

#[test]
fn the_cache_stays_within_its_bound() {
    let mut site = Site::start_with(&["--image-cache-size", "3Mi"]);
    let mut images = ["one.raw", "two.raw"].into_iter().map(|name| {
        site.tiny_image(name);
        let output = format!("of={}", site.path(&format!("www/{name}")).display());
        Command::new("dd")
            .args(["if=/dev/urandom", &output, "bs=1M", "seek=2", "count=2", "conv=notrunc"])
            .succeed();
        site.published(name)
    });
    let (one, two) = (images.next().unwrap(), images.next().unwrap());
    site.profile("one", &one, json!({}));
    site.await_condition("installprofile/one", "Ready", "True");
    site.profile("two", &two, json!({}));
    site.await_condition("installprofile/two", "Ready", "raise --image-cache-size");

    site.kubectl("delete installprofile one").succeed();
    site.kill_service();
    site.start_service();
    site.await_condition("installprofile/two", "Ready", "True");
    assert_eq!(std::fs::read_dir(site.path("data/images")).unwrap().count(), 1);
}

#[test]
fn the_example_manifests_are_accepted() {
    let site = Site::start();
    let applied =
        site.kubectl("apply --dry-run=server -f").arg(workspace().join("docs/examples")).succeed();
    assert!(
        applied.lines().filter(|line| line.starts_with("installprofile")).count() >= 3,
        "{applied}"
    );
}

#[test]
fn a_tls_server_that_hangs_up_is_reported_without_a_librarys_link() {
    let mut site = Site::empty(&[]);
    let make = "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=mirror \
        -addext subjectAltName=IP:10.0.2.2 -addext basicConstraints=CA:FALSE";
    Command::new("openssl").args(make.split(' ')).current_dir(site.path("")).succeed();
    let hang_up = "import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain('tls.crt', 'tls.key')
server = context.wrap_socket(socket.create_server(('10.0.2.2', 8001)), server_side=True)
while True: peer = server.accept()[0]; peer.recv(65536); peer.close()";
    let mut python = Command::new("python3");
    python.args(["-c", hang_up]).current_dir(site.path(""));
    let _server = crate::lab::Daemon::start(&mut python, &site.path("tls.log"));
    let ca = site.path("tls.crt").display().to_string();
    site.flags.extend(["--image-ca".into(), ca.clone()]);
    site.start_service();
    site.enter_namespace();
    let url = "https://10.0.2.2:8001";
    site.profile(
        "os",
        &Image { url: format!("{url}/os.raw"), ..site.tiny_image("os.raw") },
        json!({}),
    );
    let ready = site.await_condition("installprofile/os", "Ready", "closed connection");
    site.kubectl(&format!("config set-cluster muster --server {url} --certificate-authority {ca}"))
        .succeed();
    site.kubectl("config set-context --current --cluster muster").succeed();
    let status = site.muster("status").fail();
    assert!(status.contains("closed connection"), "{status}");
    for said in [ready, status, site.log()] {
        assert!(!said.contains("docs.rs"), "{said}");
    }
}

#[test]
fn a_host_gets_the_image_for_its_architecture_and_both_must_be_good() {
    let site = Site::start();
    let (x86, arm) = (site.tiny_image("x86.raw"), site.tiny_image("arm.raw"));
    let create = |checksum: &str| {
        let images = format!(
            "--image {} --checksum {} --arm64-image {} --arm64-checksum {checksum}",
            x86.url, x86.checksum, arm.url
        );
        site.muster(&format!("profile create both --replace {images}"))
    };
    assert!(create(&x86.checksum).fail().contains("for spec.arm64Image"));
    assert!(create(&arm.checksum).succeed().contains(&arm.checksum));
    site.infra_env("lab", json!({"installProfileRef": {"name": "both"}}));
    let _host = site.simulate("host", &site.config("lab"), "--hosts 1");
    let agent = site.await_agent();
    site.patch(&agent.object(), super::approval());
    assert_eq!(site.await_stage(&agent, "Done")["install"]["imageChecksum"], x86.checksum);
}
