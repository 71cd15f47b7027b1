//! Opening an image: everything that can be learned and refused before a disk is touched.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::PathBuf;

use crate::buffer::PIECE;
use crate::disk::{MIB, ReadDisk};
use crate::error::{Cause, During, Error, Result};
use crate::format::{Archive, Content, Format, check_size, qcow2, raw, repacked};
use crate::pipeline::{self, Sink};
use crate::source::{BLOCK, LocalFile, Sampler, Samples, Source, Stream, fill, read_up_to};
use crate::table::{self, ImageLayout};
use crate::{Checksum, Fetcher, Job, Location, Phase, Supplier};

/// Which image to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImageRequest {
    /// Where it is.
    pub location: Location,
    /// That of the file as it is published, or [`Repacked::checksum`](crate::Repacked::checksum) for a repacked one.
    pub checksum: Checksum,
    /// A folder for a qcow2 that cannot be read in place, and for the disk in an archive. Without one, such an image is refused.
    pub scratch: Option<PathBuf>,
    /// The most bytes that a spooled qcow2, what is unpacked from an archive, and the chunks of a repacked file, may each take.
    pub space_limit: u64,
}

impl ImageRequest {
    /// A request with no scratch folder and no limit on space.
    pub fn new(location: Location, checksum: Checksum) -> Self {
        Self { location, checksum, scratch: None, space_limit: u64::MAX }
    }
}

/// An image whose format and partition table are understood, ready for [`Image::write`].
pub struct Image {
    pub(crate) content: Content,
    pub(crate) layout: ImageLayout,
    pub(crate) location: Location,
    pub(crate) job: Job,
}

impl Image {
    /// Reads the image's headers. Blocks, so call it from a plain thread. `job` follows the write too.
    pub fn open(request: &ImageRequest, fetcher: &Fetcher, job: &Job) -> Result<Self, Error> {
        job.begin(Phase::Opening, None);
        let opened = Opener { request, job }.open(request.location.open(fetcher, job)?)?;
        Self::of(opened.into_disk()?, request, job)
    }

    /// Like [`Image::open`] for a repacked image, but only its index and its head are read from the request's location. The
    /// other chunks come from `supplier`, which is trusted for nothing.
    pub fn open_supplied(
        request: &ImageRequest,
        supplier: impl Supplier + 'static,
        fetcher: &Fetcher,
        job: &Job,
    ) -> Result<Self, Error> {
        job.begin(Phase::Opening, None);
        let origin = request.location.open(fetcher, job)?;
        Self::of(
            repacked::open_supplied(origin, &request.checksum, Box::new(supplier), job)?,
            request,
            job,
        )
    }

    /// Fetches, verifies and decodes all of it as a write would, and keeps none of it. Blocks.
    pub fn verify(self) -> Result<(), Error> {
        self.job.begin(Phase::Writing, Some(self.expected_size()));
        Ok(check_complete(&self.layout, pipeline::run(self.content, &Nowhere, &self.job)?)?)
    }

    pub(crate) fn of(content: Content, request: &ImageRequest, job: &Job) -> Result<Self, Error> {
        let layout = table::inspect(&content.head).map_err(Cause::from)?;
        let image = Self { content, layout, location: request.location.clone(), job: job.clone() };
        if let Some(size) = image.size() {
            check_complete(&image.layout, size)?;
        }
        Ok(image)
    }

    /// The first MiB, or all of a smaller image. In most formats the checksum confirms it only during the write.
    pub fn head(&self) -> &[u8] {
        &self.content.head
    }

    /// The decoded size, unless the image is a compressed raw one or its server does not tell.
    pub fn size(&self) -> Option<u64> {
        self.content.size
    }

    /// What its partition table tells.
    pub fn layout(&self) -> &ImageLayout {
        &self.layout
    }

    /// Refuses a disk that is too small or has the wrong sector size. [`Image::write`] checks this too.
    pub fn check_fits(&self, disk: &dyn ReadDisk) -> Result<(), Error> {
        self.layout.check_fits(disk.size(), disk.sector_size()).map_err(Cause::from)?;
        let needed = self.content.least_size.max(MIB + u64::from(disk.sector_size()));
        if needed > disk.size() {
            return Err(Cause::TooLarge { image: needed, disk: disk.size() }.into());
        }
        Ok(())
    }

    /// The best guess at the decoded size, for showing progress.
    pub(crate) fn expected_size(&self) -> u64 {
        self.size().unwrap_or(self.content.least_size.max(self.layout.required_bytes))
    }
}

struct Nowhere;

impl Sink for Nowhere {
    fn data(&self, _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn zeros(&self, _: Range<u64>) -> Result<()> {
        Ok(())
    }
}

/// Only the backup GPT may be cut off, as it is made anew anyway.
pub(crate) fn check_complete(layout: &ImageLayout, size: u64) -> Result<()> {
    match layout.partitions.iter().find(|partition| partition.end_bytes() > size) {
        Some(cut) => Err(Cause::Corrupt(format!(
            "it ends after {size} bytes, before partition {} does",
            cut.number
        ))),
        None => Ok(()),
    }
}

/// What a file turned out to be.
pub(crate) enum Opened {
    Disk(Content),
    /// With its bytes, decompressed. They end without an error only if the checksum matched.
    Archive(Archive, Box<dyn Read + Send>),
}

impl Opened {
    pub(crate) fn into_disk(self) -> Result<Content> {
        match self {
            Self::Disk(content) => Ok(content),
            Self::Archive(archive, _) => Err(Cause::Unsupported(format!(
                "it is {}; unpack it and use the disk image inside",
                archive.name()
            ))),
        }
    }
}

pub(crate) struct Opener<'a> {
    pub(crate) request: &'a ImageRequest,
    pub(crate) job: &'a Job,
}

