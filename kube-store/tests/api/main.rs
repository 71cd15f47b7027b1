//! The store, as real clients see it.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cli;
mod lab;
