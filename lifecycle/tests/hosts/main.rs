//! The lifecycle, against a model of a machine with real contents on its disks.

#![allow(clippy::unwrap_used)]

mod behaviour;
mod cover;
mod desk;
mod enrolment;
mod hints;
mod histories;
mod holds;
mod keeping;
mod mirrors;
mod pairing;
mod phases;
mod proposals;
mod readoption;
mod roles;
mod safety;
mod systems;
mod world;
