//! The Kubernetes API for a fixed set of kinds, on SQLite.
