//! A host's life through the real service: what covers a disk, what a crash leaves, and what an operator is shown.

use serde_json::{Value, json};

use super::{approval, populate, populated};
use crate::lab::{Agent, Daemon, Run, Site, eventually, eventually_says};

/// Runs `count` imaginary hosts whose disks hold an xfs filesystem.
pub(super) fn hosts_with_data(site: &Site, count: usize) -> (Daemon, Vec<Agent>) {
    let folder = site.path("disks");
    std::fs::create_dir(&folder).unwrap();
    for number in 0..count {
        let contents = json!({"fingerprint": format!("v1-{number}"), "signatures": [{"type": "xfs", "label": "db"}]});
        std::fs::write(folder.join(format!("{number}.json")), contents.to_string()).unwrap();
    }
    let hosts = populate(site, &format!("--hosts {count} --disks {}", folder.display()));
    site.await_condition("installprofile/tiny", "Ready", "True");
    (hosts, site.await_agents(count))
}

fn send(site: &Site, command: &str, agent: &Agent, spec: &Value) {
    let manifest = json!({"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "Agent", "metadata": {"name": agent.id}, "spec": spec});
    site.kubectl(&format!("{command} -f -")).attempt_with(manifest.to_string().as_bytes()).unwrap();
}

/// Gives the requester of the install that `oc patch` has approved.
fn manifests_wait_and_deliberate_acts_install(site: &Site, commands: &[&str]) -> Value {
    let (hosts, agents) = hosts_with_data(site, commands.len() + 2);
    for (number, (command, agent)) in commands.iter().zip(&agents).enumerate() {
        for _ in 0..2 {
            send(site, command, agent, &approval());
            site.await_waiting(agent, &format!("set spec.diskFingerprint to v1-{number}"));
            site.patch(&agent.object(), json!({"approved": false}));
            site.await_waiting(agent, "is not approved");
        }
    }
    assert!(!hosts.log().contains("writes its disk"), "{}", hosts.log());

    let mut named = approval();
    named["diskFingerprint"] = "v1-0".into();
    send(site, commands[0], &agents[0], &named);
    assert_eq!(
        site.await_stage(&agents[0], "Done")["install"]["authorisation"]["basis"],
        "Fingerprint"
    );

    let [.., updated, patched] = &agents[..] else { unreachable!() };
    eventually(|| {
        let mut object = site.get(&updated.object());
        object["spec"] = approval();
        let put = [
            "-X",
            "PUT",
            "-H",
            "Content-Type: application/json",
            "--data-binary",
            &object.to_string(),
        ];
        site.api(&updated.path()).args(put).attempt()
    });
    site.await_stage(updated, "Done");

    site.oc(&format!("patch {} --type merge -p", patched.object()))
        .arg(json!({"spec": approval()}).to_string())
        .succeed();
    let mut given = site.await_stage(patched, "Done")["install"]["authorisation"].take();
    assert_eq!(given["basis"], "Seen");
    given["requester"].take()
}

const MANIFEST_COMMANDS: [&str; 7] = [
    "apply --server-side --force-conflicts --field-manager=kustomize-controller",
    "apply --server-side --force-conflicts",
    "apply --server-side --force-conflicts --field-manager=home-made",
    "apply --field-manager=home-made",
    "apply",
    "replace",
    "replace --field-manager=helm",
];

#[test]
fn a_saved_manifest_never_covers_data_on_the_embedded_store() {
    let requester = manifests_wait_and_deliberate_acts_install(&Site::start(), &MANIFEST_COMMANDS);
    assert_eq!(requester, json!({"user": "admin", "fieldManager": "kubectl-patch"}));
}

#[test]
fn a_saved_manifest_never_covers_data_on_a_cluster() {
    let site = Site::on_cluster(1);
    let requester = manifests_wait_and_deliberate_acts_install(&site, &MANIFEST_COMMANDS);
    assert_eq!(requester, json!({"fieldManager": "kubectl-patch"}));
}

#[test]
fn under_require_disk_fingerprint_a_patch_waits_and_the_command_line_names_what_it_showed() {
    let site = Site::start();
    let (_hosts, agents) = hosts_with_data(&site, 1);
    site.patch("infraenv/lab", json!({"requireDiskFingerprint": true}));
    site.patch(&agents[0].object(), approval());
    site.await_waiting(&agents[0], "the InfraEnv has requireDiskFingerprint");
    site.muster("host approve sim-0 --disk-hint model=Imaginary --yes --wait").succeed();
    let shown = site.muster("host describe sim-0").succeed();
    assert!(
        shown.contains("by the disks' fingerprints, by the token admin, through muster-cli"),
        "{shown}"
    );
}

#[test]
fn a_partition_that_cannot_be_saved_holds_the_install_until_the_argument_goes_and_the_disk_is_approved_again()
 {
    let site = Site::start();
    let (hosts, agents) = hosts_with_data(&site, 1);
    site.patch(&agents[0].object(), json!({"installerArgs": r#"["--save-partlabel","data"]"#}));
    site.patch(&agents[0].object(), approval());
    site.await_waiting(&agents[0], "has no GPT with partitions to keep");
    assert!(site.muster("host approve sim-0 --yes").fail().contains("cannot keep partitions"));
    assert!(!hosts.log().contains("writes its disk"));
    site.patch(&agents[0].object(), json!({"installerArgs": null}));
    site.await_waiting(&agents[0], "are not to be kept any more");
    assert!(!hosts.log().contains("writes its disk"));
    site.muster("host approve sim-0 --disk /dev/sda --yes").succeed();
    site.await_stage(&agents[0], "Done");
}

/// Runs an imaginary host whose disk has the partitions `root` and `data`.
pub(super) fn host_with_partitions(site: &Site) -> (Daemon, Agent) {
    let (mut signatures, mut partitions) = (vec![json!({"type": "gpt"})], Vec::new());
    for (number, label, start) in [(1, "root", 1 << 20), (5, "data", 200_000_000_000_u64)] {
        let mut entry =
            json!({"label": label, "startBytes": start, "sizeBytes": 100_000_000_000_u64});
        (entry["number"], entry["partition"], entry["type"]) =
            (number.into(), number.into(), "xfs".into());
        signatures.push(entry.clone());
        partitions.push(entry);
    }
    let contents =
        json!({"fingerprint": "v1-0", "signatures": signatures, "partitions": partitions});
    std::fs::create_dir(site.path("disks")).unwrap();
    std::fs::write(site.path("disks/0.json"), contents.to_string()).unwrap();
    let host = populate(site, &format!("--hosts 1 --disks {}", site.path("disks").display()));
    site.await_condition("installprofile/tiny", "Ready", "True");
    (host, site.await_agent())
}

#[test]
fn the_command_line_shows_what_is_kept_and_what_a_retirement_would_not_keep() {
    let site = Site::start();
    let (_host, agent) = host_with_partitions(&site);
    let approve = "host approve sim-0 --disk /dev/sda --yes --wait --keep-partition";
    assert!(site.muster(&format!("{approve} dta")).fail().contains("no partition has the label"));
    let preview = site.muster(&format!("{approve} da*")).succeed();
    let kept = r#"its partition 5 "data" (100 GB), with xfs "data""#;
    for words in [kept, r#"loses partition 1: xfs "root""#, "1 partition to keep"] {
        assert!(preview.contains(words), "{preview}");
    }
    let status = site.status(&agent);
    assert_eq!(
        status["inventory"]["disks"][0]["contents"]["partitions"],
        status["install"]["keep"]["partitions"]
    );
    assert!(
        site.muster("host reinstall sim-0 --dry-run").succeed().contains("1 partition to keep")
    );
    for command in ["reinstall sim-0 --keep-no-partitions", "retire sim-0 --all-disks"] {
        let preview = site.muster(&format!("host {command} --dry-run")).succeed();
        assert!(preview.contains(&format!("{kept}, which was to be kept")), "{preview}");
    }
}

#[test]
fn ipxe_leaves_an_installed_host_on_its_disk_until_a_request_is_accepted() {
    let (_hosts, site) = populated(&[], 1);
    let agent = site.await_agent();
    site.muster("host approve sim-0 --yes --wait").succeed();
    let script = site.get("infraenv/lab")["status"]["bootArtifacts"]["ipxeScript"].take();
    let boots =
        || site.curl(&format!("{}?mac=02:00:00:00:00:00", script.as_str().unwrap())).succeed();
    site.patch(&agent.object(), json!({"erase": {"agentUID": "wrong", "disks": ["/dev/sda"]}}));
    site.await_condition(&agent.object(), "DisksErased", "EraseRefused");
    assert!(boots().contains("going on to its disk"), "{}", boots());

    site.patch(&agent.object(), json!({"erase": null, "retire": true}));
    site.await_status(&agent, |status| status["phase"] == "Recalling");
    assert!(boots().contains("vmlinuz"), "{}", boots());
    site.muster("host withdraw sim-0").succeed();
    eventually_says("going on to its disk", boots);
}

#[test]
fn a_preview_names_the_disks_that_a_pool_may_erase_and_a_hostname_that_is_taken() {
    let (_hosts, site) = populated(&[], 2);
    let agents = site.await_agents(2);
    site.muster("host approve sim-0 --yes --wait").succeed();
    let preview = site.muster("host approve sim-1 --hostname sim-0 --yes").succeed();
    assert!(
        preview.contains(&format!("the hostname sim-0 is also that of {}", agents[0].id)),
        "{preview}"
    );
    site.patch(&agents[0].object(), json!({"approved": false, "retire": true}));
    site.await_status(&agents[0], |status| status["phase"] == "Recalling");
    assert!(
        site.muster(&format!("host retire {} --all-disks --dry-run", agents[0].id))
            .succeed()
            .contains("when it last reported its disks")
    );
    // An edit has the second host looked at again.
    site.patch(&agents[1].object(), json!({"role": "master"}));
    site.await_waiting(&agents[1], "the hostname sim-0 is also that of");

    site.patch("infraenv/lab", json!({"installProfileRef": null}));
    site.patch(&agents[1].object(), json!({"approved": false, "hostname": null}));
    let preview = site.muster("host approve sim-1 --dry-run").succeed();
    assert!(
        preview.contains("MAY ERASE") && preview.contains("1 host: up to 1 blank disk to erase"),
        "{preview}"
    );
    assert!(!preview.contains("keeps"), "{preview}");
}

#[test]
fn a_restart_completes_the_events_and_the_clean_up_that_a_crash_cut_short() {
    let (_hosts, mut site) = populated(&[], 1);
    let agent = site.await_agent();
    site.muster("host approve sim-0 --yes --wait").succeed();
    let secrets = |site: &Site| {
        site.kubectl("get secrets -l muster.internal/secret=install -o name").succeed()
    };
    let installed = |site: &Site| {
        site.kubectl("get events --field-selector reason=Installed -o name").succeed()
    };
    let event = eventually_says("event/", || installed(&site));

    // The store as a kill leaves it: after an install's end was stored, and before another's start was.
    let owner = json!({"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "Agent", "name": agent.id, "uid": site.get(&agent.object())["metadata"]["uid"]});
    eventually(|| secrets(&site).is_empty().then_some(()).ok_or("the Secret stays".into()));
    for id in [site.status(&agent)["install"]["id"].as_str().unwrap(), "never-recorded"] {
        let metadata = json!({"name": format!("muster-install-{id}"), "labels": {"muster.internal/secret": "install"}, "ownerReferences": [owner]});
        site.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
    }
    site.kubectl("delete events --field-selector reason=Installed").succeed();
    site.kill_service();
    site.start_service();
    eventually(|| secrets(&site).is_empty().then_some(()).ok_or_else(|| secrets(&site)));
    assert_eq!(eventually_says("event/", || installed(&site)), event);
}

#[test]
fn kills_during_many_installs_leave_no_secret_and_lose_no_event() {
    const HOSTS: usize = 60;
    let mut site = Site::start();
    let _hosts = populate(&site, &format!("--hosts {HOSTS} --write-seconds 1"));
    site.await_agents(HOSTS);
    site.muster("host approve --all --yes").succeed();
    let count = |site: &Site, what: &str| {
        site.kubectl(&format!("get {what} -o name")).succeed().lines().count()
    };
    for _ in 0..4 {
        site.kill_service();
        site.start_service();
        std::thread::sleep(std::time::Duration::from_millis(900));
    }
    site.muster("host wait --all").succeed();
    for reason in ["Approved", "InstallStarted", "DiskWritten", "Installed"] {
        eventually(|| {
            let found = count(&site, &format!("events --field-selector reason={reason}"));
            (found == HOSTS).then_some(()).ok_or(format!("{found} Events say {reason}"))
        });
    }
    eventually_says("0 left", || {
        format!("{} left", count(&site, "secrets -l muster.internal/secret=install").min(1))
    });
}
