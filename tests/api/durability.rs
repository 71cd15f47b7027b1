//! What the service has acknowledged stays.

use std::process::Command;

use serde_json::json;

use super::{approval, populate};
use crate::lab::{Run, SERVICE, Site, eventually_says, isolate_mounts};

fn create_secret(site: &Site, name: &str) -> Command {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"filler": "x".repeat(5000)}});
    let mut curl = site.api("/api/v1/namespaces/lab/secrets");
    curl.args(["--json", &secret.to_string()]);
    curl
}

fn assert_intact(site: &Site) {
    let check = "import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute('PRAGMA integrity_check').fetchone()[0])";
    assert_eq!(
        Command::new("python3").args(["-c", check]).arg(site.path("data/store.db")).succeed(),
        "ok"
    );
}

#[test]
fn a_full_disk_gives_errors_and_no_damage() {
    let mut site = Site::empty(&[]);
    isolate_mounts();
    std::fs::create_dir(site.path("data")).unwrap();
    Command::new("mount")
        .args(["-t", "tmpfs", "-o", "size=24m", "tmpfs"])
        .arg(site.path("data"))
        .succeed();
    site.start_service();
    site.enter_namespace();
    let hosts = populate(&site, "--hosts 1");
    let agent = site.await_agent();
    site.await_condition("installprofile/tiny", "Ready", "True");

    std::fs::write(site.path("data/filler"), vec![1; 24 << 20]).unwrap_err();
    let refused = (0..)
        .find(|number| create_secret(&site, &format!("s{number}")).attempt().is_err())
        .unwrap();
    assert!(create_secret(&site, "more").fail().contains("full"));
    assert!(site.curl(&format!("{SERVICE}/readyz")).fail().contains("disk is full"));
    assert!(site.muster("status").fail().contains("error: store: the store's disk is full"));
    let late = site.simulate("late", &site.config("lab"), "--hosts 1 --first 1");
    eventually_says("full", || late.log());
    site.curl(&site.iso_url("lab")).arg("--head").succeed();

    std::fs::remove_file(site.path("data/filler")).unwrap();
    site.await_agents(2);
    site.muster("status").succeed();
    site.patch(&agent.object(), approval());
    site.await_stage(&agent, "Done");
    assert_eq!(hosts.log().matches("enrolled as").count(), 1);
    assert_eq!(site.kubectl("get secrets -o name").succeed().matches("secret/s").count(), refused);
    site.kill_service();
    assert_intact(&site);
    Command::new("umount").arg(site.path("data")).succeed();
}

#[test]
fn a_store_that_does_not_answer_is_not_ready() {
    let site = Site::start();
    let hold = "import sqlite3, sys, time; store = sqlite3.connect(sys.argv[1], timeout=600); \
        store.execute('BEGIN IMMEDIATE'); time.sleep(3600)";
    let mut python = Command::new("python3");
    python.args(["-c", hold]).arg(site.path("data/store.db"));
    let holder = crate::lab::Daemon::start(&mut python, &site.path("holder.log"));
    let ready = || site.curl(&format!("{SERVICE}/readyz")).attempt().unwrap_or_else(|why| why);
    eventually_says("the store", ready);
    assert!(site.muster("status").fail().contains("error: store: the store"));
    site.curl(&format!("{SERVICE}/healthz")).succeed();
    drop(holder);
    crate::lab::eventually(|| site.muster("status").attempt());
}

