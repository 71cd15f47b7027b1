//! Muster's Kubernetes resources. Upstream's kinds keep upstream's group, version, fields and columns.

mod agent;
mod agent_classification;
mod agent_service_config;
mod audit_record;
mod bare_metal_host;
mod condition;
mod enrolment_token;
pub mod hardware_details;
mod hosted_cluster;
mod infra_env;
mod install_profile;
mod kubernetes_release;
pub mod labels;
mod machine;
mod nm_state_config;
mod node_pool;
mod reference;
mod rollout;

pub use agent::{
    Action, Agent, AgentSpec, AgentStatus, DebugInfo, InstallProgress, Presence, StoredNotice,
};
pub use agent_classification::{
    AgentClassification, AgentClassificationSpec, AgentClassificationStatus, ExpectedHardware,
};
pub use agent_service_config::{
    AgentServiceConfig, AgentServiceConfigSpec, AgentServiceConfigStatus,
};
pub use audit_record::{AuditAction, AuditRecord, AuditRecordSpec};
pub use bare_metal_host::{
    BareMetalHost, BareMetalHostSpec, BareMetalHostStatus, BmcAccess, BmcHealth, BmcHistory,
    Opaque, Provisioning,
};
pub use condition::{Condition, Conditions};
pub use enrolment_token::{EnrolmentToken, EnrolmentTokenStatus};
pub use hosted_cluster::{
    AddOn, ControlPlaneState, ControlPlaneStatus, Distribution, Hosted, HostedCluster,
    HostedClusterSpec, HostedClusterStatus, Initialiser, VirtualIp,
};
pub use infra_env::{
    AgentApproval, BootArtifacts, ImageSharing, InfraEnv, InfraEnvSpec, InfraEnvStatus,
    KernelArgument, KernelOperation, NetworkBootPolicy, Proxy,
};
pub use install_profile::{
    ImageSource, InstallProfile, InstallProfileSpec, InstallProfileStatus, Requirements,
    RequirementsError,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::{CustomResourceExt, ResourceExt};
pub use kubernetes_release::{
    Download, KubernetesRelease, KubernetesReleaseSpec, KubernetesReleaseStatus, ReleaseFile,
};
pub use machine::{Machine, MachineSpec, MachineStatus, Phase};
pub use nm_state_config::{NmStateConfig, NmStateConfigSpec};
pub use node_pool::{Autoscaling, Cooldown, NodePool, NodePoolSpec, NodePoolStatus, Taint, Unfit};
pub use reference::{LocalReference, Reference};
pub use rollout::{
    Management, Pace, ReplaceUpgrade, RolloutRequest, RolloutState, RolloutStatus, RolloutTarget,
};

/// Ends the description of each of Muster's schemas. A label would outlast another operator's installer; this cannot.
const MARK: &str = "Served by Muster.";

/// The group of the kinds that upstream does not have.
const OWN_GROUP: &str = "muster.internal";

/// The definitions of all of Muster's kinds.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    let mut all = vec![
        Agent::crd(),
        InfraEnv::crd(),
        InstallProfile::crd(),
        NmStateConfig::crd(),
        AgentClassification::crd(),
        AgentServiceConfig::crd(),
        BareMetalHost::crd(),
        HostedCluster::crd(),
        NodePool::crd(),
        Machine::crd(),
        KubernetesRelease::crd(),
        AuditRecord::crd(),
    ];
    for definition in &mut all {
        let is_upstreams = definition.spec.group != OWN_GROUP;
        let versions = definition.spec.versions.iter_mut();
        for schema in
            versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
        {
            schema.description =
                Some(format!("{} {MARK}", schema.description.take().unwrap_or_default()));
            let status = schema.properties.as_mut().and_then(|parts| parts.get_mut("status"));
            status.into_iter().filter(|_| is_upstreams).for_each(allow_unknown_fields);
        }
    }
    all
}

/// An exported object has the status of whichever version of upstream wrote it. The API drops the status of a
/// manifest, but strict validation first refuses each field that the schema does not allow, at any depth.
fn allow_unknown_fields(schema: &mut JSONSchemaProps) {
    if let Some(fields) = &mut schema.properties {
        schema.x_kubernetes_preserve_unknown_fields = Some(true);
        fields.values_mut().for_each(allow_unknown_fields);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        allow_unknown_fields(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        allow_unknown_fields(value);
    }
}

/// Whether some release of Muster made `definition`, and not another operator that has the same kind.
pub fn is_musters(definition: &CustomResourceDefinition) -> bool {
    definition.spec.versions.iter().all(|version| {
        let schema = version.schema.as_ref().and_then(|schema| schema.open_api_v3_schema.as_ref());
        schema
            .and_then(|schema| schema.description.as_ref())
            .is_some_and(|text| text.ends_with(MARK))
    })
}

/// An object's namespace and name.
pub fn address(object: &impl ResourceExt) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
