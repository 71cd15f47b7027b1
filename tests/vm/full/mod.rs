//! The slow tests, which only `scripts/test --full` runs.

mod connecting;
mod ignition;
mod networks;
