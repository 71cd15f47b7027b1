//! End-to-end tests and their lab.
