//! Reports a machine's hardware to Muster and installs its disk.

mod inventory;
mod write_command;

use clap::Parser;

#[derive(Parser)]
enum Command {
    Inventory(inventory::Arguments),
    Write(write_command::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Inventory(arguments) => inventory::run(arguments),
        Command::Write(arguments) => write_command::run(arguments),
    }
}
