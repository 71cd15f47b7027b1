//! Saying what is wrong without flooding the screen.

use std::time::{Duration, Instant};

use muster_assisted_api::text;

/// Someone who attaches a console late must not find it empty.
const REPEAT: Duration = Duration::from_secs(60);

/// A fault that may last.
#[derive(Default)]
pub struct Complaint(Option<(String, Instant)>);

impl Complaint {
    /// Shows `message` if it is new, or was last shown a while ago.
    pub fn raise(&mut self, message: &str) {
        if self.0.as_ref().is_none_or(|(shown, time)| shown != message || time.elapsed() >= REPEAT)
        {
            tracing::warn!("{}; still trying", text::plain(message));
            self.0 = Some((message.into(), Instant::now()));
        }
    }

    /// Says that the fault is over, if one was shown.
    pub fn clear(&mut self) {
        if self.0.take().is_some() {
            tracing::info!("the service answers now");
        }
    }
}
