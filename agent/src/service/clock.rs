//! The time by which certificates are judged.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use jiff::Timestamp;

use crate::live::Live;

/// The machine's clock, corrected. Only in the live image is the clock itself changed.
#[derive(Debug)]
pub struct Clock {
    live: Option<Live>,
    offset_seconds: AtomicI64,
    stepped_seconds: AtomicI64,
}

impl Clock {
    pub fn new(live: Option<Live>) -> Self {
        Self { live, offset_seconds: AtomicI64::new(0), stepped_seconds: AtomicI64::new(0) }
    }

    /// Seconds since 1970.
    pub fn now(&self) -> i64 {
        Timestamp::now().as_second().saturating_add(self.offset_seconds.load(SeqCst))
    }

    /// How many seconds the machine's clock was behind, by all corrections so far.
    pub fn correction(&self) -> i64 {
        self.offset_seconds.load(SeqCst) + self.stepped_seconds.load(SeqCst)
    }

    /// Takes `time` as the present, and tells whether the machine's own clock was set to it.
    pub fn correct(&self, time: Timestamp) -> bool {
        let behind = time.as_second() - Timestamp::now().as_second();
        let is_set = self.live.is_some_and(|live| {
            let outcome = live.set_clock(time);
            outcome.inspect_err(|error| tracing::warn!("cannot set the clock: {error}")).is_ok()
        });
        self.offset_seconds.store(if is_set { 0 } else { behind }, SeqCst);
        self.stepped_seconds.fetch_add(if is_set { behind } else { 0 }, SeqCst);
        is_set
    }
}
