//! `muster-agent write`: the disk writer on its own.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use muster_assisted_api::inventory::Partition;
use muster_assisted_api::keep::{self, Filter};
use muster_writer::contents::{DiskReader, probe};
use muster_writer::disk::ReadDisk;
use muster_writer::{
    Checksum, ConfirmedDisk, Fetcher, Image, ImageRequest, Job, Location, Progress, ReadBack,
};

use crate::file::read_bounded;
use crate::inventory::wire_contents;

const LARGEST_CA_FILE: u64 = 16 << 20;
const REDRAW: Duration = Duration::from_millis(100);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Writes a disk image to a disk and verifies it
#[derive(clap::Args)]
pub struct Arguments {
    /// The image's URL or path: raw or qcow2, bare or inside gzip, xz, bzip2 or zstd
    #[arg(long, value_name = "URL")]
    image: String,

    /// sha256:HEX or sha512:HEX of the file as published, or the URL of a sums file that lists it
    #[arg(long, value_name = "SUM")]
    checksum: String,

    /// The disk to erase. An existing plain file counts as a disk of that size
    #[arg(long, value_name = "PATH")]
    disk: PathBuf,

    /// Keep the disk's partitions that have this GPT label, which may be a glob, or this number or range: data*, 5, 5-7, 5-
    #[arg(long, value_name = "LABEL|NUMBERS", value_delimiter = ',', value_parser = Filter::parse)]
    keep_partition: Vec<Filter>,

    /// Erase the disk without asking
    #[arg(long)]
    yes: bool,

    /// Do not read the written data back to compare it
    #[arg(long)]
    no_read_back: bool,

    /// A folder with room for a qcow2 that cannot be read in place
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,

    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// How long to retry a download that makes no progress
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    patience: u64,
}

/// Runs the command. It blocks, so call it outside any tokio runtime.
pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let path = &arguments.disk;
    ensure!(
        arguments.yes || io::stdin().is_terminal(),
        "this erases {}; add --yes to go ahead",
        path.display()
    );
    let location: Location = arguments.image.parse().context("--image")?;
    let read_ca = |file: &PathBuf| {
        read_bounded(file, LARGEST_CA_FILE)
            .with_context(|| format!("cannot read {}", file.display()))
    };
    let ca = arguments.ca_file.as_ref().map(read_ca).transpose()?;
    let fetcher =
        Fetcher::standard(ca.as_deref())?.with_patience(Duration::from_secs(arguments.patience));
    let disk = ConfirmedDisk::open(path, |_, _| Ok(()))?;
    let kept = to_keep(&arguments.keep_partition, &disk)
        .with_context(|| format!("cannot keep partitions of {}", path.display()))?;
    let disk = disk.keep(&Vec::from_iter(kept.iter().map(|partition| partition.number)))?;
    kept.iter().for_each(|partition| eprintln!("Keeping {}.", partition.describe()));
    if !arguments.yes {
        ask(path, &disk).map_err(|why| anyhow!("cannot write to {}: {why}", path.display()))?;
    }

    let (job, started) = (Job::new(), Instant::now());
    let checksum = Checksum::resolve(&arguments.checksum, &location, &fetcher, &job)?;
    let mut request = ImageRequest::new(location, checksum);
    request.scratch = arguments.scratch;
    let read_back =
        if arguments.no_read_back { ReadBack::TablesOnly } else { ReadBack::Everything };
    std::thread::scope(|scope| {
        let (_running, finished) = channel();
        scope.spawn(|| show_progress(&job, finished));
        Image::open(&request, &fetcher, &job)?.write(disk, read_back)?.seal()
    })?;

    println!(
        "Wrote {} to {} in {:.1} s. It matched {}, and was {}read back.",
        request.location,
        path.display(),
        started.elapsed().as_secs_f64(),
        request.checksum,
        if arguments.no_read_back { "not " } else { "" }
    );
    if kept.is_empty() { Ok(()) } else { tell_of_new_numbers(path, &kept) }
}

/// Nothing remembers the old numbers, so the same filter would keep another partition the next time.
fn tell_of_new_numbers(path: &Path, kept: &[Partition]) -> anyhow::Result<()> {
    for now in probe(&DiskReader::open(path)?)?.partitions {
        let is_renumbered =
            |old: &&Partition| old.start_bytes == now.start_bytes && old.number != now.number;
        if let Some(old) = kept.iter().find(is_renumbered) {
            let (old, number) = (old.describe(), now.number);
            println!(
                "The image uses the number of {old}, which is now partition {number}. Keep it by that number from now on."
            );
        }
    }
    Ok(())
}

fn to_keep(filters: &[Filter], disk: &ConfirmedDisk) -> anyhow::Result<Vec<Partition>> {
    if filters.is_empty() {
        return Ok(Vec::new());
    }
    Ok(keep::select(filters, &wire_contents(&probe(disk)?))?)
}

fn ask(path: &Path, disk: &ConfirmedDisk) -> anyhow::Result<()> {
    let what = if disk.kept().is_empty() { "everything" } else { "everything else" };
    eprint!("Erase {what} on {} ({})? Type yes: ", path.display(), HumanBytes(disk.size()));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(answer.trim().eq_ignore_ascii_case("yes"), "the answer was not yes");
    Ok(())
}

/// Draws a bar on a terminal and prints lines elsewhere, until the sender of `finished` is dropped.
fn show_progress(job: &Job, finished: Receiver<()>) {
    let bar = ProgressBar::no_length();
    if let Ok(style) = ProgressStyle::with_template(
        "{msg:12} {wide_bar} {bytes:>10} of {total_bytes}, {bytes_per_sec}",
    ) {
        bar.set_style(style);
    }
    let mut shown = (None, Instant::now());
    while finished.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
        let Progress { phase, done, total, .. } = job.progress();
        if shown.0 != Some(phase) {
            bar.reset();
            bar.set_message(phase.to_string());
        }
        if shown.0 != Some(phase) || shown.1.elapsed() >= LINE_INTERVAL {
            shown = (Some(phase), Instant::now());
            match total {
                _ if !bar.is_hidden() => {}
                Some(total) => eprintln!("{phase}: {} of {}", HumanBytes(done), HumanBytes(total)),
                None if done > 0 => eprintln!("{phase}: {}", HumanBytes(done)),
                None => eprintln!("{phase}"),
            }
        }
        match total {
            Some(total) => bar.set_length(total),
            None => bar.unset_length(),
        }
        bar.set_position(done);
    }
    bar.finish_and_clear();
}
