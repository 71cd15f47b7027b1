//! The slow tests, which only `scripts/test --full` runs.

mod ignition;
mod networks;
