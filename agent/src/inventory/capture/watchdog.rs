//! Runs calls that may never return, such as reads of a dying disk.
//!
//! A thread that sleeps in a driver cannot be cancelled, so it is left behind, and its subject is not asked again
//! until it comes back.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use crate::locked::locked;

/// More would cost memory and gain little.
const AT_ONCE: usize = 4;

/// Why a call gave no result.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("it did not answer")]
    NoAnswer,
    #[error("the agent failed while asking it")]
    Crashed,
}

/// Remembers the calls that were left behind.
pub struct Watchdog {
    deadline: Duration,
    /// Each call holds its token until it returns.
    abandoned: Mutex<BTreeMap<String, Arc<()>>>,
    late_returns: AtomicU64,
}

struct Running {
    subject: String,
    since: Instant,
    token: Arc<()>,
}

impl Watchdog {
    pub const fn new(deadline: Duration) -> Self {
        Self { deadline, abandoned: Mutex::new(BTreeMap::new()), late_returns: AtomicU64::new(0) }
    }

    /// How many abandoned calls have come back. Their subjects are worth asking again.
    pub fn late_returns(&self) -> u64 {
        self.forget_returned();
        self.late_returns.load(Ordering::Relaxed)
    }

    pub fn ask<T: Send + 'static>(
        &self,
        subject: &str,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.ask_each([(subject.to_owned(), call)]).pop().unwrap_or(Err(Failure::Crashed))
    }

    /// Makes each call on a thread of its own, and gives the results in the same order.
    pub fn ask_each<T, F>(
        &self,
        calls: impl IntoIterator<Item = (String, F)>,
    ) -> Vec<Result<T, Failure>>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        self.forget_returned();
        // A call that is this slow gives up its turn, so that a shelf of dead disks does not cost a deadline each.
        let turn = self.deadline / 20;
        let (sender, receiver) = mpsc::channel();
        let mut waiting = calls.into_iter();
        let mut running = BTreeMap::<usize, Running>::new();
        let mut results = Vec::new();
        loop {
            while running.values().filter(|call| call.since.elapsed() < turn).count() < AT_ONCE {
                let Some((subject, call)) = waiting.next() else { break };
                let index = results.len();
                results.push(Err(Failure::NoAnswer));
                if locked(&self.abandoned).contains_key(&subject) {
                    continue;
                }
                let token = Arc::new(());
                let (held, sender) = (token.clone(), sender.clone());
                let thread =
                    std::thread::Builder::new().name("inventory".into()).spawn(move || {
                        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
                        // Nobody listens once the call has been abandoned.
                        let _ = sender.send((index, result.map_err(|_| Failure::Crashed)));
                        drop(held);
                    });
                match thread {
                    Ok(_) => drop(
                        running.insert(index, Running { subject, since: Instant::now(), token }),
                    ),
                    Err(_) => results[index] = Err(Failure::Crashed),
                }
            }
            if running.is_empty() {
                return results;
            }
            for (index, result) in
                receiver.recv_timeout(turn).into_iter().chain(receiver.try_iter())
            {
                running.remove(&index);
                results[index] = result;
            }
            for (_, call) in running.extract_if(.., |_, call| call.since.elapsed() >= self.deadline)
            {
                locked(&self.abandoned).insert(call.subject, call.token);
            }
        }
    }

    fn forget_returned(&self) {
        let returned = locked(&self.abandoned)
            .extract_if(.., |_, token| Arc::strong_count(token) == 1)
            .count();
        self.late_returns.fetch_add(returned as u64, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hanging_devices_hold_up_no_other_and_are_asked_once_until_they_return() {
        let watchdog = Watchdog::new(Duration::from_secs(2));
        let gate = Arc::new(std::sync::RwLock::new(()));
        let asked = Arc::new(AtomicU64::new(0));
        let hanging = AT_ONCE as u64 + 1;
        let survey = || {
            watchdog.ask_each((0..=hanging).map(|disk| {
                let (gate, asked) = (gate.clone(), asked.clone());
                (disk.to_string(), move || {
                    if disk < hanging {
                        asked.fetch_add(1, Ordering::Relaxed);
                        drop(gate.read());
                    }
                    disk
                })
            }))
        };

        let closed = gate.write().unwrap();
        let mut expected = vec![Err(Failure::NoAnswer); AT_ONCE + 1];
        expected.push(Ok(hanging));
        for _ in 0..3 {
            assert_eq!(survey(), expected);
        }
        assert_eq!((asked.load(Ordering::Relaxed), watchdog.late_returns()), (hanging, 0));

        drop(closed);
        while watchdog.late_returns() < hanging {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(survey(), (0..=hanging).map(Ok).collect::<Vec<_>>());
    }

    #[test]
    fn a_panic_costs_only_its_own_result() {
        let calls = [1, 0].map(|n| (n.to_string(), move || 6_u32.checked_div(n).unwrap()));
        assert_eq!(
            Watchdog::new(Duration::from_secs(60)).ask_each(calls),
            [Ok(6), Err(Failure::Crashed)]
        );
    }
}
