//! The labels that AgentClassifications give to hosts by what they are made of.

mod evaluation;
mod query;
pub(crate) mod worker;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};

use kube::ResourceExt;
use muster_assisted_api::resources::{Agent, AgentClassification, labels};
use muster_lifecycle::Expectation;
use muster_lifecycle::statuses::classification::{Standing, label};
use tokio::sync::Semaphore;

use self::evaluation::{Answer, Evaluation, Subject};
use crate::platform::k8s::{self, Address, lock};

/// The queries that are in use.
#[derive(Default)]
pub(crate) struct Queries {
    /// By classification, with the query's text.
    evaluations: Mutex<HashMap<Address, (String, Arc<Evaluation>)>>,
    /// By namespace.
    turns: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Queries {
    /// The labels that `agent` gets from `classifications`. Where two set one key, the later name wins.
    ///
    /// A label whose query has yet to run on this inventory stays as it is, and `wake` is called once it has run.
    pub(super) fn labels(
        &self,
        classifications: &[Arc<AgentClassification>],
        agent: &Agent,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> BTreeMap<String, String> {
        if agent.hardware().is_none() {
            return BTreeMap::new();
        }
        let subject = LazyCell::new(|| Subject::new(agent, Arc::new(wake)));
        let classify = |object: &Arc<AgentClassification>| {
            let (key, matched, failed) = label(object);
            let value = match self.evaluation(object).ok()?.ask(&subject) {
                Answer::Pending => agent.labels().get(&key)?.clone(),
                Answer::Given(Some(true)) => matched.to_owned(),
                Answer::Given(None) => failed,
                Answer::Given(Some(false)) | Answer::InvalidQuery => return None,
            };
            Some((key, value))
        };
        classifications.iter().filter_map(classify).collect()
    }

    /// What the classes that `agent` is in, or may turn out to be in, expect of its hardware.
    pub(super) fn expectations(
        &self,
        classifications: &[Arc<AgentClassification>],
        agent: &Agent,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Vec<Expectation> {
        let subject = LazyCell::new(|| Subject::new(agent, Arc::new(wake)));
        let expectation = |object: &Arc<AgentClassification>| {
            let expected = object.spec.expected_hardware.as_ref()?;
            let answer = agent.hardware().map_or(Some(Answer::Pending), |_| {
                Some(self.evaluation(object).ok()?.ask(&subject))
            });
            let hardware = match answer? {
                Answer::Pending => None,
                Answer::Given(Some(true)) => Some(expected.clone()),
                Answer::Given(_) | Answer::InvalidQuery => return None,
            };
            Some(Expectation { class: object.name_any(), hardware })
        };
        classifications.iter().filter_map(expectation).collect()
    }

    pub(crate) fn standing(&self, object: &AgentClassification) -> Standing {
        self.evaluation(object)
            .map_or_else(|why| Standing::Invalid(why.to_string()), |it| it.standing())
    }

    pub(super) fn forget(&self, object: &AgentClassification) {
        lock(&self.evaluations).remove(&k8s::address(object));
        lock(&self.turns).retain(|_, turn| turn.strong_count() > 0);
    }

    /// The error is that of a label that cannot be.
    fn evaluation(&self, object: &AgentClassification) -> anyhow::Result<Arc<Evaluation>> {
        let ((key, value, _), query) = (label(object), &object.spec.query);
        labels::check(&key, value)?;
        let (mut evaluations, address) = (lock(&self.evaluations), k8s::address(object));
        if let Some((_, evaluation)) = evaluations.get(&address).filter(|(known, _)| known == query)
        {
            return Ok(Arc::clone(evaluation));
        }
        let mut turns = lock(&self.turns);
        let turn = turns.get(&address.0).and_then(Weak::upgrade);
        let turn = turn.unwrap_or_else(|| Arc::new(Semaphore::new(1)));
        turns.insert(address.0.clone(), Arc::downgrade(&turn));
        let evaluation = Evaluation::start(query.clone(), turn);
        evaluations.insert(address, (query.clone(), Arc::clone(&evaluation)));
        Ok(evaluation)
    }
}
