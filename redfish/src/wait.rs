//! The one way in which this crate waits: with a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Timing;

pub(crate) struct Wait {
    started: Instant,
    limit: Duration,
    pause: Duration,
    longest_pause: Duration,
}

impl Wait {
    pub(crate) fn new(limit: Duration, timing: &Timing) -> Self {
        Self {
            started: Instant::now(),
            limit,
            pause: timing.pause / 16,
            longest_pause: timing.pause,
        }
    }

    /// Pauses and returns true, or returns false once the time is up.
    pub(crate) async fn again(&mut self) -> bool {
        let left = self.limit.saturating_sub(self.started.elapsed());
        if left.is_zero() {
            return false;
        }
        sleep(self.pause.min(left)).await;
        self.pause = self.pause.saturating_mul(2).min(self.longest_pause);
        true
    }
}
