//! The lifecycle, against a model of a machine with real contents on its disks.

#![allow(clippy::unwrap_used)]

mod behaviour;
mod enrolment;
#[cfg(feature = "resources")]
mod proposals;
mod readoption;
mod safety;
mod world;