impl Opener<'_> {
    pub(crate) fn open(&self, mut source: Box<dyn Source>) -> Result<Opened> {
        let checksum = &self.request.checksum;
        let prefix = read_up_to(&mut source, BLOCK)?;
        let length = source.length();
        let content = match Format::of(&prefix)? {
            Format::Repacked => repacked::open(
                Stream::start(prefix, source, None, Samples::default())?,
                length,
                checksum,
            ),
            Format::Raw => {
                let mut stream = self.stream(prefix, source)?;
                let head = read_up_to(&mut stream, PIECE)?;
                Ok(raw::open(head, Box::new(stream), length.map(check_size).transpose()?, 0))
            }
            Format::Qcow2 => {
                qcow2::check_header(&prefix)?;
                self.check_if_local(source.as_mut())?;
                let in_place = source
                    .read_range(&mut [0], 0)
                    .and_then(|()| Sampler::new(source.as_mut()).map(drop));
                source.rewind();
                match in_place {
                    Err(Cause::NeedsScratch(why)) => {
                        self.spool(self.stream(Vec::new(), source)?, length, why)
                    }
                    other => other.and_then(|()| qcow2::open(source, Some(checksum.clone()))),
                }
            }
            Format::Compressed(compression) => {
                let least_size = compression.least_size(&prefix);
                let decoder = compression.decoder(self.stream(prefix, source)?)?;
                return self.open_decompressed(decoder, least_size);
            }
            Format::Archive(archive) => {
                return Ok(Opened::Archive(archive, Box::new(self.stream(prefix, source)?)));
            }
        };
        content.map(Opened::Disk)
    }

    pub(crate) fn open_decompressed(
        &self,
        mut decoder: Box<dyn Read + Send>,
        least_size: u64,
    ) -> Result<Opened> {
        let head = read_up_to(&mut decoder, PIECE)?;
        match Format::of(&head)? {
            Format::Raw => Ok(Opened::Disk(raw::open(head, decoder, None, least_size))),
            Format::Qcow2 => {
                qcow2::check_header(&head)?;
                self.spool(
                    io::Cursor::new(head).chain(decoder),
                    None,
                    "the image is a qcow2 compressed as a whole",
                )
                .map(Opened::Disk)
            }
            Format::Archive(archive) => {
                Ok(Opened::Archive(archive, Box::new(io::Cursor::new(head).chain(decoder))))
            }
            Format::Repacked | Format::Compressed(_) => {
                Err(Cause::Unsupported("it is compressed twice; decompress it once".into()))
            }
        }
    }

    /// The whole file, of which `prefix` was read already, checked against the checksum.
    fn stream(&self, mut prefix: Vec<u8>, mut source: Box<dyn Source>) -> Result<Stream> {
        if self.check_if_local(source.as_mut())? {
            prefix.clear();
        }
        Stream::start(prefix, source, Some(self.request.checksum.clone()), Samples::default())
    }

    /// A local file is cheap to read twice, so its wrong checksum need not cost a disk. Returns whether it was rewound.
    fn check_if_local(&self, source: &mut dyn Source) -> Result<bool> {
        if self.request.location.path().is_none() {
            return Ok(false);
        }
        self.job.begin(Phase::Checking, source.length());
        let mut verifier = self.request.checksum.verifier();
        source.rewind();
        self.for_each_block(source, |block| {
            verifier.update(block);
            Ok(())
        })?;
        source.rewind();
        verifier.finish().map(|()| true)
    }

    /// Copies a qcow2 to a file that has no name, and so vanishes however this process ends.
    fn spool(
        &self,
        mut input: impl Read,
        length: Option<u64>,
        why: &'static str,
    ) -> Result<Content> {
        let folder = self.request.scratch.as_ref().ok_or(Cause::NeedsScratch(why))?;
        let action = format!("keep the image in {}", folder.display());
        let mut file = tempfile::tempfile_in(folder).during(&action)?;
        self.job.begin(Phase::Spooling, length);
        let limit = self.request.space_limit;
        let mut room = limit;
        self.for_each_block(&mut input, |block| {
            room = room.checked_sub(block.len() as u64).ok_or(Cause::SpaceLimit(limit))?;
            file.write_all(block).during(&action)
        })?;
        qcow2::open(Box::new(LocalFile::new(file)?), None)
    }

    fn for_each_block(
        &self,
        input: &mut dyn Read,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut block = vec![0; BLOCK];
        while let count @ 1.. = fill(input, &mut block)? {
            self.job.check()?;
            take(&block[..count])?;
            self.job.advance(count as u64);
        }
        Ok(())
    }
}
