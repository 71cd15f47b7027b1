//! Builds the real image, from Debian's packages on the first run, and has other programs read it.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod building;
mod contents;
mod personalising;
mod support;
