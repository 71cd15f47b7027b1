//! Who takes an image's chunks from whom.
//!
//! The hosts form a chain. The first takes from the service, and each passes all that it gets to the next, so every link
//! carries the image once in each direction. A host that joins late takes what is passing, and the chain fetches the rest when
//! its turn to lead has come.

use std::time::{Duration, Instant};

use muster_assisted_api::resources::{Agent, ImageSharing, InfraEnv};
use muster_assisted_api::rest::step;
use muster_assisted_api::sharing::{Peer, Report};

/// How many installs that share count as one against the limit of installs at once.
pub const SHARERS_PER_INSTALL: usize = 32;

/// A host reports each second.
const SILENCE: Duration = Duration::from_secs(5);

/// Rates are compared over at least this long.
const INTERVAL: Duration = Duration::from_secs(2);

/// A host lags if it gets less than this share of what its parent does, and misses [`LEAST_LAG`] bytes by that.
const FAIR_SHARE: f64 = 0.6;
const LEAST_LAG: f64 = 2e6;

/// With this many broken links in a row, a host takes from the service and serves nobody.
const MAX_STRIKES: u8 = 3;

/// Whether the installs of `agent`, whose InfraEnv this is, share their image.
pub fn shares(agent: &Agent, infra_env: Option<&InfraEnv>) -> bool {
    infra_env.is_some_and(|it| it.spec.image_sharing == Some(ImageSharing::Peers))
        && agent.enrolment().is_some_and(|it| it.knows(step::SHARING))
}

/// The switch that `agent` is plugged into, as far as LLDP tells.
pub fn switch_of(agent: &Agent) -> String {
    let ports = agent.hardware().into_iter().flat_map(|it| &it.interfaces);
    ports
        .flat_map(|port| &port.details.neighbors)
        .map(|it| &it.chassis_id)
        .min()
        .cloned()
        .unwrap_or_default()
}

/// How much a host had received, and when it said so.
#[derive(Clone, Copy)]
struct Reading(Instant, u64);

impl Reading {
    /// In bytes a second.
    fn rate_since(self, Self(time, received): Self) -> f64 {
        self.1.saturating_sub(received) as f64
            / self.0.duration_since(time).max(INTERVAL / 2).as_secs_f64()
    }
}

/// The interval over which a link is being measured.
struct Trial {
    /// `None` for the service.
    parent: Option<(Peer, Reading)>,
    start: Reading,
    has_lagged: bool,
}

struct Member {
    host: String,
    switch: String,
    peer: Peer,
    latest: Reading,
    is_busy: bool,
    trial: Option<Trial>,
    strikes_as_parent: u8,
    strikes_as_child: u8,
}

/// The hosts that are fetching one image.
#[derive(Default)]
pub struct Chain {
    members: Vec<Member>,
    /// Those that take from the service, outside the chain.
    outcasts: Vec<Member>,
    /// The leader's rate in its last interval. The first leader has none to be compared with, and so is tried in second place.
    lead_rate: Option<f64>,
}

impl Chain {
    /// Takes in the report of `host`, and gives the peer that it is to take from. `None` is the service.
    pub fn report(
        &mut self,
        host: &str,
        switch: &str,
        report: Report,
        now: Instant,
    ) -> Option<Peer> {
        let Report { peer, received, is_busy, lost, is_leaving } = report;
        // A host that has begun again is a newcomer, and an attempt that it has left behind says nothing about the new one.
        self.retain(now, |it| {
            if is_leaving {
                it.peer.id != peer.id || it.host != host
            } else {
                it.host != host || it.peer.id == peer.id
            }
        });
        if is_leaving {
            return None;
        }
        let latest = Reading(now, received);
        if let Some(outcast) = self.outcasts.iter_mut().find(|it| it.host == host) {
            outcast.latest = latest;
            return None;
        }
        let place = self.place_of(host).unwrap_or_else(|| {
            // The image then crosses to each switch once.
            let last_on_switch = self.members.iter().rposition(|it| it.switch == switch);
            let place = last_on_switch.map_or(self.members.len(), |last| last + 1);
            let (host, switch) = (host.into(), switch.into());
            let (strikes_as_parent, strikes_as_child) = (0, 0);
            let member = Member {
                host,
                switch,
                peer,
                latest,
                is_busy,
                trial: None,
                strikes_as_parent,
                strikes_as_child,
            };
            self.members.insert(place, member);
            place
        });
        (self.members[place].latest, self.members[place].is_busy) = (latest, is_busy);
        match place.checked_sub(1) {
            Some(parent) if lost == Some(self.members[parent].peer.id) => self.break_link(place),
            Some(_) => self.judge_link(place),
            None => self.judge_leader(),
        }
        let place = self.place_of(host)?;
        self.begin_trial(place)
    }

