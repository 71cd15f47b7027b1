//! When a host was last heard from. This lives in memory, so that waiting hosts cost the store nothing.

use std::time::{Duration, Instant};

use muster_assisted_api::enrolment::Liveness;

/// Two polls and some slack.
const SILENCE: Duration = Duration::from_secs(60);

/// How long a woken agent has to poll again. It is well above the longest pause between an agent's retries.
const PROBE: Duration = Duration::from_secs(15);

/// How many newcomers can wait for one record at once.
const MAX_PROBES: usize = 64;

pub(super) struct Presence {
    /// When this service learned of the host, or last heard from it.
    since: Instant,
    /// Whether the host was connected then.
    was_connected: bool,
    /// Keys that want this record, and since when.
    probes: Vec<(String, Instant)>,
}

impl Presence {
    /// After a restart, the store's word holds until the host has had time to show itself.
    pub(super) fn new(now: Instant, was_connected: bool) -> Self {
        Self { since: now, was_connected, probes: Vec::new() }
    }

    pub(super) fn hear(&mut self, now: Instant) {
        (self.since, self.was_connected) = (now, true);
    }

    pub(super) fn is_connected(&self, now: Instant) -> bool {
        self.was_connected && now.duration_since(self.since) < SILENCE
    }

    /// Notes that `newcomer` waits to learn whether the present key is alive. True the first time.
    pub(super) fn probe(&mut self, newcomer: &str, now: Instant) -> bool {
        self.probes.retain(|(_, start)| now.duration_since(*start) < SILENCE);
        let is_new =
            self.probes.len() < MAX_PROBES && self.probes.iter().all(|(key, _)| key != newcomer);
        if is_new {
            self.probes.push((newcomer.into(), now));
        }
        is_new
    }

    pub(super) fn liveness(&self, newcomer: &str, now: Instant) -> Liveness {
        match self.probes.iter().find(|(key, _)| key == newcomer) {
            _ if !self.is_connected(now) => Liveness::Silent,
            Some((_, start)) if self.since > *start => Liveness::Alive,
            Some((_, start)) if now.duration_since(*start) >= PROBE => Liveness::Silent,
            _ => Liveness::Unsure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_silent_only_after_it_has_had_time_to_answer() {
        let start = Instant::now();
        let mut presence = Presence::new(start, true);
        assert!(presence.probe("new", start));
        assert_eq!(presence.liveness("new", start + PROBE / 2), Liveness::Unsure);
        assert_eq!(presence.liveness("new", start + PROBE), Liveness::Silent);
        assert_eq!(presence.liveness("other", start + SILENCE), Liveness::Silent);
    }

    #[test]
    fn an_answer_counts_only_for_those_who_asked_before_it() {
        let start = Instant::now();
        let mut presence = Presence::new(start, true);
        presence.probe("twin", start);
        presence.hear(start + Duration::from_secs(1));
        presence.probe("rebooted", start + Duration::from_secs(2));
        assert_eq!(presence.liveness("twin", start + PROBE * 2), Liveness::Alive);
        assert_eq!(presence.liveness("rebooted", start + PROBE * 2), Liveness::Silent);
    }
}
