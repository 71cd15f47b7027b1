//! Reads a disk's answer about its health.

use muster_assisted_api::inventory::DiskHealth;
use muster_hardware::health::faults;

use crate::inventory::facts::{HealthAnswer, Reading};

/// The verdict, and notes on it.
pub fn verdict(answer: Option<&Reading<HealthAnswer>>) -> (DiskHealth, Vec<String>) {
    let answer = match answer {
        None => return (DiskHealth::NotReported, Vec::new()),
        Some(Reading::Unreadable { unreadable }) => {
            return (DiskHealth::Unreadable, vec![unreadable.clone()]);
        }
        Some(Reading::Value(answer)) => answer,
    };
    match faults(answer) {
        None => (DiskHealth::NotReported, Vec::new()),
        Some(faults) if faults.is_empty() => (DiskHealth::Passed, Vec::new()),
        Some(faults) => (DiskHealth::Failing, faults.into_iter().map(str::to_owned).collect()),
    }
}
