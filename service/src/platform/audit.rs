//! Storing the audit log's records, and dropping those that are too old.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, CustomResourceExt, ResourceExt};
use muster_assisted_api::resources::AuditRecord;
use muster_lifecycle::audit::RETENTION;

use super::{Platform, k8s};

const SWEEP: Duration = Duration::from_secs(6 * 3600);

/// A replica does not lead from its start.
const FIRST_SWEEP: Duration = Duration::from_secs(60);

impl Platform {
    /// `None` on a cluster whose manifest is from before the kind. That must not stop its installs.
    fn audit_log(&self) -> Option<Api<AuditRecord>> {
        let is_absent = self.scope.left_alone.iter().any(|it| it == AuditRecord::crd_name());
        (!is_absent).then(|| Api::all(self.client.clone()))
    }

    /// Returns once all of `records` are stored, by this call or an earlier one.
    pub(crate) async fn audit(&self, records: Vec<AuditRecord>) -> kube::Result<()> {
        for record in records {
            let Some(api) = self.audit_log() else { break };
            match api.create(&PostParams::default(), &record).await {
                Err(error) if !k8s::has_code(&error, 409) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) async fn sweep_audit_log(self: Arc<Self>) {
        let Some(api) = self.audit_log() else { return };
        let start = tokio::time::Instant::now() + FIRST_SWEEP;
        let mut ticks = tokio::time::interval_at(start, SWEEP);
        loop {
            ticks.tick().await;
            if self.replicas.is_leader()
                && let Err(error) = drop_old(&api).await
            {
                tracing::warn!("cannot drop the audit log's old records: {error}");
            }
        }
    }
}

async fn drop_old(api: &Api<AuditRecord>) -> kube::Result<()> {
    let is_old = |it: &AuditRecord| k8s::now().duration_since(it.spec.time) > RETENTION;
    for record in audit_records(api, ListParams::default(), is_old).await? {
        api.delete(&record.name_any(), &DeleteParams::default()).await?;
    }
    Ok(())
}

/// Those records of the audit log that `selection` and `is_wanted` both take, the oldest first.
pub async fn audit_records(
    api: &Api<AuditRecord>,
    selection: ListParams,
    is_wanted: impl Fn(&AuditRecord) -> bool,
) -> kube::Result<Vec<AuditRecord>> {
    let (mut page, mut records) = (selection.limit(500), Vec::new());
    loop {
        let list = api.list(&page).await?;
        records.extend(list.items.into_iter().filter(&is_wanted));
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            records.sort_by_key(|record| record.spec.time);
            return Ok(records);
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use muster_assisted_api::resources::AuditRecordSpec;

    use super::*;

    #[tokio::test]
    async fn a_record_goes_after_400_days() {
        let folder = tempfile::tempdir().unwrap();
        let definitions = vec![serde_json::json!(AuditRecord::crd())];
        let store = muster_kube_store::Store::open(&folder.path().join("db"), definitions).await;
        let api = Api::all(kube::Client::new(store.unwrap().router(), "default"));
        for days in [401, 399] {
            let time = k8s::now() - SignedDuration::from_hours(days * 24);
            let spec = AuditRecordSpec { time, name: days.to_string(), ..Default::default() };
            api.create(&PostParams::default(), &AuditRecord::of(spec)).await.unwrap();
        }
        drop_old(&api).await.unwrap();
        let left = audit_records(&api, ListParams::default(), |_| true).await.unwrap();
        assert_eq!(Vec::from_iter(left.iter().map(|it| &it.spec.name)), ["399"]);
    }
}
