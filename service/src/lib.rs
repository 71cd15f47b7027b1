//! Muster's service, in three floors. Each uses only those below it, and no two modules use each other.
//!
//! - `api` answers agents, BMCs, browsers and the operator's commands.
//! - `controllers` has a folder for each kind of object.
//! - `platform` has the site, the store's client, the reflectors, access and replicas.
//!
//! Everything is stored through the Kubernetes API, so nothing here asks whether that is embedded or a real cluster.

mod api;
mod controllers;
mod platform;
mod serve;

pub use api::console::jobs::{CONSOLE_JOB, Job, Upload};
pub use api::control_plane_calls::control_plane_log;
pub use api::rest::log::host_log;
pub use api::{backup, manifest, operator, status};
pub use controllers::cluster_credentials::cluster_kubeconfig;
pub use controllers::control_planes::in_pod;
pub use controllers::hosts::queries::worker::{QUERY_WORKER, query_worker};
pub use controllers::infra_envs::config::checked_ssh_keys;
pub use controllers::infra_envs::offline::{StockIso, stock_iso};
pub use controllers::infra_envs::operator::{
    add_enrolment_token, agent_config, check_networks, revoke_enrolment_token, settled_infra_env,
};
pub use platform::access::tokens::{create_token, list_tokens, revoke_token};
pub use platform::access::{Grant, Oidc, sign_in_challenge};
pub use platform::audit::audit_records;
pub use platform::k8s::{merge_patch, yaml};
pub use platform::options::{Options, Storage};
pub use platform::sandbox::{CONFINED, confined};
pub use platform::site::kubeconfig::{kubeconfig, read_kubeconfig};
pub use platform::site::pki::pem;
pub use serve::serve;
