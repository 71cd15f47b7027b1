//! Slow clients, costly queries and kills, all at once and while hosts install.
//!
//! The seed chooses the mishaps and their moments. `MUSTER_CHAOS_SEED` gives another.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::slow_clients::{SlowClients, blocked_connections};
use crate::api::approval;
use crate::api::stalls::{COSTLY_QUERIES, await_labelled, classify};
use crate::lab::{Agent, Daemon, Run, SERVICE, Site, eventually, eventually_says, ip};

const KILLS: usize = 12;
const HOSTS_PER_WAVE: usize = 10;
const AGENTS: &str = "/apis/agent-install.openshift.io/v1beta1/namespaces/lab/agents";

/// What an imaginary host logs as its install begins and ends.
const WRITES: &str = "writes its disk";
const BOOTS: &str = "boots its disk";

/// The service drops a slow client after 60 s, so an answer that had to wait for that comes too late.
const PATIENCE: Duration = Duration::from_secs(45);

/// Each host has one Event for each of these, and no other.
const EVENTS: [&str; 6] =
    ["Approved", "DiskPinned", "DiskWritten", "Enrolled", "InstallStarted", "Installed"];

struct Chaos {
    waves: Vec<Daemon>,
    random: Rng,
    config: Value,
    iso_url: String,
    site: Site,
}

