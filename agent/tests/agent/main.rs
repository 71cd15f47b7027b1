//! The agent's commands, run as a user runs them.

#![cfg(test)]

mod write;
