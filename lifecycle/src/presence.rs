//! When a host was last heard from. This lives in memory, so that waiting hosts cost the store nothing.

use std::time::{Duration, Instant};

use crate::enrolment::Liveness;

/// Two polls and some slack.
const SILENCE: Duration = Duration::from_secs(60);

/// How long a woken agent has to poll again. It is well above the longest pause between an agent's retries.
const PROBE: Duration = Duration::from_secs(15);

/// How many newcomers can wait for one record at once.
const MAX_PROBES: usize = 64;

/// A newcomer's question whether the record's present key is alive.
struct Probe {
    newcomer: String,
    /// Any sign of life after this answers it.
    asked: Instant,
    /// When it was stored, from which on the host could know of it.
    sent: Instant,
}

/// What one replica knows of one host's signs of life.
#[derive(Default)]
pub struct Presence {
    heard: Option<Instant>,
    /// When the store last said that it is connected, while that was another process's word.
    vouched: Option<Instant>,
    probes: Vec<Probe>,
}

impl Presence {
    /// Takes the store's word. It holds until the host has had time to show itself to whoever takes over.
    pub fn defer(&mut self, now: Instant, is_connected: bool) {
        self.vouched = is_connected.then_some(now);
    }

    /// Notes a sign of life.
    pub fn hear(&mut self, now: Instant) {
        self.heard = Some(now);
    }

    /// How long ago it was last heard or vouched for, if ever.
    pub fn silence(&self, now: Instant) -> Option<Duration> {
        self.heard.max(self.vouched).map(|heard| now.duration_since(heard))
    }

    /// Whether it has been heard, or vouched for, recently enough.
    pub fn is_connected(&self, now: Instant) -> bool {
        self.silence(now).is_some_and(|silence| silence < SILENCE)
    }

    /// Whether `newcomer` has yet to ask, and may.
    pub fn needs_probe(&mut self, newcomer: &str, now: Instant) -> bool {
        self.probes.retain(|probe| now.duration_since(probe.sent) < SILENCE);
        self.probes.len() < MAX_PROBES && self.probes.iter().all(|probe| probe.newcomer != newcomer)
    }

    /// Notes that the question of `newcomer` is stored.
    pub fn note_probe(&mut self, newcomer: &str, asked: Instant, sent: Instant) {
        self.probes.push(Probe { newcomer: newcomer.into(), asked, sent });
    }

    /// `in_touch` is for how long an answer through another replica would have arrived.
    pub fn liveness(&self, newcomer: &str, now: Instant, in_touch: Duration) -> Liveness {
        match self.probes.iter().find(|probe| probe.newcomer == newcomer) {
            _ if !self.is_connected(now) => Liveness::Silent,
            Some(probe) if self.heard > Some(probe.asked) => Liveness::Alive,
            Some(probe) if now.duration_since(probe.sent).min(in_touch) >= PROBE => {
                Liveness::Silent
            }
            _ => Liveness::Unsure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALWAYS: Duration = Duration::MAX;

    fn connected(start: Instant) -> Presence {
        let mut presence = Presence::default();
        presence.defer(start, true);
        presence
    }

    #[test]
    fn a_key_is_silent_only_after_it_has_had_time_to_answer() {
        let start = Instant::now();
        let mut presence = connected(start);
        assert!(presence.needs_probe("new", start));
        presence.note_probe("new", start, start);
        assert!(!presence.needs_probe("new", start));
        assert_eq!(presence.liveness("new", start + PROBE / 2, ALWAYS), Liveness::Unsure);
        assert_eq!(presence.liveness("new", start + PROBE, PROBE / 2), Liveness::Unsure);
        assert_eq!(presence.liveness("new", start + PROBE, ALWAYS), Liveness::Silent);
        assert_eq!(presence.liveness("other", start + SILENCE, ALWAYS), Liveness::Silent);
    }

    #[test]
    fn an_answer_counts_only_for_those_who_asked_before_it() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut presence = connected(start);
        presence.hear(at(1));
        presence.note_probe("twin", start, at(2));
        presence.note_probe("rebooted", at(2), at(2));
        // Another replica's word that it is connected is no answer.
        presence.defer(at(3), true);
        assert_eq!(presence.liveness("twin", at(30), ALWAYS), Liveness::Alive);
        assert_eq!(presence.liveness("rebooted", at(30), ALWAYS), Liveness::Silent);
    }
}