#[test]
fn hosts_are_installed_once_amid_slow_clients_costly_queries_and_kills() {
    let seed = std::env::var("MUSTER_CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("MUSTER_CHAOS_SEED={seed}");
    let mut chaos = Chaos::start(seed);
    let (mut kills_amid_installs, mut blocked_watchers, mut blocked_readers) = (0, 0, 0);
    for _ in 0..KILLS {
        let _slow_clients = chaos.round();
        blocked_watchers += blocked_connections(8443);
        blocked_readers += blocked_connections(8080);
        chaos.approve(HOSTS_PER_WAVE);
        kills_amid_installs += usize::from(chaos.kill());
        chaos.restart();
    }
    // Without these, the rest would pass on a service that nothing had disturbed.
    println!(
        "{kills_amid_installs} kills amid installs, {blocked_watchers} blocked watchers, {blocked_readers} blocked readers"
    );
    assert!(kills_amid_installs >= KILLS / 2 && blocked_watchers > 0 && blocked_readers > 0);

    // No kill rids the service of the last round's slow clients.
    let _slow_clients = chaos.round();
    let (site, count) = (&chaos.site, chaos.waves.len() * HOSTS_PER_WAVE);
    let agents = site.await_agents(count);
    chaos.approve(HOSTS_PER_WAVE);
    for agent in &agents {
        site.await_stage(agent, "Done");
    }
    chaos.assert_answers();

    let log: String = chaos.waves.iter().map(Daemon::log).collect();
    assert_eq!(log.matches(BOOTS).count(), count);
    for Agent { id } in &agents {
        assert_eq!(log.matches(&format!("{id} {WRITES}")).count(), 1, "writes of {id}");
    }
    eventually(|| {
        let left = site.kubectl("get secrets -l muster.internal/secret=install -o name").succeed();
        left.is_empty().then_some(()).ok_or(format!("first-boot Secrets are left:\n{left}"))
    });
    eventually(|| {
        let mut reasons = event_reasons(site);
        let found =
            agents.iter().map(|agent| (agent, reasons.remove(&agent.id).unwrap_or_default()));
        let wrong: Vec<_> = found.filter(|(_, reasons)| *reasons != EVENTS).collect();
        wrong.is_empty().then_some(()).ok_or(format!("these have other Events: {wrong:?}"))
    });
    await_labelled(site, "modest=yes", count);
    site.await_condition("agentclassification/costly-0", "QueryErrors", "True QueryTooCostly");
}

/// The sorted reasons of the Events of each object, by its name.
fn event_reasons(site: &Site) -> BTreeMap<String, Vec<String>> {
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for event in site.get("events")["items"].as_array().unwrap() {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        reasons
            .entry(text(&event["involvedObject"]["name"]))
            .or_default()
            .push(text(&event["reason"]));
    }
    reasons.values_mut().for_each(|reasons| reasons.sort());
    reasons
}

#[track_caller]
fn answer(curl: &mut Command) -> String {
    curl.args(["--max-time", &PATIENCE.as_secs().to_string()]).succeed()
}

impl Chaos {
    fn start(seed: u64) -> Self {
        let site = Site::start_with(&["--media-listen", "0.0.0.0:8080"]);
        // With loopback's large packets, the kernel would buffer megabytes for each slow client.
        ip("link set lo mtu 1500");
        site.tiny_lab();
        site.await_condition("installprofile/tiny", "Ready", "True");
        classify(&site, "modest", ".cpu.count > 1");
        let (config, iso_url) = (site.config("lab"), site.iso_url("lab"));
        Self { waves: Vec::new(), random: Rng::with_seed(seed), config, iso_url, site }
    }

    /// Enrols a wave of hosts beside a costly query, and approves half. Gives the clients that have stopped reading.
    fn round(&mut self) -> SlowClients {
        let (wave, mut slow) = (self.waves.len(), SlowClients::of(&self.site, PATIENCE));
        slow.open(&format!("{SERVICE}{AGENTS}?watch=1"), self.random.usize(10..40));
        slow.open(&format!("{SERVICE}/console/api/feed"), self.random.usize(1..10));
        slow.open(&self.iso_url, self.random.usize(1..10));

        let (_, query) = self.random.choice(COSTLY_QUERIES).unwrap();
        classify(&self.site, &format!("costly-{}", wave % 2), query);
        let (first, seconds) = (wave * HOSTS_PER_WAVE, self.random.u8(..4));
        let hosts = format!("--hosts {HOSTS_PER_WAVE} --first {first} --write-seconds {seconds}");
        self.waves.push(self.site.simulate(&format!("hosts-{wave}"), &self.config, &hosts));

        eventually(|| {
            let count = self.waiting_hosts().len();
            (count == HOSTS_PER_WAVE)
                .then_some(())
                .ok_or(format!("{count} new hosts have enrolled"))
        });
        self.approve(HOSTS_PER_WAVE / 2);
        self.assert_answers();
        slow
    }

    /// Kills the service as installs begin or end, which is when it stores Secrets and Events. Says whether an approved
    /// host had yet to boot.
    fn kill(&mut self) -> bool {
        let wave = self.waves.last().unwrap();
        let moment = self.random.choice([WRITES, BOOTS]).unwrap();
        let hosts = self.random.usize(HOSTS_PER_WAVE / 2..HOSTS_PER_WAVE - 2);
        eventually(|| {
            let count = wave.log().matches(moment).count();
            (count >= hosts).then_some(()).ok_or(format!("{count} hosts say {moment:?}"))
        });
        self.site.kill_service();
        wave.log().matches(BOOTS).count() < HOSTS_PER_WAVE
    }

    fn restart(&mut self) {
        if self.random.u8(..3) == 0 {
            // This one is killed while it starts, or while it completes what the last one left.
            let _service = Daemon::start(&mut self.site.serve(0), &self.site.path("service.log"));
            sleep(Duration::from_millis(self.random.u64(..1500)));
        }
        self.site.start_service();
    }

    /// The names of the Agents that have reported their hardware and are not approved.
    fn waiting_hosts(&self) -> Vec<String> {
        let list: Value = serde_json::from_str(&answer(&mut self.site.api(AGENTS))).unwrap();
        let waiting = list["items"].as_array().unwrap().iter().filter(|agent| {
            agent["status"]["inventoryIsCurrent"] == true && agent["spec"]["approved"] != true
        });
        waiting.map(|agent| agent["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    fn approve(&self, most: usize) {
        for name in self.waiting_hosts().iter().take(most) {
            let mut patch = self.site.api(&format!("{AGENTS}/{name}"));
            patch.args(["-X", "PATCH", "-H", "Content-Type: application/merge-patch+json"]);
            answer(patch.arg("--data").arg(json!({"spec": approval()}).to_string()));
        }
    }

    /// Asks for what the slow clients hold, as a client that does read.
    fn assert_answers(&self) {
        let site = &self.site;
        answer(&mut site.curl(&format!("{SERVICE}/readyz")));
        assert_eq!(answer(site.curl(&self.iso_url).args(["--range", "32769-32773"])), "CD001");
        for (path, wanted) in
            [("/api/v1/namespaces?watch=1", r#""type":"ADDED""#), ("/console/api/feed", "overview")]
        {
            let (mut curl, log) = (site.api(path), site.path("stream.log"));
            curl.args(["--no-buffer", "--max-time", &PATIENCE.as_secs().to_string()]);
            let mut stream = Daemon::start(&mut curl, &log);
            eventually_says(wanted, || {
                stream.assert_running();
                stream.log()
            });
            std::fs::remove_file(log).unwrap();
        }
    }
}
