//! The real agent on the lab's own machine, and reading what it shows. Never approve an agent that runs here.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Run, Site, Vm, eventually_says, program};

/// `text` with its lines joined, as the console breaks them wherever it must.
pub fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `command`, seeing each file or folder of `overlays` in place of the system's that is named with it.
pub fn overlaid(command: &Command, overlays: &[(&Path, &str)]) -> Command {
    let script = r#"while [ "$1" != -- ]; do mount --bind "$1" "$2" || exit; shift 2; done; shift; exec "$@""#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-c", script, "sh"]);
    for (ours, theirs) in overlays {
        unshare.arg(ours).arg(theirs);
    }
    unshare.arg("--").arg(command.get_program()).args(command.get_args());
    unshare
}

impl Site {
    /// `muster-agent VERB` with `config`.
    pub fn real_agent(&self, verb: &str, config: &Value) -> Command {
        let file = self.path(&format!("{verb}.json"));
        std::fs::write(&file, config.to_string()).unwrap();
        let mut command = program("muster-agent");
        command.args([verb, "--config"]).arg(file);
        command
    }

    /// The log that the Agent `id` uploaded last, read as the manual says.
    pub fn host_log(&self, id: &str) -> Result<String, String> {
        let get =
            format!("get secret muster-log-{id} -o go-template={{{{.data.log|base64decode}}}}");
        self.kubectl(&get).attempt()
    }
}

impl Vm {
    /// Waits for `wanted` on the serial console, wherever its lines are broken.
    #[track_caller]
    pub fn await_report(&self, wanted: &str) -> String {
        eventually_says(wanted, || unwrapped(&self.console()))
    }
}
