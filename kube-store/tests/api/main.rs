//! The store, as real clients see it.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bad_input;
mod clean_up;
mod cli;
mod durability;
mod lab;
mod lists;
mod watches;
mod writes;
