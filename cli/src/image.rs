//! `muster image`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use clap::Subcommand;
use muster_image::BuildOptions;

use crate::places;

const PACKED: &str = "muster-base-image";
pub(crate) const AGENT: &str = "muster-agent";

/// What InfraEnvs say meanwhile.
pub(crate) const BUILDING: &str = "the base image is being built, which takes a few minutes, once";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Build the base image from Debian's packages and the agent. It needs no root.
    Build {
        /// The agent to put in it [default: the muster-agent beside this program]
        #[arg(long, value_name = "FILE")]
        agent: Option<PathBuf>,
        /// The folder to leave it in [default: ~/.cache/muster/base-image]
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
        /// The Debian mirror [default: the one in this machine's apt configuration]
        #[arg(long, value_name = "URL", env = "MUSTER_MIRROR")]
        mirror: Option<String>,
    },
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Command::Build { agent, output, mirror } = arguments.command;
    build(agent, output, mirror)
}

/// The base image that came with this program, or else one that is built now.
pub(crate) fn obtain() -> anyhow::Result<PathBuf> {
    let (packed, built) = (places::beside_program(PACKED)?, places::built_base_image()?);
    if packed.exists() {
        return Ok(packed);
    }
    if !built.exists() || places::beside_program(AGENT)?.exists() {
        build(None, None, std::env::var("MUSTER_MIRROR").ok())?;
    }
    Ok(built)
}

/// Where the service looks for the base image. Programs that came without one, as from `cargo install`, build it.
pub(crate) fn find_or_build(absence: &Arc<Mutex<Option<String>>>) -> Vec<PathBuf> {
    let (packed, built) = (places::beside_program(PACKED), places::built_base_image());
    let exists = |path: &anyhow::Result<PathBuf>| path.as_ref().is_ok_and(|path| path.exists());
    if !exists(&packed) && exists(&places::beside_program(AGENT)) {
        let absence = Arc::clone(absence);
        let tell = move |why| *absence.lock().unwrap_or_else(PoisonError::into_inner) = Some(why);
        tell(BUILDING.into());
        let builder = std::thread::spawn(move || {
            if let Err(error) = build(None, None, std::env::var("MUSTER_MIRROR").ok()) {
                let why = format!(
                    "the base image cannot be built: {error:#}; then run `muster image build`"
                );
                tracing::warn!("{why}");
                tell(why);
            }
        });
        // The service keeps the first image that it opens, and this one may hold an older agent.
        if exists(&built) {
            drop(builder.join());
        }
    }
    [packed, built].into_iter().flatten().collect()
}

fn build(
    agent: Option<PathBuf>,
    output: Option<PathBuf>,
    mirror: Option<String>,
) -> anyhow::Result<()> {
    let agent = agent.map_or_else(|| places::beside_program(AGENT), Ok)?;
    let mut options = BuildOptions::new(
        agent,
        output.map_or_else(places::built_base_image, Ok)?,
        places::cache()?,
    );
    options.mirror = mirror;
    muster_image::build(&options)?;
    Ok(())
}