    /// Forgets the hosts that have fallen silent, and says whether any is left.
    pub fn is_alive(&mut self, now: Instant) -> bool {
        self.retain(now, |_| true);
        !self.members.is_empty() || !self.outcasts.is_empty()
    }

    fn retain(&mut self, now: Instant, stays: impl Fn(&Member) -> bool) {
        for list in [&mut self.members, &mut self.outcasts] {
            list.retain(|it| now.duration_since(it.latest.0) < SILENCE && stays(it));
        }
    }

    fn place_of(&self, host: &str) -> Option<usize> {
        self.members.iter().position(|it| it.host == host)
    }

    fn parent_of(&self, place: usize) -> Option<&Member> {
        self.members.get(place.checked_sub(1)?)
    }

    /// Takes the member's trial, if that is of its present link and has lasted long enough.
    fn finished_trial(&mut self, place: usize) -> Option<Trial> {
        let parent = self.parent_of(place).map(|it| it.peer.id);
        let Member { trial, latest, .. } = &mut self.members[place];
        trial.take_if(|it| {
            it.parent.as_ref().map(|it| it.0.id) == parent
                && latest.0.duration_since(it.start.0) >= INTERVAL
        })
    }

    fn new_trial(&self, place: usize, has_lagged: bool) -> Trial {
        let parent = self.parent_of(place).map(|it| (it.peer.clone(), it.latest));
        Trial { parent, start: self.members[place].latest, has_lagged }
    }

    fn begin_trial(&mut self, place: usize) -> Option<Peer> {
        let new = self.new_trial(place, false);
        let peer = new.parent.as_ref().map(|it| it.0.clone());
        let trial = &mut self.members[place].trial;
        let parent = |it: &Trial| it.parent.as_ref().map(|it| it.0.id);
        if trial.as_ref().is_none_or(|old| parent(old) != parent(&new)) {
            *trial = Some(new);
        }
        peer
    }

    /// A leader that may be slow changes places with the second host, where it shows whether it can keep up.
    fn judge_leader(&mut self) {
        let Some(trial) = self.finished_trial(0).filter(|_| self.members.len() > 1) else { return };
        let rate = self.members[0].latest.rate_since(trial.start);
        if self.lead_rate.replace(rate).is_none_or(|before| rate < before / 2.) {
            self.members.swap(0, 1);
        }
    }

    fn judge_link(&mut self, place: usize) {
        let Some(Trial { parent: Some((_, parents_start)), start, has_lagged }) =
            self.finished_trial(place)
        else {
            return;
        };
        let own = self.members[place].latest.rate_since(start);
        let parents = self.members[place - 1].latest.rate_since(parents_start);
        let lags =
            own < parents * FAIR_SHARE && (parents - own) * INTERVAL.as_secs_f64() > LEAST_LAG;
        // The two report at different moments, so a stream that pauses looks like a lag for one interval.
        if lags && has_lagged {
            return self.break_link(place);
        }
        if !lags && own > 0. {
            self.members[place].strikes_as_child = 0;
            self.members[place - 1].strikes_as_parent = 0;
        }
        self.members[place].trial = Some(self.new_trial(place, lags));
    }

    /// Either end may be at fault. The likelier one goes to the chain's end, so the other shows its worth with a new neighbour.
    fn break_link(&mut self, place: usize) {
        let [parent, child] = &mut self.members[place - 1..=place] else { return };
        parent.strikes_as_parent = parent.strikes_as_parent.saturating_add(1);
        child.strikes_as_child = child.strikes_as_child.saturating_add(1);
        child.trial = None;
        let (strikes, place) = if child.strikes_as_child.saturating_add(child.is_busy.into())
            > parent.strikes_as_parent
        {
            (child.strikes_as_child, place)
        } else {
            (parent.strikes_as_parent, place - 1)
        };
        let culprit = self.members.remove(place);
        if strikes < MAX_STRIKES { &mut self.members } else { &mut self.outcasts }.push(culprit);
    }
}

