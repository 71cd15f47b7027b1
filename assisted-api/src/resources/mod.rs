//! Muster's Kubernetes resources. Upstream's kinds keep upstream's group, version, fields and columns.

mod agent;
mod agent_classification;
mod agent_report;
mod bare_metal_host;
mod condition;
mod infra_env;
mod install_profile;
pub mod labels;
mod nm_state_config;
mod reference;

pub use agent::{Agent, AgentSpec, AgentStatus, DebugInfo, InstallProgress};
pub use agent_classification::{
    AgentClassification, AgentClassificationSpec, AgentClassificationStatus,
};
pub use bare_metal_host::{
    BareMetalHost, BareMetalHostSpec, BareMetalHostStatus, BmcAccess, BmcHistory, Opaque,
    Provisioning,
};
pub use condition::{Condition, Conditions};
pub use infra_env::{
    AgentApproval, BootArtifacts, InfraEnv, InfraEnvSpec, InfraEnvStatus, KernelArgument,
    KernelOperation, Proxy,
};
pub use install_profile::{
    ImageSource, InstallProfile, InstallProfileSpec, InstallProfileStatus, Requirements,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use nm_state_config::{NmStateConfig, NmStateConfigSpec};
pub use reference::{LocalReference, Reference};

/// The definitions of all of Muster's kinds.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        Agent::crd(),
        InfraEnv::crd(),
        InstallProfile::crd(),
        NmStateConfig::crd(),
        AgentClassification::crd(),
        BareMetalHost::crd(),
    ]
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
