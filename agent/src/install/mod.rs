//! The one executor of installs: for either kind of service, on a real machine or an imaginary one.

#[cfg(test)]
mod as_root;
mod download;
mod supervise;

use muster_assisted_api::orders::Warrant;
use muster_assisted_api::plan::InstallPlan;
use uuid::Uuid;

pub use self::download::{Download, judged};
pub use self::supervise::{Overseer, Watched, percent, supervise};
use crate::inventory::Survey;
use crate::machine::{Checked, Machine};
use crate::retry::Retry;
use crate::service::{Attempt, Fault};

/// The service that ordered an install. Its refusal of any call ends the install.
pub trait Orderer: Overseer {
    /// The host, as the service knows it.
    fn host_id(&self) -> Uuid;

    /// What to do, and the way to the payload. Each attempt asks again.
    fn plan(&self) -> impl Future<Output = Attempt<(InstallPlan, Download)>> + Send;

    /// Returns once the service has answered that it still wants the install.
    fn confirm(&self) -> impl Future<Output = Attempt<()>> + Send;

    /// Says why the install starts over.
    fn retrying(&self, info: &str) -> impl Future<Output = Attempt<()>> + Send;

    /// Says that the disk is ready to boot. Success is the leave to boot it.
    fn written(&self, note: &str) -> impl Future<Output = Attempt<()>> + Send;

    /// Says why the install is over. A service that ended it does not take this.
    fn failed(&self, why: &str) -> impl Future<Output = ()> + Send;

    /// The last call before the machine reboots. It gives up by itself.
    fn farewell(&self) -> impl Future<Output = ()> + Send;
}

/// Installs the machine and boots its disk. It succeeds only where the machine cannot reboot.
pub async fn execute(machine: &impl Machine, orderer: &impl Orderer) -> Result<(), Fault> {
    let note = match write_with_retries(machine, orderer).await {
        Ok(note) => note,
        Err(fault) => {
            orderer.failed(&fault.to_string()).await;
            return Err(fault);
        }
    };
    let not_booted = |why| format!("the disk is written and verified, but is not booted: {why}");
    orderer.written(&note).await.map_err(|fault| fault.reworded(not_booted))?;
    machine.boot_disk(orderer.farewell()).await;
    Ok(())
}

async fn write_with_retries(machine: &impl Machine, orderer: &impl Orderer) -> Attempt<String> {
    let (mut retry, mut has_begun) = (Retry::default(), false);
    loop {
        match write(machine, orderer, &mut has_begun).await {
            Err(fault @ Fault::Passing(_)) => {
                orderer.retrying(&format!("Trying again: {fault}")).await?;
                retry.pause(&fault).await;
            }
            settled => return settled,
        }
    }
}

/// One attempt. It gives what the operator should know about the next boot.
async fn write<M: Machine>(
    machine: &M,
    orderer: &impl Orderer,
    has_begun: &mut bool,
) -> Attempt<String> {
    let (mut plan, download) = orderer.plan().await?;
    plan.targets.iter_mut().for_each(|target| target.begun |= *has_begun);
    let is_untouched = !plan.targets.iter().any(|target| target.begun);
    let untouched = |fault: Fault| match fault {
        Fault::Final(why) if is_untouched => Fault::Final(format!("nothing was written: {why}")),
        other => other,
    };

    let (survey, job) = (machine.survey().await, M::Job::default());
    let target = first_target(&plan, &survey).map_err(untouched)?.clone();
    let check = machine.check(plan, target, survey, download, &job);
    let ready = match supervise(check, &job, orderer).await.map_err(untouched)? {
        Checked::Installed { note } => return Ok(note),
        Checked::Ready(ready) => ready,
    };

    orderer.begin().await.map_err(untouched)?;
    *has_begun = true;
    tracing::info!("{} writes its disk", orderer.host_id());
    let unsealed = supervise(machine.write(ready, &job), &job, orderer).await?;
    // Progress is only sampled, so the install may have been ended since the last report.
    let unbootable = |why| format!("{why}. The disk is written, but does not boot");
    orderer.confirm().await.map_err(|fault| fault.reworded(unbootable))?;
    machine.seal(unsealed).await
}

/// Refuses a plan that this machine, or this agent, cannot carry out.
fn first_target<'a>(plan: &'a InstallPlan, machine: &Survey) -> Attempt<&'a Warrant> {
    let (wanted, found) = (&plan.architecture, &machine.inventory.cpu.architecture);
    if wanted != found {
        return Err(Fault::Final(format!(
            "the image is for {wanted} and this host is {found}, so it could not boot; choose another host"
        )));
    }
    match &plan.targets[..] {
        [target] | [target, _] => Ok(target),
        targets => Err(Fault::Final(format!(
            "the install names {} disks, and this agent writes one, or two as a mirror",
            targets.len()
        ))),
    }
}