#[test]
fn a_folder_whose_store_has_lost_writes_is_refused_and_left_as_it_is() {
    let mut site = Site::start();
    let data = site.path("data");
    let files = || {
        ["store.db", "store.db-wal", "ca.crt", "kubeconfig", "witness"]
            .map(|name| std::fs::read(data.join(name)).ok())
    };
    let assert_refused = |site: &Site, damage: &str| {
        let shell =
            |line: &str| Command::new("sh").args(["-ec", line]).current_dir(&data).succeed();
        shell(&format!("mkdir ../kept; cp -p store.db* ../kept; {damage}"));
        let before = files();
        let mut service = crate::lab::Daemon::start(&mut site.serve(0), &site.path("refused.log"));
        assert!(!service.await_end() && service.log().contains("has lost what was stored"));
        assert!(files() == before, "files changed after {damage}");
        shell("cp -p ../kept/* .; rm -r ../kept ../refused.log");
    };
    site.kill_service();
    for damage in
        [": > store.db", "rm store.db-wal", "rm store.db*", "rm store.db-wal store.db-revision"]
    {
        assert_refused(&site, damage);
    }

    site.start_service();
    create_secret(&site, "early").succeed();
    site.stop_replica(0);
    // A clean stop leaves nothing in the log.
    let _ = std::fs::remove_file(data.join("store.db-wal"));
    site.start_service();
    site.kubectl("get secret early").succeed();

    create_secret(&site, "late").succeed();
    site.kill_service();
    assert_refused(&site, "rm store.db-wal");
    for name in ["store.db-wal", "store.db-revision", "witness"] {
        std::fs::remove_file(data.join(name)).unwrap();
    }
    site.start_service();
    assert_eq!(site.kubectl("get secrets -o name").succeed(), "secret/early");
}

mod full {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_hundred_kills_under_load_lose_no_acknowledged_write() {
        let mut site = Site::start();
        site.tiny_lab();
        let (config, mut fleets, mut secrets, mut approved) =
            (site.config("lab"), Vec::new(), Vec::new(), Vec::new());
        let enrolled = |site: &Site| {
            let log = std::fs::read_to_string(site.path("hosts.log")).unwrap();
            let ids = log.split("enrolled as ").skip(1).filter_map(|rest| rest.get(..36));
            ids.map(|id| crate::lab::Agent { id: id.into() }).collect::<Vec<_>>()
        };
        let mut random = 0x5eed_u64;
        for round in 0..100 {
            if round % 5 == 0 {
                fleets.push(site.simulate(
                    "hosts",
                    &config,
                    &format!("--hosts 25 --first {} --write-seconds 2", round * 5),
                ));
            }
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let (service, site_ref, waiting) =
                (site.take_replica(0), &site, enrolled(&site).split_off(approved.len()));
            std::thread::scope(|scope| {
                let create = |writer| {
                    let names = (0..).map(move |number| format!("s-{round}-{writer}-{number}"));
                    scope.spawn(move || {
                        names
                            .take_while(|name| create_secret(site_ref, name).attempt().is_ok())
                            .collect::<Vec<_>>()
                    })
                };
                let writers = [0, 1].map(create);
                let approve = |agent: &crate::lab::Agent| {
                    let patch = [
                        "-X",
                        "PATCH",
                        "-H",
                        "Content-Type: application/merge-patch+json",
                        "--data",
                    ];
                    site_ref
                        .api(&agent.path())
                        .args(patch)
                        .arg(json!({"spec": approval()}).to_string())
                        .attempt()
                        .is_ok()
                };
                let approver = scope
                    .spawn(move || waiting.into_iter().take_while(approve).collect::<Vec<_>>());
                std::thread::sleep(Duration::from_millis(50 + (random >> 33) % 900));
                drop(service);
                secrets.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
                approved.extend(approver.join().unwrap());
            });
            site.start_service();
        }

        assert!(
            secrets.len() > 100 && approved.len() > 25,
            "there was no load: {} {}",
            secrets.len(),
            approved.len()
        );
        let stored = site.kubectl("get secrets -o name").succeed() + "\n";
        assert!(secrets.iter().all(|name| stored.contains(&format!("/{name}\n"))));
        site.await_agents(500);
        // A host whose enrolment or install had been lost would have enrolled, or written, a second time.
        for agent in &approved {
            site.await_stage(agent, "Done");
            assert_eq!(
                fleets[0].log().matches(&format!("{} writes its disk", agent.id)).count(),
                1
            );
        }
        assert_eq!(enrolled(&site).len(), 500);
        site.kill_service();
        assert_intact(&site);
    }
}
