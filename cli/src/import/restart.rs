//! The consent to restart running machines.
//!
//! The service reads the BMCs, not this program: it is on their network, and it remembers a refused password.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::resources::{BareMetalHost, Condition};
use serde_json::json;

use super::plan::ImportPlan;
use super::site;
use crate::connection::Site;
use crate::output::{count, print};
use crate::{ask, table};

/// The service looks again at a Secret within 5 seconds, and its status need not change when it has.
const SECOND_LOOK: Duration = Duration::from_secs(7);

type Hosts = BTreeMap<String, BareMetalHost>;

/// Whether the machine runs something that Muster has never seen, and waits for leave to restart.
fn awaits_consent(host: &BareMetalHost) -> bool {
    let is_unknown_system = host.status.as_ref().is_some_and(|status| {
        let waiting = Condition::find(&status.conditions, "Provisioned");
        waiting.is_some_and(|condition| condition.reason == "ConsentNeeded")
            && status.observed_generation == host.metadata.generation
            && status.error_type.is_none()
            // Either shows that it has been in the live image, and may be installed or installing.
            && status.agent.is_none()
            && status.history.ejected_for.is_none()
    });
    is_unknown_system
        && host.is_managed()
        && !host.is_retired()
        && host.spec.disable_power_off != Some(true)
        && !host.annotations().contains_key(REBOOT)
}

/// Reads the hosts until none `is_pending`, or `patience` is over.
async fn watch(
    site: &Site,
    patience: Duration,
    is_pending: impl Fn(&BareMetalHost, Duration) -> bool,
) -> Result<Hosts> {
    let start = Instant::now();
    loop {
        let hosts: Hosts = site::all(site).await?;
        let waited = start.elapsed();
        if waited >= patience || !hosts.values().any(|host| is_pending(host, waited)) {
            return Ok(hosts);
        }
        tokio::time::sleep((waited / 4).clamp(Duration::from_millis(200), Duration::from_secs(2)))
            .await;
    }
}

/// The hosts, once the service has looked at those that `plan` has stored.
pub(super) async fn await_bmcs(
    site: &Site,
    plan: &ImportPlan,
    patience: Duration,
) -> Result<Hosts> {
    let edited: BTreeMap<_, _> =
        plan.edits.iter().map(|edit| (edit.after.host.name_any(), edit)).collect();
    watch(site, patience, |host, waited| {
        let Some(edit) = edited.get(&host.name_any()).filter(|_| !host.is_paused()) else {
            return false;
        };
        let Some(status) = &host.status else { return true };
        let before = edit.before.as_ref().and_then(|before| before.host.status.as_ref());
        let has_old_error = status.error_type.is_some() && before == Some(status);
        status.observed_generation != host.metadata.generation
            || (has_old_error && waited < SECOND_LOOK)
    })
    .await
}

/// How the consent is come by.
pub(super) enum Consent {
    Given,
    Asked,
    Withheld,
}

impl Consent {
    /// `--yes` agrees to the import alone, and means that nobody is there to ask.
    pub(super) fn of(restart_running: bool, yes: bool) -> Self {
        match restart_running {
            true => Self::Given,
            false if !yes && ask::is_attended() => Self::Asked,
            false => Self::Withheld,
        }
    }
}

/// Shows those of `listed` that are running, and has them restarted if the user agrees.
pub(super) async fn offer(
    site: &Site,
    listed: impl Iterator<Item = &BareMetalHost>,
    consent: Consent,
    patience: Duration,
) -> Result<()> {
    let running: Vec<_> = listed.filter(|host| awaits_consent(host)).collect();
    if running.is_empty() {
        return Ok(());
    }
    let rows = running.iter().map(|host| {
        let bmc = host.spec.bmc.clone().unwrap_or_default().address;
        [host.name_any(), host.boot_mac().unwrap_or_default(), bmc]
    });
    crate::job::change_subject();
    print(
        "\nThese are running, and may be in use. Restarting them into the ISO shuts them down, by force after two minutes:\n",
    )?;
    print(&table::render(["NAME", "MAC", "BMC"], rows))?;
    let is_agreed = match consent {
        Consent::Given => true,
        Consent::Asked => {
            ask::confirm(&format!("Restart {}?", count(running.len(), "machine")), false)?
        }
        Consent::Withheld => false,
    };
    if !is_agreed {
        print("They are left running. To restart them, import again with --restart-running.\n")?;
        return Ok(());
    }
    let mut restarting = HashSet::new();
    for shown in running {
        let name = shown.name_any();
        if give(site, shown).await.with_context(|| format!("cannot restart {name}"))? {
            print(&format!("{name} is being restarted.\n"))?;
            restarting.insert(name);
        } else {
            print(&format!("{name} has changed since it was shown, and is left as it is.\n"))?;
        }
    }
    let has_not_begun =
        |host: &BareMetalHost| host.annotations().contains_key(REBOOT) || awaits_consent(host);
    let is_pending =
        |host: &BareMetalHost, _| restarting.contains(&host.name_any()) && has_not_begun(host);
    watch(site, patience, is_pending).await.map(drop)
}

/// Gives the consent, unless the host is no longer the one that was shown or no longer needs it.
async fn give(site: &Site, shown: &BareMetalHost) -> kube::Result<bool> {
    let (api, name) = (site.api::<BareMetalHost>(), shown.name_any());
    let is_as_shown = |now: &BareMetalHost| {
        now.uid() == shown.uid() && now.spec == shown.spec && awaits_consent(now)
    };
    let Some(now) = api.get_opt(&name).await?.filter(is_as_shown) else { return Ok(false) };
    let patch = json!({"metadata": {"resourceVersion": now.resource_version(), "annotations": {REBOOT: ""}}});
    match api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

#[cfg(test)]
mod tests {
    use muster_assisted_api::bare_metal::RETIRED;
    use serde_json::Value;

    use super::*;

    #[test]
    fn only_a_running_machine_that_was_never_here_is_offered_a_restart() {
        let waiting = json!({
            "metadata": {"generation": 2, "annotations": {}},
            "spec": {"online": true, "bmc": {"address": "redfish-virtualmedia://bmc", "credentialsName": "bmc"}},
            "status": {"observedGeneration": 2, "conditions": [{"type": "Provisioned", "reason": "ConsentNeeded"}]},
        });
        let is_offered = |host: Value| awaits_consent(&serde_json::from_value(host).unwrap());
        assert!(is_offered(waiting.clone()));
        for (part, key, value) in [
            ("status", "conditions", json!([{"type": "Provisioned", "reason": "NotEnrolled"}])),
            ("status", "agent", json!("silent")),
            ("status", "history", json!({"ejectedFor": "an install"})),
            ("status", "errorType", json!("registration error")),
            ("metadata", "generation", json!(3)),
            ("metadata", "annotations", json!({RETIRED: ""})),
            ("metadata", "annotations", json!({REBOOT: ""})),
            ("spec", "disablePowerOff", json!(true)),
        ] {
            let mut host = waiting.clone();
            host[part][key] = value;
            assert!(!is_offered(host), "{key}");
        }
    }
}
