//! The client against mocks, recordings of real BMCs, and the sushy emulator.
#![cfg(test)]

mod discovery;
mod flows;
mod logins;
mod quirks;
mod shared_data;
mod support;
mod sushy;
mod tls;
