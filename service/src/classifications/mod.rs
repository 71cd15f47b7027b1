//! AgentClassifications: labels for hosts by what they are made of.

mod query;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use kube::{Client, ResourceExt};
use muster_assisted_api::hardware::Hardware;
use muster_assisted_api::resources::{
    Agent, AgentClassification, AgentClassificationStatus, Conditions, labels,
};

use self::query::Query;
use crate::cluster::{self, Cluster, Mirror, lock};

/// Every label with this prefix is a classification's, and goes when that does.
pub(crate) const LABEL_PREFIX: &str = "agentclassification.agent-install.openshift.io/";

type Compiled = Result<Arc<Query>, String>;

/// Every AgentClassification.
pub(crate) struct Classifications {
    client: Client,
    pub(crate) objects: Arc<Mirror<AgentClassification>>,
    queries: Mutex<HashMap<String, Compiled>>,
}

/// The label's key, its value on a match, and its value where the query fails.
fn label(object: &AgentClassification) -> (String, &str, String) {
    let spec = &object.spec;
    let failed =
        muster_assisted_api::text::label_value(&format!("QUERYERROR-{}", spec.label_value));
    (format!("{LABEL_PREFIX}{}", spec.label_key), &spec.label_value, failed)
}

impl Classifications {
    pub(crate) async fn start(cluster: &Cluster) -> Self {
        Self {
            client: cluster.client.clone(),
            objects: cluster.mirror("").await,
            queries: Mutex::default(),
        }
    }

    /// The labels that a host in `namespace` gets. Where two classifications set one key, the later name wins.
    pub(crate) fn labels(&self, namespace: &str, hardware: &Hardware) -> BTreeMap<String, String> {
        let objects = self.objects.within(namespace);
        let json = std::cell::LazyCell::new(|| serde_json::to_vec(hardware).unwrap_or_default());
        let classify = |object: &Arc<AgentClassification>| {
            let (key, matched, failed) = label(object);
            match self.query(object).ok()?.run(&json) {
                Some(passes) => passes.then(|| (key, matched.to_owned())),
                None => Some((key, failed)),
            }
        };
        objects.iter().filter_map(classify).collect()
    }

    /// Brings each status in line with the labels that `agents` have.
    pub(crate) async fn count(&self, agents: &[Arc<Agent>]) {
        let objects = self.objects.all();
        lock(&self.queries)
            .retain(|code, _| objects.iter().any(|object| object.spec.query == *code));
        for object in objects {
            let status = self.status(&object, agents);
            let api = cluster::beside(&self.client, &*object);
            if let Err(error) =
                cluster::store_status(&api, &*object, object.status.as_ref(), &status).await
            {
                tracing::debug!(
                    "the AgentClassification {} is counted again soon: {error}",
                    object.name_any()
                );
            }
        }
    }

    fn status(
        &self,
        object: &AgentClassification,
        agents: &[Arc<Agent>],
    ) -> AgentClassificationStatus {
        let (key, matched, failed) = label(object);
        let count = |value: &str| {
            let neighbours =
                agents.iter().filter(|agent| agent.metadata.namespace == object.metadata.namespace);
            neighbours
                .filter(|agent| agent.labels().get(&key).is_some_and(|found| found == value))
                .count() as i64
        };
        let mut status = AgentClassificationStatus::default();
        (status.matched_count, status.error_count) = (count(matched), count(&failed));
        let mut conditions = Conditions::after(
            object.status.as_ref().map_or(&[], |s| &s.conditions),
            cluster::now(),
        );
        match (self.query(object), status.error_count) {
            (Err(why), _) => conditions.set("QueryErrors", true, "InvalidSpec", why),
            (Ok(_), 0) => conditions.set(
                "QueryErrors",
                false,
                "NoQueryErrors",
                "The query works on every Agent",
            ),
            (Ok(_), errors) => {
                let message = format!(
                    "The query fails, or gives no single true or false, on {errors} Agents; they have the label {key}={failed}"
                );
                conditions.set("QueryErrors", true, "HasQueryErrors", message);
            }
        }
        status.conditions = conditions.finish();
        status.observed_generation = object.metadata.generation;
        status
    }

    fn query(&self, object: &AgentClassification) -> Compiled {
        let (key, value, _) = label(object);
        labels::check(&key, value)?;
        let code = &object.spec.query;
        lock(&self.queries)
            .entry(code.clone())
            .or_insert_with(|| Query::compile(code).map(Arc::new))
            .clone()
    }
}
