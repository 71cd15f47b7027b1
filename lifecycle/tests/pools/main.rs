//! Pools against model hosts and model clusters, wired together as the service wires them.

#![allow(clippy::unwrap_used)]

mod autoscaling;
mod binding;
mod clusters;
mod machinery;
mod removal;
mod repair;
mod rollout;
mod simulation;
mod upkeep_histories;
mod world;
