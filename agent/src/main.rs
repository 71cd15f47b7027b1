//! Reports a machine's hardware to Muster and installs its disk.

mod inventory;

use clap::Parser;

#[derive(Parser)]
enum Command {
    Inventory(inventory::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Inventory(arguments) => inventory::run(arguments),
    }
}
