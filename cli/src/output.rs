//! What a command prints on standard output.

use std::fs::{File, Permissions};
use std::io::{Write, stdout};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;

use serde::Serialize;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Output {
    /// How to print it
    #[arg(long = "output", short = 'o', value_name = "FORMAT", value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

impl Output {
    /// Prints `value`, or for people what `text` makes of it.
    pub(crate) fn print<T: Serialize>(
        self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        print(&match self.format {
            Format::Text => text(value),
            Format::Json => serde_json::to_string_pretty(value)? + "\n",
            Format::Yaml => muster_service::yaml(value)?,
        })
    }
}

/// Unlike `print!`, it does not panic when the reader has gone.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    if crate::job::current().is_some() {
        crate::job::print(text);
        return Ok(());
    }
    let mut out = stdout();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}

/// Prints credentials. The shell makes a file that everyone can read, so that is changed first.
pub(crate) fn print_secret(text: &str) -> anyhow::Result<()> {
    let out = File::from(stdout().as_fd().try_clone_to_owned()?);
    if out.metadata()?.is_file() && out.set_permissions(Permissions::from_mode(0o600)).is_err() {
        eprintln!("The output holds credentials, and others may be able to read its file.");
    }
    print(text)
}

/// `1 host`, `2 hosts`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
