//! The messages of Assisted REST v2 that agents use.
//!
//! A stock service rejects unknown body fields, so Muster's additions travel in headers and in steps of its own.

use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

/// Where the API starts.
pub const BASE_PATH: &str = "/api/assisted-install/v2";

/// The longest that the service holds an instruction poll open, in seconds.
pub const POLL_SECONDS: u64 = 25;

/// How much of the end of a host's log is kept, in bytes.
pub const MAX_LOG: usize = 128 << 10;

/// Header names.
pub mod header {
    /// The ISO's enrolment token.
    pub const TOKEN: &str = "x-secret-key";
    /// The key that the agent made at this boot.
    pub const HOST_KEY: &str = "x-muster-host-key";
    /// At enrolment: the machine's [`Identity`](crate::identity::Identity), as JSON in hexadecimal.
    pub const IDENTITY: &str = "x-muster-identity";
    /// At enrolment: the step types that the agent can run, separated by commas.
    pub const STEPS: &str = "x-muster-steps";
    /// On the answer to an enrolment: when the ISO's token expires, if it does.
    pub const TOKEN_EXPIRES: &str = "x-muster-token-expires";
    /// On a poll: the ids of steps that the agent already has, separated by commas.
    pub const RUNNING: &str = "x-muster-running";
    /// On progress: the install that it belongs to.
    pub const INSTALL: &str = "x-muster-install";
    /// On progress: how much of the stage is done, from 0 to 100.
    pub const PERCENT: &str = "x-muster-percent";
    /// On a poll: what the agent last heard about its state, as [`StatusLine::tag`](super::StatusLine::tag).
    pub const STATUS_TAG: &str = "x-muster-status-tag";
}

/// Step types.
pub mod step {
    /// Report the hardware. The reply's output is an [`Inventory`](crate::inventory::Inventory).
    pub const INVENTORY: &str = "inventory";
    /// Install. The argument is an [`InstallOrder`](crate::orders::InstallOrder).
    pub const INSTALL: &str = "muster-install";
    /// Erase a disk. The argument is an [`EraseOrder`](crate::orders::EraseOrder), the reply's output a
    /// [`Receipt`](crate::orders::Receipt).
    pub const ERASE: &str = "muster-erase";
    /// Try to connect to some ports. The argument is a list of `HOST:PORT`; a reply that fails says which and why.
    pub const REACH: &str = "muster-reach";
    /// Show the host's state on its console. The argument is a [`StatusLine`](super::StatusLine).
    pub const STATUS: &str = "muster-status";

    /// Not a step, but a part of an install that older agents would pass over: the bundle's `image_files`.
    pub const IMAGE_FILES: &str = "muster-image-files";
    /// Another such part: the warrant's `keep`.
    pub const KEEP_PARTITIONS: &str = "muster-keep-partitions";
    /// Another such part: the bundle's `keeps_route`.
    pub const KEPT_ROUTE: &str = "muster-kept-route";
    /// Another such part: the order's `mirror`.
    pub const MIRROR: &str = "muster-mirror";
    /// Another such part: the bundle's `shares_image`.
    pub const SHARING: &str = "muster-sharing";
}

/// The body of an enrolment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub struct Registration {
    /// The id that the machine proposes.
    #[cfg_attr(feature = "resources", schemars(with = "String"))]
    pub host_id: Uuid,
    /// The agent's name and version.
    #[serde(default)]
    pub discovery_agent_version: String,
}

/// The answer to an enrolment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub struct Registered {
    /// Always `Host`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub kind: String,
    /// The id to use from now on. It differs from the proposed one when another machine has that.
    #[cfg_attr(feature = "resources", schemars(with = "String"))]
    pub id: Uuid,
    /// The host's path.
    #[serde(default, deserialize_with = "null_as_default")]
    pub href: String,
    /// The host's state.
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: String,
    /// The state in words.
    #[serde(default, deserialize_with = "null_as_default")]
    pub status_info: String,
}

/// The answer to a poll.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Instructions {
    /// How long to wait before the next poll.
    pub next_instruction_seconds: u64,
    /// What to do now.
    #[serde(deserialize_with = "null_as_default")]
    pub instructions: Vec<Step>,
}

/// One thing for the agent to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Step {
    /// One of [`step`].
    pub step_type: String,
    /// Names this step in its reply. A step that is offered again keeps its id.
    pub step_id: String,
    /// Its arguments.
    #[serde(deserialize_with = "null_as_default")]
    pub args: Vec<String>,
}

/// The outcome of a step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct StepReply {
    /// The step's type.
    pub step_type: String,
    /// The step's id.
    pub step_id: String,
    /// Zero for success.
    pub exit_code: i64,
    /// The result, as JSON in a string.
    pub output: String,
    /// What went wrong.
    pub error: String,
}

/// How far an install has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum Stage {
    /// Recorded, and nothing written yet.
    #[default]
    #[serde(rename = "Starting installation")]
    Starting,
    /// The disk is being written or verified.
    #[serde(rename = "Writing image to disk")]
    Writing,
    /// Written and verified.
    Rebooting,
    /// The installed system is running.
    Done,
    /// Given up.
    Failed,
}

impl Stage {
    /// The stages of an install that succeeds, in order.
    pub const SEQUENCE: [Self; 4] = [Self::Starting, Self::Writing, Self::Rebooting, Self::Done];

    /// The name that upstream shows.
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "Starting installation",
            Self::Writing => "Writing image to disk",
            Self::Rebooting => "Rebooting",
            Self::Done => "Done",
            Self::Failed => "Failed",
        }
    }

    /// Whether the disk may still be written at this stage.
    pub fn may_write(self) -> bool {
        matches!(self, Self::Starting | Self::Writing)
    }
}

/// The body of a progress report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub struct Progress {
    /// The stage that the host is in.
    pub current_stage: Stage,
    /// What it is doing, or why it failed.
    #[serde(default)]
    pub progress_info: String,
}

/// A host's state, for its console.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusLine {
    /// The namespace that its Agent is in.
    pub namespace: String,
    /// Such as `pending-for-input`.
    pub state: String,
    /// What it waits for.
    pub info: String,
    /// Differs whenever the rest does.
    pub tag: String,
}

/// The body of an error. Upstream has one shape for 401 and 403, and another for the rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum ErrorBody {
    /// Any error but a refused credential.
    General {
        /// Always `Error`.
        kind: String,
        /// The HTTP status.
        id: u16,
        /// Empty.
        href: String,
        /// The HTTP status, as text.
        code: String,
        /// The cause.
        reason: String,
    },
    /// A refused credential.
    Access {
        /// The HTTP status.
        code: u16,
        /// The cause.
        message: String,
    },
}

impl ErrorBody {
    /// The body that goes with `status`.
    pub fn new(status: u16, cause: String) -> Self {
        match status {
            401 | 403 => Self::Access { code: status, message: cause },
            _ => Self::General {
                kind: "Error".into(),
                id: status,
                href: String::new(),
                code: status.to_string(),
                reason: cause,
            },
        }
    }

    /// The cause.
    pub fn cause(&self) -> &str {
        match self {
            Self::General { reason: cause, .. } | Self::Access { message: cause, .. } => cause,
        }
    }
}

fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
