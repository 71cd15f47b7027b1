//! `muster serve` itself, and the media that it serves.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::lab::{Run, Site, eventually, program};

#[test]
fn the_iso_is_served_as_bmcs_need_it() {
    let mut site = Site::start_with(&["--media-listen", "0.0.0.0:8080"]);
    site.infra_env("lab", json!({}));
    let url = site.iso_url("lab");
    assert!(
        url.starts_with("http://10.0.2.2:8080/")
            && url.ends_with(".iso")
            && url.len() < 255
            && !url.contains('?'),
        "{url}"
    );
    let iso = std::fs::read(site.download_iso("lab")).unwrap();

    let head = site.curl(&url).arg("--head").succeed().to_lowercase();
    assert!(
        head.contains(&format!("content-length: {}", iso.len()))
            && head.contains("accept-ranges: bytes"),
        "{head}"
    );
    assert_eq!(site.curl(&url).args(["--range", "32769-32773"]).succeed(), "CD001");
    assert!(site.curl(&url).args(["--range", &format!("{}-", iso.len())]).fail().contains("416"));
    assert!(site.curl(&url.replace("/images/", "/images/0")).fail().contains("404"));
    assert!(
        site.curl("http://10.0.2.2:8080/api/v1/namespaces").fail().contains("404"),
        "plain HTTP serves more than media"
    );

    site.kill_service();
    site.start_service();
    assert_eq!(site.iso_url("lab"), url);
    assert!(std::fs::read(site.download_iso("lab")).unwrap() == iso, "a restart changed the ISO");

    site.patch(
        "infraenv/lab",
        json!({"kernelArguments": [{"operation": "append", "value": "nomodeset"}]}),
    );
    assert!(
        std::fs::read(site.download_iso("lab")).unwrap() != iso,
        "an edit did not change the ISO"
    );

    site.kubectl("delete infraenv lab").succeed();
    eventually(|| {
        site.curl(&url).arg("--head").attempt().err().ok_or("the ISO is still served".into())
    });
    site.infra_env("lab", json!({}));
    assert_ne!(site.iso_url("lab"), url);
}

#[test]
fn a_faulty_infra_env_says_what_to_change() {
    let site = Site::start();
    site.infra_env("lab", json!({"cpuArchitecture": "s390x"}));
    site.await_condition("infraenv/lab", "ImageCreated", "only x86_64 and arm64");
    site.await_condition("infraenv/lab", "FieldsIgnored", "spec.pullSecretRef");
    assert!(site.muster("infraenv config lab").fail().contains("only x86_64 and arm64"));
    assert!(
        site.muster("infraenv config lab -n default")
            .fail()
            .contains("no InfraEnv lab in the namespace default")
    );
    site.patch(
        "infraenv/lab",
        json!({"cpuArchitecture": "x86_64", "agentLabels": {"rack": "row 4"}}),
    );
    site.await_condition(
        "infraenv/lab",
        "ImageCreated",
        r#"spec.agentLabels: "rack": "row 4" is not a label"#,
    );
}

#[test]
fn the_service_starts_with_nothing_beside_it_and_says_what_is_missing() {
    let site = Site::start_with(&[
        "--base-image",
        "/nonexistent",
        "--advertise",
        "https://127.0.0.1:8443",
    ]);
    assert!(
        site.log().contains("hosts will dial https://127.0.0.1:8443")
            && site.log().contains("loopback")
    );
    site.infra_env("lab", json!({}));
    site.await_condition("infraenv/lab", "ImageCreated", "run `muster image build`");
    for private in ["data", "data/kubeconfig", "data/store.db"] {
        assert_eq!(
            site.path(private).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{private}"
        );
    }
}

#[test]
fn a_restored_data_folder_suspends_the_approvals_that_it_holds() {
    let (_hosts, mut site) = super::populated(&[], 1);
    let agent = site.await_agent();
    site.patch(&agent.object(), json!({"approved": true}));
    site.await_waiting(&agent, "False AgentNotReady");
    site.kill_service();
    let (data, backup) = (site.path("data"), site.path("backup"));
    std::process::Command::new("cp").arg("--archive").arg(&data).arg(&backup).succeed();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(backup, data).unwrap();
    site.start_service();
    site.patch(&agent.object(), json!({"role": "worker"}));
    site.await_waiting(
        &agent,
        "the approval is suspended: the service's data was restored from a copy",
    );
}

#[test]
fn a_data_folder_in_use_or_from_a_newer_release_is_left_alone() {
    let mut site = Site::start();
    let (kubeconfig, mut second) =
        (std::fs::read(site.path("data/kubeconfig")).unwrap(), program("muster"));
    second.args(["serve", "--listen", "127.0.0.1:9443", "--data-dir"]).arg(site.path("data"));
    assert!(second.fail().contains("store.db"));
    site.kill_service();
    std::fs::write(site.path("data/version"), "2\n").unwrap();
    assert!(second.fail().contains("only a newer Muster"));
    assert_eq!(std::fs::read(site.path("data/kubeconfig")).unwrap(), kubeconfig);
}
