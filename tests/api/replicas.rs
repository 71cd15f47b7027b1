//! Two replicas behind a balancer, on a real cluster.

use std::collections::BTreeSet;

use serde_json::json;

use super::{approval, populate};
use crate::lab::{Agent, Daemon, Run, Site, eventually, eventually_says};

/// Approves `agents`, has `trouble` strike while they all write, and expects each to be installed once.
fn install_through(
    site: &mut Site,
    hosts: &Daemon,
    agents: &[Agent],
    trouble: impl FnOnce(&mut Site),
) {
    agents.iter().for_each(|agent| site.patch(&agent.object(), approval()));
    let installs: Vec<_> = agents
        .iter()
        .map(|agent| site.await_status(agent, |status| status["install"]["begun"] == true))
        .collect();
    trouble(site);
    for (agent, before) in agents.iter().zip(installs) {
        assert_eq!(site.await_stage(agent, "Done")["install"]["id"], before["install"]["id"]);
        assert_eq!(hosts.log().matches(&format!("{} writes its disk", agent.id)).count(), 1);
        assert_eq!(hosts.log().matches(&format!("enrolled as {}", agent.id)).count(), 1);
    }
}

fn await_served_by(site: &Site, agent: &Agent, replica: usize) {
    let name = site.name_of(replica);
    site.await_status(agent, |status| status["presence"]["replica"] == name);
}

#[test]
fn killing_either_replica_during_installs_loses_no_host_and_repeats_no_install() {
    let mut site = Site::on_cluster(2);
    let hosts = populate(&site, "--hosts 12 --write-seconds 20");
    let agents = site.await_agents(12);
    let url = site.iso_url("lab");
    let isos = [0, 1].map(|replica| {
        let direct = url.replace(":8443", &format!(":{}", site.port_of(replica)));
        eventually(|| site.curl(&direct).arg("--output").arg(site.path("iso")).attempt());
        std::fs::read(site.path("iso")).unwrap()
    });
    assert!(isos[0] == isos[1], "the replicas serve different ISOs");
    assert!(site.muster("status").succeed().contains("2 replicas run"));

    let leader = site.leader();
    let kill = |agents: Vec<Agent>| {
        move |site: &mut Site| {
            let name = site.name_of(leader);
            assert!(
                agents.iter().any(|agent| site.status(agent)["presence"]["replica"] == name),
                "it serves no install"
            );
            drop(site.take_replica(leader));
        }
    };
    install_through(&mut site, &hosts, &agents[..8], kill(agents[..8].into()));
    assert_eq!(site.leader(), 1 - leader);
    agents[8..].iter().for_each(|waiting| await_served_by(&site, waiting, 1 - leader));

    // It comes back as the follower, and gets its share of the hosts that dial anew.
    site.start_replica(leader);
    let late =
        site.simulate("late", &site.config("lab"), "--hosts 8 --first 900 --write-seconds 20");
    let mut newcomers = site.await_agents(20);
    newcomers.retain(|agent| !agents.contains(agent));
    install_through(&mut site, &late, &newcomers, kill(newcomers.clone()));
    assert_eq!(site.events().matches("InstallStarted").count(), 16);

    site.start_replica(leader);
    let name = site.name_of(1 - leader);
    site.stop_replica(1 - leader);
    let leases =
        site.kubectl("-n muster-system get leases -o jsonpath={..holderIdentity}").succeed();
    assert!(!leases.contains(&name), "a replica that stops must give up its Leases: {leases}");
    agents[8..].iter().for_each(|waiting| await_served_by(&site, waiting, leader));
}

#[test]
fn a_twin_is_told_from_a_reboot_when_another_replica_holds_the_poll() {
    let mut site = Site::on_cluster(2);
    site.profile("tiny", &site.tiny_image("tiny.raw"), json!({}));
    site.infra_env("lab", json!({}));
    let through = |site: &Site, replica| {
        let mut config = site.config("lab");
        config["url"] = format!("https://10.0.2.2:{}", site.port_of(replica)).into();
        config
    };
    let stays = site.simulate("stays", &through(&site, 0), "--hosts 1");
    let reboots = site.simulate("reboots", &through(&site, 0), "--hosts 1 --first 1");
    let [original, rebooted] = site.await_agents(2).try_into().unwrap();
    let keys =
        || [&original, &rebooted].map(|agent| site.status(agent)["enrolment"]["keyHash"].take());
    let before = keys();
    drop(reboots);
    let _newcomers = site.simulate("newcomers", &through(&site, 1), "--hosts 2");
    eventually_says("Reclaimed", || site.events());
    site.await_agents(3);
    let after = keys();
    assert!(before[0] == after[0] && before[1] != after[1]);
    site.await_condition(&original.object(), "IdentityCollision", "True");
    assert_eq!(stays.log().matches("enrolled as").count(), 1);

    // A host may fetch the bundle from one replica and the image from the other.
    site.kill_service();
    let repacked = ["data", "data-1"].map(|folder| {
        let files = std::fs::read_dir(site.path(folder).join("images")).unwrap();
        files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect::<BTreeSet<_>>()
    });
    assert!(repacked[0].len() == 1 && repacked[0] == repacked[1]);
}

mod full {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_minute_without_the_api_server_loses_no_host_and_repeats_no_install() {
        let mut site = Site::on_cluster(2);
        let hosts = populate(&site, "--hosts 8 --write-seconds 20");
        let (agents, url) = (site.await_agents(8), site.iso_url("lab"));
        let connected = |site: &Site| site.get(&agents[7].object())["status"]["conditions"].take();
        let before = connected(&site);
        install_through(&mut site, &hosts, &agents[..4], |site| {
            site.cluster().kill_api_server();
            std::thread::sleep(Duration::from_secs(65));
            site.curl(&url).arg("--head").succeed();
            site.cluster().start_api_server();
        });
        assert_eq!(connected(&site), before, "a waiting host was taken for lost");
        install_through(&mut site, &hosts, &agents[4..], |_| {});
        assert_eq!(site.events().matches("InstallStarted").count(), 8);
    }

    #[test]
    fn the_leader_reports_the_silence_of_a_dead_replicas_hosts() {
        let mut site = Site::on_cluster(2);
        let hosts = populate(&site, "--hosts 6");
        let (agents, leader) = (site.await_agents(6), site.leader());
        let follower = site.name_of(1 - leader);
        assert!(agents.iter().any(|agent| site.status(agent)["presence"]["replica"] == follower));
        drop((hosts, site.take_replica(1 - leader)));
        for agent in agents {
            site.await_condition(&agent.object(), "Connected", "False");
        }
        assert!(!site.kubectl("-n muster-system get leases").succeed().contains(&follower));
    }
}
