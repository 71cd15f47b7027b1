//! `muster backup` and `muster restore`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{approval, populated};
use crate::lab::{Run, Site, eventually, eventually_says};

fn backup_of(site: &Site) -> String {
    let file = site.path("site.backup");
    site.muster("backup").arg(&file).succeed();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
    file.display().to_string()
}

fn start_afresh(site: &mut Site) {
    site.kill_service();
    std::fs::remove_dir_all(site.path("data")).unwrap();
}

/// One host is installed, one approved and without a role, and one waits. All three go on running.
fn carry_a_site(move_house: impl FnOnce(&mut Site)) {
    let (hosts, mut site) = populated(&[], 3);
    site.kubectl("create secret generic mine").arg("--from-literal=userData=#!/bin/sh").succeed();
    site.patch("installprofile/tiny", json!({"userDataRef": {"name": "mine"}}));
    let [installed, approved, waiting] = site.await_agents(3).try_into().unwrap();
    site.patch(&installed.object(), approval());
    site.patch(&approved.object(), json!({"approved": true}));
    let install = site.await_stage(&installed, "Done")["install"].take();
    site.await_waiting(&approved, "False AgentNotReady");
    let (url, config, iso) =
        (site.iso_url("lab"), site.config("lab"), std::fs::read(site.download_iso("lab")).unwrap());
    let key = site.status(&waiting)["enrolment"]["keyHash"].take();
    let file = backup_of(&site);

    start_afresh(&mut site);
    move_house(&mut site);
    site.start_service();
    let said = site.muster(&format!("restore {file}")).succeed();
    assert!(
        said.contains("Unspent approvals are suspended: 1.") && said.contains("the backup's CA"),
        "{said}"
    );
    eventually(|| site.muster("status").attempt());
    site.enter_namespace();

    eventually(|| {
        (site.config("lab") == config).then_some(()).ok_or("the ISO's configuration differs".into())
    });
    assert_eq!(site.iso_url("lab"), url);
    assert!(std::fs::read(site.download_iso("lab")).unwrap() == iso, "the ISO has changed");
    assert_eq!(site.status(&installed)["install"], install);
    site.patch(&approved.object(), json!({"role": "worker"}));
    site.await_waiting(
        &approved,
        "the approval is suspended: the service's data was restored from a copy",
    );
    site.patch(&waiting.object(), approval());
    assert_eq!(site.await_stage(&waiting, "Done")["enrolment"]["keyHash"], key);
    assert_eq!(hosts.log().matches("enrolled as").count(), 3, "a host had to enrol again");
    assert_eq!(hosts.log().matches("writes its disk").count(), 2);
    let _newcomer = site.simulate("newcomer", &config, "--hosts 1 --first 9");
    site.await_agents(4);
    let file = backup_of(&site);
    // All but the header and the checksum.
    let saved = std::fs::read_to_string(&file).unwrap().lines().count() - 2;
    let said = site.muster(&format!("restore {file}")).succeed();
    assert!(said.starts_with(&format!("Restored 0 objects, and kept {saved} that")), "{said}");
}

#[test]
fn a_site_comes_back_on_an_empty_embedded_store() {
    carry_a_site(|_| {});
}

#[test]
fn a_site_moves_to_a_cluster_with_its_isos_and_hosts() {
    carry_a_site(|site| {
        site.add_cluster();
        site.install("manifest", 2);
    });
}

#[test]
fn a_restore_keeps_what_exists_and_revives_no_consent_and_no_token() {
    let (_hosts, site) = populated(&[], 1);
    let agent = site.await_agent();
    site.muster("infraenv token create lab leaked").succeed();
    site.muster("token create leaver").succeed();
    let metadata = json!({"name": "one", "annotations": {"reboot.metal3.io": "", "mine": "kept"}});
    site.apply(&json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": metadata, "spec": {"online": true}}));
    let file = backup_of(&site);

    site.muster("infraenv token revoke lab leaked").succeed();
    site.muster("token revoke leaver").succeed();
    site.kubectl("delete bmh/one installprofile/tiny").succeed();
    site.patch(&agent.object(), json!({"hostname": "newer"}));
    assert!(site.muster(&format!("restore {file}")).succeed().starts_with("Restored 2 objects"));
    assert_eq!(site.get(&agent.object())["spec"]["hostname"], "newer");
    assert!(!site.muster("infraenv token list lab").succeed().contains("leaked"));
    assert!(!site.muster("token list").succeed().contains("leaver"));
    let annotations = site.get("bmh/one")["metadata"]["annotations"].take();
    assert_eq!((annotations.get("reboot.metal3.io"), &annotations["mine"]), (None, &json!("kept")));
    site.await_condition("installprofile/tiny", "Ready", "True");
}

#[test]
fn a_cut_backup_or_that_of_another_site_changes_nothing() {
    let (hosts, mut site) = populated(&[], 1);
    site.await_agent();
    let file = backup_of(&site);
    drop(hosts);
    start_afresh(&mut site);
    site.start_service();
    site.enter_namespace();
    site.infra_env("own", json!({}));
    let whole = std::fs::read(&file).unwrap();
    let refusal =
        site.muster("restore - --replace-ca").attempt_with(&whole[..whole.len() - 90]).unwrap_err();
    assert!(refusal.contains("use another copy"), "{refusal}");
    assert!(
        site.muster(&format!("restore {file}"))
            .fail()
            .contains("the InfraEnv lab/own trust only this one")
    );
    assert_eq!(
        site.kubectl("get agents,installprofiles,infraenvs -o name").succeed(),
        "infraenv.agent-install.openshift.io/own"
    );

    site.muster(&format!("restore {file} --replace-ca")).succeed();
    eventually_says("installprofile", || {
        site.kubectl("get installprofiles -o name").attempt().unwrap_or_default()
    });
}
