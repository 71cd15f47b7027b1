//! `muster iso`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use muster_assisted_api::config::Secret;
use muster_image::{BaseImage, Medium};
use muster_service::StockIso;

use crate::files::{draft_of, read_text};
use crate::image;

const PIECE: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The assisted-service, such as https://assisted.example.com
    #[arg(long, value_name = "URL")]
    url: String,
    /// The id of the InfraEnv there
    #[arg(long, value_name = "UUID")]
    infra_env_id: String,
    /// A file with the token that the service's own ISO carries
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// The service's CA, as PEM [default: the public CAs]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The URL of the CoreOS image for bare metal, which hosts download
    #[arg(long, value_name = "URL")]
    image: String,
    /// sha256:HEX or sha512:HEX of that file, or the URL of a sums file that lists it
    #[arg(long, value_name = "SUM")]
    checksum: String,
    /// Public keys that may log in to the live system as root
    #[arg(long, value_name = "FILE")]
    ssh_key_file: Option<PathBuf>,
    /// YAML with the InfraEnv and its NMStateConfigs, for their keys, proxy, CAs, time servers, kernel arguments
    /// and static networks
    #[arg(long, value_name = "FILE")]
    manifests: Option<PathBuf>,
    /// The folder with the base image [default: as for `muster serve`]
    #[arg(long, value_name = "DIR")]
    base_image: Option<PathBuf>,
    /// Where to leave the ISO. It holds the token
    #[arg(long, short, value_name = "FILE", default_value = "discovery.iso")]
    output: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<()> {
    let optional = |path: &Option<PathBuf>| path.as_deref().map(read_text).transpose();
    let mut request = StockIso::default();
    (request.url, request.infra_env_id) = (arguments.url, arguments.infra_env_id);
    (request.token, request.ca) =
        (Secret::new(read_text(&arguments.token_file)?), optional(&arguments.ca_file)?);
    (request.image.image_url, request.image.image_checksum) =
        (Secret::new(arguments.image), arguments.checksum);
    request.ssh_keys = optional(&arguments.ssh_key_file)?.unwrap_or_default();
    request.manifests = optional(&arguments.manifests)?.unwrap_or_default();

    let folder = arguments.base_image.map_or_else(image::obtain, Ok)?;
    let iso = muster_service::stock_iso(request, &BaseImage::open(&folder)?)?;
    let output = arguments.output;
    save(&iso, &output).with_context(|| format!("cannot write {}", output.display()))?;
    println!("Wrote {} ({} MiB).", output.display(), iso.size() >> 20);
    Ok(())
}

fn save(iso: &Medium, path: &Path) -> anyhow::Result<()> {
    let mut draft = draft_of(path)?;
    for offset in (0..iso.size()).step_by(PIECE as usize) {
        let mut piece = vec![0; PIECE.min(iso.size() - offset) as usize];
        iso.read_at(&mut piece, offset)?;
        draft.write_all(&piece)?;
    }
    draft.persist(path)?;
    Ok(())
}
