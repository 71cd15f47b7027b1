//! What an initramfs holds. It is a row of cpio archives, each perhaps compressed, with zeros between them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use muster_assisted_api::record::MirrorSupport;

use crate::kernel::module_name;

/// One with every driver and all their firmware unpacks to under 1 GiB, in a few thousand files.
const MAX_UNPACKED: u64 = 4 << 30;
const MAX_FILES: usize = 200_000;
const MAX_XZ_MEMORY: u64 = 128 << 20;

/// Bounds a name, which the cpio reader takes whole.
const MAX_HEADER: u64 = 8 << 10;

const MAX_SETTINGS: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) modules: BTreeSet<String>,
    pub(crate) has_ignition: bool,
    has_mdadm: bool,
    has_assembly_rules: bool,
    refuses_unknown_arrays: bool,
    is_dracuts: bool,
    files: usize,
}

pub(crate) fn list(file: impl Read) -> Result<Listing> {
    let (mut listing, mut room) = (Listing::default(), MAX_UNPACKED);
    let mut input = BufReader::with_capacity(1 << 20, file.take(MAX_UNPACKED));
    // The kernel tells the formats by their first bytes too.
    while let Some(first) = listing.read_archives(&mut input)? {
        let unpacked: Box<dyn Read> = match first {
            0x1f => Box::new(flate2::bufread::GzDecoder::new(&mut input)),
            0x28 => Box::new(zstd::Decoder::with_buffer(&mut input)?.single_frame()),
            0xfd => {
                let stream = liblzma::stream::Stream::new_stream_decoder(MAX_XZ_MEMORY, 0)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(&mut input, stream))
            }
            _ => bail!("it is not packed with gzip, xz or zstd"),
        };
        let mut unpacked = BufReader::with_capacity(64 << 10, unpacked.take(room));
        ensure!(listing.read_archives(&mut unpacked)?.is_none(), "it holds no cpio archive");
        room = unpacked.get_ref().limit();
        ensure!(room > 0, "it holds over {} GiB", MAX_UNPACKED >> 30);
    }
    ensure!(listing.files > 0, "it is empty");
    Ok(listing)
}

impl Listing {
    pub(crate) fn mirror_support(&self, has_raid1_built_in: bool) -> MirrorSupport {
        let has_driver = has_raid1_built_in || self.modules.contains("raid1");
        match has_driver
            && self.has_mdadm
            && self.has_assembly_rules
            && !self.refuses_unknown_arrays
        {
            false => MirrorSupport::Absent,
            true if self.is_dracuts => MirrorSupport::ByArgument,
            true => MirrorSupport::Automatic,
        }
    }

    /// Reads up to the end, or up to something that is packed, whose first byte it gives.
    fn read_archives(&mut self, input: &mut dyn BufRead) -> Result<Option<u8>> {
        loop {
            match input.fill_buf()? {
                [b'0', ..] => self.read_archive(input)?,
                bytes @ [0, ..] => {
                    let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
                    input.consume(zeros);
                }
                bytes => return Ok(bytes.first().copied()),
            }
        }
    }

    fn read_archive(&mut self, input: &mut dyn BufRead) -> Result<()> {
        loop {
            let left = std::cell::Cell::new(MAX_HEADER);
            let mut file = cpio::NewcReader::new(Metered(&mut *input, &left))?;
            left.set(u64::MAX);
            let (path, is_last) = (file.entry().name(), file.entry().is_trailer());
            self.modules.extend(module_name(path));
            self.has_ignition |= path.ends_with("bin/ignition");
            self.has_mdadm |= path.ends_with("bin/mdadm");
            self.has_assembly_rules |=
                path.ends_with("-md-raid-assembly.rules") || path.contains("-md-incremental");
            self.is_dracuts |= path.ends_with("lib/dracut-lib.sh");
            if path.ends_with("/mdadm.conf") {
                let mut settings = Vec::new();
                (&mut file).take(MAX_SETTINGS).read_to_end(&mut settings)?;
                self.refuses_unknown_arrays |=
                    refuses_unknown_arrays(&String::from_utf8_lossy(&settings));
            }
            file.finish()?;
            if is_last {
                return Ok(());
            }
            self.files += 1;
            ensure!(self.files <= MAX_FILES, "it has over {MAX_FILES} files");
        }
    }
}

/// In mdadm's `AUTO` line, the first word that applies to an array's metadata decides.
fn refuses_unknown_arrays(settings: &str) -> bool {
    let lines = settings.lines().filter_map(|line| line.strip_prefix("AUTO"));
    let mut words = lines.flat_map(str::split_whitespace);
    words
        .find(|word| matches!(word.get(1..), Some("all" | "1.x")))
        .is_some_and(|word| word.starts_with('-'))
}

/// As [`Read::take`], with a limit that can be raised while the cpio reader holds it.
struct Metered<'a>(&'a mut dyn BufRead, &'a std::cell::Cell<u64>);

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = (&mut self.0).take(self.1.get()).read(buffer)?;
        self.1.set(self.1.get() - count as u64);
        Ok(count)
    }
}
