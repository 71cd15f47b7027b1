//! A control plane as processes of the service's own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use muster_lifecycle::clusters::control_plane::{PROGRAMS, Settings};
use tokio::task::JoinSet;

use super::egress::Tunnels;
use super::etcd;
use super::folder::{Folder, Programs, TO_RESTORE};
use super::process::Process;

const RESTORE_PATIENCE: Duration = Duration::from_secs(600);

pub(super) const DATA_IS_MISSING: &str =
    "and it is not started empty; run `muster restore`, or delete the cluster and make it again";

/// Gives etcd the snapshot that waits for it, and refuses a control plane that has lost its data.
pub(super) async fn prepare_data(
    folder: &Folder,
    programs: &Programs,
    settings: &Settings,
    has_run: bool,
) -> anyhow::Result<()> {
    if !folder.has_data() && folder.snapshot_to_restore().is_some() {
        let run = |tool, arguments: Vec<String>| async move {
            let (sandbox, program) = (folder.sandbox(tool), format!("bin/{tool}"));
            sandbox.run(&program, &arguments, RESTORE_PATIENCE).await.map(drop)
        };
        etcd::restore(&folder.path(""), TO_RESTORE, &programs.files, settings.etcd_member(), run)
            .await?;
    }
    ensure!(
        folder.has_data() || !has_run,
        "its data is missing from the service's folder, {DATA_IS_MISSING}"
    );
    Ok(())
}

pub(super) struct Processes {
    folder: Folder,
    arguments: [Vec<String>; 4],
    started: Vec<Process>,
    egress: JoinSet<()>,
}

impl Processes {
    /// Starts etcd and the API server. The other two would give up while the API is not ready.
    pub(super) fn start(
        folder: &Folder,
        arguments: [Vec<String>; 4],
        tunnels: &Arc<Tunnels>,
    ) -> anyhow::Result<Self> {
        let listener = folder.listen_for_egress()?;
        let mut this =
            Self { folder: folder.clone(), arguments, started: Vec::new(), egress: JoinSet::new() };
        this.start_first(2);
        this.egress.spawn(Arc::clone(tunnels).serve(listener, Arc::clone(&this.started[1].state)));
        Ok(this)
    }

    pub(super) fn start_first(&mut self, count: usize) {
        let all = PROGRAMS.into_iter().zip(&self.arguments).take(count).skip(self.started.len());
        let started = Vec::from_iter(all.map(|(program, arguments)| {
            Process::start(self.folder.clone(), program, arguments.clone())
        }));
        self.started.extend(started);
    }

    /// Which program keeps ending, and why.
    pub(super) fn complaint(&self) -> Option<String> {
        let (program, ending) =
            self.started.iter().find_map(|it| Some((it.program, it.complaint()?)))?;
        let log = self.folder.log(program).unwrap_or_default();
        let last = String::from_utf8_lossy(&log).lines().next_back().unwrap_or_default().to_owned();
        Some(format!("{program} keeps ending ({ending}); `muster cluster logs` has more: {last}"))
    }

    /// etcd goes last.
    pub(super) async fn stop(mut self) {
        while let Some(process) = self.started.pop() {
            process.stop().await;
        }
    }
}