#[cfg(test)]
mod tests {
    use muster_assisted_api::config::Secret;
    use uuid::Uuid;

    use super::*;

    /// Hosts, each with the most that it can take and pass on in a second, in MB.
    struct Rack {
        chain: Chain,
        now: Instant,
        speeds: Vec<(u64, u64)>,
        sources: Vec<Option<usize>>,
        received: Vec<u64>,
    }

    fn report(host: usize, received: u64) -> Report {
        let (id, address) = (Uuid::from_u128(host as u128), ([127, 0, 0, 1], 1).into());
        let peer = Peer { id, address, certificate: String::new(), key: Secret::new("") };
        Report { peer, received, is_busy: false, lost: None, is_leaving: false }
    }

    impl Rack {
        fn after(seconds: u32, speeds: Vec<(u64, u64)>) -> Self {
            let (sources, received) = (vec![None; speeds.len()], vec![0; speeds.len()]);
            let mut rack =
                Self { chain: Chain::default(), now: Instant::now(), speeds, sources, received };
            (0..seconds).for_each(|_| rack.second());
            rack
        }

        fn rate(&self, host: usize, hops: usize) -> u64 {
            let offered = match self.sources[host] {
                None => 100,
                Some(_) if hops > self.speeds.len() => 0,
                Some(parent) => self.rate(parent, hops + 1).min(self.speeds[parent].1),
            };
            offered.min(self.speeds[host].0)
        }

        fn second(&mut self) {
            for host in 0..self.speeds.len() {
                let source = self.chain.report(
                    &host.to_string(),
                    "",
                    report(host, self.received[host]),
                    self.now,
                );
                self.sources[host] = source.map(|it| it.id.as_u128() as usize);
            }
            self.now += Duration::from_secs(1);
            (0..self.speeds.len())
                .for_each(|host| self.received[host] += self.rate(host, 0) * 1_000_000);
        }
    }

    #[test]
    fn equal_hosts_cost_the_service_one_stream() {
        let rack = Rack::after(60, vec![(100, 100); 32]);
        assert_eq!(rack.sources.iter().filter(|it| it.is_none()).count(), 1);
        assert!(rack.received.iter().all(|it| *it >= 5_800_000_000), "{:?}", rack.received);
    }

    #[test]
    fn a_slow_host_costs_the_others_seconds_wherever_it_is() {
        for place in 0..8 {
            for slow in [(5, 100), (100, 5), (5, 5), (100, 0), (0, 0)] {
                let mut speeds = vec![(100, 100); 8];
                speeds[place] = slow;
                let rack = Rack::after(120, speeds);
                let mut others = (0..8).filter(|host| *host != place);
                assert!(
                    others.all(|host| rack.received[host] > 10_000_000_000),
                    "{slow:?} at {place}: {:?}",
                    rack.received
                );
                assert!(
                    rack.sources.iter().filter(|it| it.is_none()).count() <= 2,
                    "{slow:?} at {place}"
                );
            }
        }
    }

    #[test]
    fn hosts_that_reach_no_peer_all_end_at_the_service() {
        let (mut chain, now, mut sources) = (Chain::default(), Instant::now(), [None; 8]);
        for _ in 0..8 {
            for (host, source) in sources.iter_mut().enumerate() {
                let lost = Report { lost: *source, ..report(host, 0) };
                *source = chain.report(&host.to_string(), "", lost, now).map(|it| it.id);
            }
        }
        assert_eq!(sources, [None; 8]);
    }

    #[test]
    fn a_host_follows_the_last_on_its_switch_and_a_silent_one_is_passed_over() {
        let (mut chain, now) = (Chain::default(), Instant::now());
        let mut parent = |host: usize, switch, now| {
            chain.report(&host.to_string(), switch, report(host, 0), now).map(|it| it.id.as_u128())
        };
        let first = [(0, "a"), (1, "b"), (2, "a"), (3, "b"), (1, "b")]
            .map(|(host, switch)| parent(host, switch, now));
        assert_eq!(first, [None, Some(0), Some(0), Some(1), Some(2)]);
        assert_eq!(parent(3, "b", now + SILENCE), None);
    }
}
