//! `muster image`.

use std::path::PathBuf;

use clap::Subcommand;
use muster_image::BuildOptions;

use crate::places;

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
    let agent = agent.map_or_else(|| places::beside_program("muster-agent"), Ok)?;
    let mut options = BuildOptions::new(
        agent,
        output.map_or_else(places::built_base_image, Ok)?,
        places::cache()?,
    );
    options.mirror = mirror;
    muster_image::build(&options)?;
    Ok(())
}
