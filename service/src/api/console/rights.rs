//! What the bearer of a token may do in each namespace, asked once and not for every object.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::Resource;

use crate::api::rest::{ApiError, Bearer};

pub(super) struct Rights {
    pub(super) bearer: Bearer,
    /// By verb, resource and namespace.
    answers: HashMap<(&'static str, String, String), bool>,
}

impl Rights {
    pub(super) fn of(bearer: Bearer) -> Self {
        Self { bearer, answers: HashMap::new() }
    }

    /// Has everything asked again, as a cluster's RBAC can change.
    pub(super) fn forget(&mut self) {
        self.answers.clear();
    }

    /// Those of `objects` that the operator may list.
    pub(super) async fn visible<K>(
        &mut self,
        mut objects: Vec<Arc<K>>,
    ) -> Result<Vec<Arc<K>>, ApiError>
    where
        K: Resource<DynamicType = ()>,
    {
        let open = self.namespaces::<K>("list", &objects).await?;
        objects.retain(|object| open.contains(namespace(&**object)));
        Ok(objects)
    }

    /// Those of the namespaces of `objects` in which the operator may do `verb` to the kind `K`.
    pub(super) async fn namespaces<K>(
        &mut self,
        verb: &'static str,
        objects: &[Arc<impl Resource>],
    ) -> Result<BTreeSet<String>, ApiError>
    where
        K: Resource<DynamicType = ()>,
    {
        let (mut all, mut open) = (BTreeSet::new(), BTreeSet::new());
        all.extend(objects.iter().map(|object| namespace(&**object)));
        for namespace in all {
            if self.allow::<K>(verb, "").await? || self.allow::<K>(verb, namespace).await? {
                open.insert(namespace.to_owned());
            }
        }
        Ok(open)
    }

    pub(super) async fn allow<K>(
        &mut self,
        verb: &'static str,
        namespace: &str,
    ) -> Result<bool, ApiError>
    where
        K: Resource<DynamicType = ()>,
    {
        let question = (verb, K::plural(&()).into_owned(), namespace.to_owned());
        if let Some(answer) = self.answers.get(&question) {
            return Ok(*answer);
        }
        let answer = self.bearer.is_allowed::<K>(verb, namespace).await?;
        self.answers.insert(question, answer);
        Ok(answer)
    }
}

fn namespace(object: &impl Resource) -> &str {
    object.meta().namespace.as_deref().unwrap_or_default()
}
