//! `muster backup` and `muster restore`.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use muster_service::backup;

use crate::connection::Connection;

#[derive(clap::Args)]
pub(crate) struct BackupArguments {
    #[command(flatten)]
    connection: Connection,
    /// The file to write, or - for standard output. It holds every key and password of the site
    file: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArguments {
    #[command(flatten)]
    connection: Connection,
    /// What `muster backup` wrote, or - for standard input
    file: PathBuf,
    /// Take the backup's CA although this site has InfraEnvs, whose ISOs and hosts then trust it no more
    #[arg(long)]
    replace_ca: bool,
}

fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub(crate) async fn save(
    BackupArguments { connection, file }: BackupArguments,
) -> anyhow::Result<()> {
    let client = connection.open().await?.client;
    let saved = if is_stream(&file) {
        backup::save_with_report(&client, BufWriter::new(io::stdout())).await?
    } else {
        // An older backup stays until the new one is whole. Only its owner can read it.
        let unwritable = || format!("cannot write {}", file.display());
        let new = crate::files::draft_of(&file).with_context(unwritable)?;
        let saved = backup::save_with_report(&client, BufWriter::new(new.as_file())).await?;
        new.as_file().sync_all().and_then(|()| Ok(new.persist(&file)?)).with_context(unwritable)?;
        saved
    };
    let data = match saved.control_planes {
        0 => String::new(),
        count => format!(", and the data of {}", crate::output::count(count, "control plane")),
    };
    writeln!(io::stderr(), "Saved {} objects{data}.", saved.objects)?;
    saved.check_whole()
}

pub(crate) async fn restore(
    RestoreArguments { connection, file, replace_ca }: RestoreArguments,
) -> anyhow::Result<()> {
    let client = connection.open().await?.client;
    let restored = if is_stream(&file) {
        backup::restore(&client, io::stdin().lock(), replace_ca).await?
    } else {
        let input = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
        backup::restore(&client, BufReader::new(input), replace_ca).await?
    };
    let mut out = io::stdout();
    writeln!(out, "Restored {} objects, and kept {} that exist.", restored.made, restored.kept)?;
    for name in &restored.control_planes {
        writeln!(out, "The control plane of {name} starts from its snapshot.")?;
    }
    for name in &restored.unused_snapshots {
        writeln!(
            out,
            "The snapshot of {name} was not used, as the cluster of that name here has its own data."
        )?;
    }
    if restored.suspended > 0 {
        writeln!(
            out,
            "Unspent approvals are suspended: {}. Look at those hosts, and approve them again.",
            restored.suspended
        )?;
    }
    if !restored.tokens.is_empty() {
        writeln!(
            out,
            "These tokens work again: {}. Revoke those that you have revoked since the backup.",
            restored.tokens.join(", ")
        )?;
    }
    if restored.has_new_ca {
        writeln!(
            out,
            "The site now has the backup's CA. The service writes its ca.crt, and any kubeconfig of its own, again."
        )?;
    }
    Ok(())
}
