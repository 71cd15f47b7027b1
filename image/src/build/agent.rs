//! The initramfs segment with the agent.

use std::path::Path;

use muster_assisted_api::Architecture;

use super::error::{BuildError, OnPath};
use super::host;
use super::loader::{self, LinkError, Loader};
use crate::archive::Archive;

const AGENT_PATH: &str = "usr/bin/muster-agent";
const PRIVATE_FOLDER: &str = "/usr/lib/muster/agent";

/// An agent this large is a debug build, which is not worth half a minute of packing.
const UNOPTIMISED: usize = 32 << 20;

/// Reads the agent, and which processors it is for.
pub(super) fn read(path: &Path) -> Result<(Vec<u8>, Architecture), BuildError> {
    let program = host::read(path)?;
    match program.get(18..20).filter(|_| program.starts_with(b"\x7fELF\x02")) {
        Some([62, 0]) => Ok((program, Architecture::X86_64)),
        Some([183, 0]) => Ok((program, Architecture::Aarch64)),
        _ => Err(BuildError::BadAgent(
            path.into(),
            "it is not an x86-64 or arm64 Linux program".into(),
        )),
    }
}

pub(super) fn segment(
    program: Vec<u8>,
    path: &Path,
    image: &Loader,
    work: &Path,
) -> Result<Vec<u8>, BuildError> {
    // A copy is inspected, as a compiler may be replacing the original.
    let copy = work.join("muster-agent");
    host::write(&copy, &program)?;

    let level = if program.len() < UNOPTIMISED { 19 } else { zstd::DEFAULT_COMPRESSION_LEVEL };
    let mut archive = Archive::default();
    let lack = if is_dynamic(&program) { image.libraries(&copy)?.err() } else { None };
    match lack {
        None => archive.file(AGENT_PATH, 0o755, program),
        Some(lack) if image.architecture != Architecture::NATIVE => {
            let why = format!("{lack}; build it with a C library that is no newer than Debian's");
            return Err(BuildError::BadAgent(path.into(), why));
        }
        Some(lack) => {
            tracing::info!(
                "the agent gets this machine's libraries, as Debian's do not suit it: {lack}"
            );
            let libraries = loader::list(host::LDD.command().arg(&copy))?;
            let unusable = |error: LinkError| BuildError::BadAgent(path.into(), error.to_string());
            for library in libraries.map_err(unusable)? {
                let name = library.file_name().unwrap_or_default().display();
                archive.file(&format!("{PRIVATE_FOLDER}/{name}"), 0o755, host::read(&library)?);
            }
            add_with_own_loader(&mut archive, program)?;
        }
    }
    archive.compressed(level).on("pack", path)
}

/// A C library works only with the loader that it was built with. That is named as the agent, for `ps` and `pidof`.
fn add_with_own_loader(archive: &mut Archive, program: Vec<u8>) -> Result<(), BuildError> {
    let folder = PRIVATE_FOLDER;
    archive.file(
        &format!("{folder}/muster-agent"),
        0o755,
        host::read(loader::loader_path(Architecture::NATIVE).as_ref())?,
    );
    archive.file(&format!("{folder}/program"), 0o755, program);
    let start = format!(
        "{folder}/muster-agent --library-path {folder} --argv0 muster-agent {folder}/program"
    );
    archive.file(AGENT_PATH, 0o755, format!("#!/bin/sh\nexec {start} \"$@\"\n"));
    Ok(())
}

/// Whether an ELF program has a `PT_INTERP` header. The loader cannot list one that is linked statically.
fn is_dynamic(program: &[u8]) -> bool {
    const PT_INTERP: [u8; 4] = 3u32.to_le_bytes();
    const HEADER_SIZE: usize = 56;
    let headers = || {
        let start = usize::try_from(u64::from_le_bytes(*program.get(32..)?.first_chunk()?)).ok()?;
        let count = u16::from_le_bytes(*program.get(56..)?.first_chunk()?);
        Some(program.get(start..)?.chunks(HEADER_SIZE).take(count.into()))
    };
    // A file too short for its headers is left for the loader to complain about.
    headers().is_none_or(|mut headers| headers.any(|header| header.starts_with(&PT_INTERP)))
}
