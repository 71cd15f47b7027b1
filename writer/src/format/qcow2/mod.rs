//! qcow2, read in the file's order so that one pass both hashes and decodes it.
//!
//! The tables and the head are fetched first, out of order. The pass then checks that it meets those same bytes.

mod header;
mod map;

use std::iter::Peekable;
use std::ops::Range;

use zstd::stream::raw::Operation;

use self::header::{Codec, HEADER_BYTES, Header};
use self::map::Extent;
use super::{Content, Piece, Pieces, gaps};
use crate::Checksum;
use crate::buffer::{Buffer, PIECE, Pool};
use crate::disk::MIB;
use crate::error::{Cause, Result};
use crate::source::{Sampler, Source, Stream, fill};

pub(super) const MAGIC: &[u8] = b"QFI\xfb";

/// Makes the refusals that need only the file's first bytes.
pub(crate) fn check_header(prefix: &[u8]) -> Result<()> {
    Header::parse(prefix).map(drop)
}

pub(crate) fn open(mut source: Box<dyn Source>, checksum: Option<Checksum>) -> Result<Content> {
    let mut file = Sampler::new(source.as_mut())?;
    let header = Header::parse(&file.read(0, HEADER_BYTES, "the header")?)?;
    let mut extents = map::read(&header, &mut file)?;
    let head = read_head(&header, &extents, &mut file)?;
    let holes =
        gaps(extents.iter().map(|extent| extent.on_disk..extent.disk_end(&header)), header.size);
    extents.sort_unstable_by_key(|extent| (extent.in_file, extent.on_disk));

    let samples = file.finish();
    let stream = Stream::start(Vec::new(), source, checksum, samples)?;
    let extents = extents.into_iter().peekable();
    let pieces = Box::new(Reader { header, extents, stream, position: 0, kept: Vec::new() });
    Ok(Content { head, size: Some(header.size), least_size: header.size, holes, pieces })
}

fn read_head(header: &Header, extents: &[Extent], file: &mut Sampler) -> Result<Vec<u8>> {
    let mut head = vec![0; header.size.min(MIB) as usize];
    for extent in extents.iter().take_while(|extent| extent.on_disk < MIB) {
        let present = extent.file_end().min(file.length()) - extent.in_file;
        let mut data = file.read(extent.in_file, present as usize, "a cluster")?;
        if extent.compressed {
            let mut cluster = vec![0; header.cluster_size() as usize];
            Inflater::new(header.codec)?.inflate(&data, &mut cluster, extent.on_disk)?;
            data = cluster;
        }
        let target = &mut head[extent.on_disk as usize..];
        let count = target.len().min(data.len());
        target[..count].copy_from_slice(&data[..count]);
    }
    Ok(head)
}

struct Reader {
    header: Header,
    /// In the file's order.
    extents: Peekable<std::vec::IntoIter<Extent>>,
    stream: Stream,
    position: u64,
    /// The bytes just before `position` that the next extent shares with earlier ones.
    kept: Vec<u8>,
}

impl Reader {
    /// The file's bytes from the start of `range` to at least its end. Past the file's end they are zeros, as in QEMU.
    fn take(&mut self, range: Range<u64>, pool: &Pool) -> Result<Buffer> {
        self.stream.skip(range.start.saturating_sub(self.position))?;
        self.position = self.position.max(range.end);
        let mut data = pool.take((self.position - range.start) as usize);
        let (old, new) = data.split_at_mut(self.kept.len());
        old.copy_from_slice(&self.kept);
        let count = fill(&mut self.stream, new)?;
        new[count..].fill(0);

        let next =
            self.extents.peek().map_or(self.position, |next| next.in_file.min(self.position));
        self.kept.clear();
        self.kept.extend_from_slice(&data[(next - range.start) as usize..]);
        Ok(data)
    }
}

