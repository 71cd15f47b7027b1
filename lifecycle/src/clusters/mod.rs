//! Releases of Kubernetes, the nodes that are made from them, and the control planes that the service runs.

pub mod control_plane;
pub mod node;
pub mod pods;
pub mod readiness;
pub mod release;
pub mod serving;
pub mod virtual_ip;
