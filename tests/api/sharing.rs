//! Imaginary hosts that fetch their image through the real code, from the service and from each other.

use std::process::Command;

use serde_json::json;

use crate::lab::{Daemon, Run, Site, eventually};

const MIB: u64 = 24;

fn site(flags: &[&str], sharing: &str) -> Site {
    let site = Site::start_with(flags);
    let image = site.noisy_image("noise.raw", MIB);
    site.profile("noise", &image, json!({"firstBoot": "none"}));
    site.infra_env("lab", json!({"installProfileRef": {"name": "noise"}, "imageSharing": sharing}));
    site.await_condition("installprofile/noise", "Ready", "True");
    site
}

/// So that installs overlap.
fn slow_down(rate: &str) {
    let shaping = format!("qdisc add dev lo root tbf rate {rate} burst 256k latency 200ms");
    Command::new("tc").args(shaping.split(' ')).succeed();
}

fn hosts(site: &Site, first: usize, count: usize) -> Daemon {
    let arguments = format!("--first {first} --hosts {count} --download");
    site.simulate(&format!("hosts-{first}"), &site.config("lab"), &arguments)
}

fn listening_ports() -> String {
    Command::new("ss")
        .args(["-Hltnp"])
        .succeed()
        .lines()
        .filter(|it| it.contains("muster-agent"))
        .collect()
}

#[test]
fn by_default_each_host_takes_its_own_copy_and_none_listens() {
    let site = site(&[], "Off");
    let (_hosts, agents) = (hosts(&site, 0, 3), site.await_agents(3));
    site.muster("host approve --all --yes").succeed();
    for agent in &agents {
        site.await_status(agent, |status| {
            assert_eq!(listening_ports(), "");
            status["progress"]["currentStage"] == "Done"
        });
    }
    assert!(site.image_bytes_sent() >= 3 * ((MIB - 1) << 20));
}

#[test]
fn a_rack_beyond_the_limit_of_installs_shares_one_image_and_then_closes_its_ports() {
    let site = site(&["--max-installs", "1"], "Peers");
    let (_hosts, _) = (hosts(&site, 0, 8), site.await_agents(8));
    slow_down("200mbit");
    site.muster("host approve --all --yes --wait").succeed();
    let copies = site.image_bytes_sent() as f64 / (MIB << 20) as f64;
    assert!((0.9..4.).contains(&copies), "{copies}");
    eventually(|| Some(listening_ports()).filter(String::is_empty).ok_or("a port is open".into()));
}

#[test]
fn hosts_finish_when_their_peers_are_killed_or_frozen_and_the_service_restarts() {
    let mut site = site(&[], "Peers");
    let [killed, frozen] = [0, 1].map(|number| hosts(&site, number, 1));
    let (others, agents) = (hosts(&site, 2, 3), site.await_agents(5));
    slow_down("60mbit");
    site.muster("host approve sim-0 sim-1 --yes").succeed();
    eventually(|| {
        (listening_ports().matches("muster-agent").count() == 2)
            .then_some(())
            .ok_or("none listens".into())
    });
    site.muster("host approve sim-2 sim-3 sim-4 --yes").succeed();
    crate::lab::eventually_says("the image comes from the host at", || others.log());
    drop(killed);
    frozen.signal("STOP");
    site.kill_service();
    site.start_service();
    agents[2..].iter().for_each(|agent| drop(site.await_stage(agent, "Done")));
    frozen.signal("CONT");
    site.await_stage(&agents[1], "Done");
    assert!(others.log().contains("the image comes from the service"), "{}", others.log());
    assert!(site.muster("infraenv list").succeed().trim_end().ends_with(" Peers"));
}