impl Pieces for Reader {
    fn next(&mut self, pool: &Pool) -> Result<Option<Piece>> {
        let header = self.header;
        let Some(first) = self.extents.next() else {
            return self.stream.skip(u64::MAX).map(|()| None);
        };
        let mut on_disk = first.on_disk..first.disk_end(&header);
        if !first.compressed {
            let mut data = self.take(first.in_file..first.file_end(), pool)?;
            data.truncate((on_disk.end - on_disk.start) as usize);
            return Ok(Some(Piece::Plain { offset: first.on_disk, data }));
        }

        // Clusters that follow each other on the disk become one write.
        let within_batch = |extent: &Extent| {
            (extent.in_file - first.in_file) as usize..(extent.file_end() - first.in_file) as usize
        };
        let mut parts = vec![within_batch(&first)];
        let mut file_end = first.file_end();
        while let Some(extent) = self.extents.next_if(|next| {
            next.compressed
                && next.on_disk == on_disk.end
                && !next.on_disk.is_multiple_of(PIECE as u64)
                && next.file_end() - first.in_file <= PIECE as u64
        }) {
            parts.push(within_batch(&extent));
            on_disk.end = extent.disk_end(&header);
            file_end = file_end.max(extent.file_end());
        }
        let stored = self.take(first.in_file..file_end, pool)?;
        Ok(Some(Piece::Clusters(Clusters { header, on_disk, stored, parts })))
    }
}

/// Compressed clusters that are neighbours on the disk.
pub(crate) struct Clusters {
    header: Header,
    on_disk: Range<u64>,
    stored: Buffer,
    /// Where each cluster is in `stored`.
    parts: Vec<Range<usize>>,
}

impl Clusters {
    /// The offset on the disk and the bytes.
    pub(crate) fn decode(self, pool: &Pool) -> Result<(u64, Buffer)> {
        let cluster = self.header.cluster_size() as usize;
        let mut data = pool.take(self.parts.len() * cluster);
        let mut inflater = Inflater::new(self.header.codec)?;
        for (part, target) in self.parts.into_iter().zip(data.chunks_mut(cluster)) {
            inflater.inflate(&self.stored[part], target, self.on_disk.start)?;
        }
        data.truncate((self.on_disk.end - self.on_disk.start) as usize);
        Ok((self.on_disk.start, data))
    }
}

enum Inflater {
    Deflate(flate2::Decompress),
    Zstd(zstd::stream::raw::Decoder<'static>),
}

impl Inflater {
    fn new(codec: Codec) -> Result<Self> {
        /// Four times the largest cluster.
        const MAX_WINDOW_LOG: u32 = 23;
        Ok(match codec {
            Codec::Deflate => Self::Deflate(flate2::Decompress::new(false)),
            Codec::Zstd => {
                let mut decoder = zstd::stream::raw::Decoder::new().map_err(Cause::from_stream)?;
                let limit = zstd::zstd_safe::DParameter::WindowLogMax(MAX_WINDOW_LOG);
                decoder.set_parameter(limit).map_err(Cause::from_stream)?;
                Self::Zstd(decoder)
            }
        })
    }

    fn inflate(&mut self, stored: &[u8], cluster: &mut [u8], near: u64) -> Result<()> {
        self.try_inflate(stored, cluster).ok_or_else(|| {
            Cause::Corrupt(format!("a compressed cluster near offset {near} does not decode"))
        })
    }

    /// The input's length is known only to a sector, so decoding ends when the cluster is full.
    fn try_inflate(&mut self, mut stored: &[u8], mut cluster: &mut [u8]) -> Option<()> {
        match self {
            Self::Deflate(state) => {
                state.reset(false);
                state.decompress(stored, cluster, flate2::FlushDecompress::Finish).ok()?;
                (state.total_out() == cluster.len() as u64).then_some(())
            }
            Self::Zstd(state) => {
                state.reinit().ok()?;
                while !cluster.is_empty() {
                    let step = state.run_on_buffers(stored, cluster).ok()?;
                    if step.bytes_read + step.bytes_written == 0 {
                        return None;
                    }
                    stored = &stored[step.bytes_read..];
                    cluster = &mut cluster[step.bytes_written..];
                }
                Some(())
            }
        }
    }
}
