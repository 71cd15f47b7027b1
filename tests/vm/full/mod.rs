//! The slow tests, which only `scripts/test --full` runs.

mod connecting;
mod hardware;
mod hardware_witnesses;
mod ignition;
mod networks;
