//! What the operator's commands refuse, and what they print for programs.

use serde_json::{Value, json};

use super::populated;
use crate::lab::{Daemon, Run, Site, eventually_says};

fn approved(site: &Site) -> usize {
    site.kubectl("get agents -o jsonpath={.items[*].spec.approved}")
        .succeed()
        .matches("true")
        .count()
}

#[test]
fn a_host_answers_to_each_of_its_names_and_two_hosts_to_none() {
    let (_hosts, site) = populated(&[], 3);
    let agents = site.await_agents(3);
    let id = &agents[1].id;
    for name in [
        "SIM-1",
        "sim00000001",
        "02:00:00:00:01:03",
        "0200.0000.0100",
        "02-00-00-00-01-00",
        &id[..8],
    ] {
        let hosts: Value =
            serde_json::from_str(&site.muster(&format!("host list {name} -o json")).succeed())
                .unwrap();
        assert_eq!((hosts.as_array().unwrap().len(), &hosts[0]["id"]), (1, &json!(id)), "{name}");
    }
    assert!(
        site.muster(&format!("host list {id} -o yaml")).succeed().contains("serial: SIM00000001")
    );
    assert!(
        site.muster(&format!("host describe {}", &id[..2])).fail().contains("there is no host")
    );
    site.patch(&agents[2].object(), json!({"hostname": "sim-1"}));
    assert!(site.muster("host approve sim-1 --yes").fail().contains("2 hosts answer to sim-1"));

    site.patch(&agents[2].object(), json!({"hostname": "a\u{1b}[2J\nb"}));
    for command in ["host list", "host describe SIM00000002", "host approve SIM00000002 --dry-run"]
    {
        let shown = site.muster(command).succeed();
        assert!(shown.contains("a [2J b") && !shown.contains('\u{1b}'), "{shown}");
    }
    assert_eq!(approved(&site), 0);
}

#[test]
fn nothing_is_approved_without_a_choice_and_an_answer() {
    let (_hosts, site) = populated(&[], 2);
    let agents = site.await_agents(2);
    site.await_condition("installprofile/tiny", "Ready", "True");
    for (command, cause) in [
        ("muster host approve --yes", "name a host"),
        ("muster host approve -l '' --yes", "give labels"),
        ("muster host approve -l rack=none --yes", "no host of the namespace lab is selected"),
        ("echo y | muster host approve --all", "--yes"),
        ("muster host approve --all --hostname same --yes", "for one host"),
        ("muster host approve sim-0 --profile absent --yes", "absent does not exist"),
        (
            "muster host approve sim-0 sim-1 --disk SIMDISK00000000 --yes",
            "nothing is changed\nsim-1",
        ),
        ("muster host retry sim-0 --yes", "no failed install"),
        ("muster host reinstall sim-0 --yes", "approve it instead"),
        ("muster host power off sim-0 --yes", "no BMC"),
        ("muster host wait --all --timeout 1s", "the time is up; Unapproved"),
    ] {
        let complaint = site.shell(command).fail();
        assert!(complaint.contains(cause), "{command}: {complaint}");
    }
    for (command, typed) in [("approve --all", "\n"), ("retire sim-0 --all-disks", "y\n")] {
        let shown =
            site.at_terminal(&format!("muster host {command}")).attempt_with(typed.as_bytes());
        assert!(shown.unwrap_err().contains("ERASES"));
    }
    let preview: Value =
        serde_json::from_str(&site.muster("host approve --all --dry-run -o json").succeed())
            .unwrap();
    assert_eq!(preview[1]["erases"][0]["serial"], "SIMDISK00000001");
    assert_eq!((approved(&site), site.status(&agents[0]).get("erasure")), (0, None));

    let partly = site.muster("host approve --all --disk SIMDISK00000000 --yes --wait").fail();
    assert!(
        partly.contains("sim-0 (serial SIM00000000): Installed")
            && partly.contains("1 host left out"),
        "{partly}"
    );
    assert_eq!(approved(&site), 1);
}

#[test]
fn an_answer_does_not_cover_what_changed_while_the_question_stood() {
    let (_hosts, site) = populated(&[], 1);
    site.await_agent();
    site.profile("other", &site.published("tiny.raw"), json!({}));
    for change in [
        "muster infraenv set lab --profile other",
        r#"kubectl patch installprofile other --type merge -p '{"spec":{"requirements":{"worker":{"minCPU":1}}}}'"#,
    ] {
        let session = format!(
            "rm -f shown; {{ until grep -qs 'Go ahead' shown; do sleep 0.1; done; {change} >&2; echo y; }} |
            script --quiet --flush --return --command 'muster host approve sim-0' shown"
        );
        assert!(site.shell(&session).fail().contains("changed since the preview"), "{change}");
        assert_eq!(approved(&site), 0);
    }
}

#[test]
fn a_watch_shows_hosts_coming_changing_and_going_across_a_restart() {
    let (hosts, mut site) = populated(&[], 1);
    let watch = Daemon::start(&mut site.muster("host watch"), &site.path("watch.log"));
    eventually_says("Unapproved", || watch.log());
    site.kill_service();
    site.start_service();
    site.muster("host approve sim-0 --yes --wait").succeed();
    eventually_says("Installed", || watch.log());
    drop(hosts);
    site.muster("host forget sim-0 --yes").succeed();
    assert_eq!(eventually_says("Gone", || watch.log()).matches("HOSTNAME").count(), 1);
}

#[test]
fn mistakes_in_a_profile_or_an_infra_env_are_named_and_no_key_or_token_is_given_away() {
    let site = Site::start();
    let (image, wrong) = (site.tiny_image("tiny.raw"), format!("sha256:{}", "0".repeat(64)));
    let create = |sum: &str| {
        site.muster(&format!("profile create os -n new --image {} --checksum {sum}", image.url))
    };
    assert!(create(&wrong).fail().contains("--replace"));
    assert!(create(&image.checksum).fail().contains("the InstallProfile os exists"));
    assert!(create(&image.checksum).arg("--replace").succeed().contains("The image is good"));
    let hinted = create(&wrong)
        .args("--dry-run --disk-hint serialNumber=123 --disk-hint rotational=false".split(' '))
        .succeed();
    assert!(
        hinted.contains("serialNumber: \"123\"") && hinted.contains("rotational: false"),
        "{hinted}"
    );
    assert!(create(&wrong).args(["--disk-hint", "size=1"]).fail().contains("minSizeGigabytes"));

    assert!(site.shell("muster infraenv create lab --ssh-key key").fail().contains("private key"));
    site.shell("muster infraenv create lab --ssh-key key.pub -l site=a").succeed();
    assert!(
        site.shell("mkfifo pipe; muster infraenv download lab -f pipe")
            .fail()
            .contains("not a plain file")
    );
    assert!(site.muster("infraenv set lab --kernel-argument initrd=x").fail().contains("initrd"));
    assert!(site.muster("infraenv download lab").fail().contains("initrd"));

    let spoiled = "sed 's/    token: /  - [/' data/kubeconfig >spoiled; muster host list --kubeconfig spoiled";
    let complaint = site.shell(spoiled).fail();
    assert!(
        complaint.contains("not a valid kubeconfig at line") && !complaint.contains("admin."),
        "{complaint}"
    );
}
