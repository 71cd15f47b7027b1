//! Where an image's bytes come from.

mod fetcher;
mod file;
mod http;
mod location;
mod stream;
mod transport;

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use fetcher::Fetcher;
pub(crate) use file::LocalFile;
pub use location::Location;
pub(crate) use stream::{BLOCK, Sampler, Samples, Stream};
pub use transport::{SendError, Sending, Transport};

use crate::error::{Cause, Result};

/// A file that is read from start to end. Its read errors carry a [`Cause`].
pub(crate) trait Source: Read + Send {
    /// The size in bytes, where the server tells it.
    fn length(&self) -> Option<u64>;

    /// Goes to `position`, and need not be able to read beyond `end`.
    fn select(&mut self, position: u64, end: Option<u64>);

    /// Goes back to the start.
    fn rewind(&mut self) {
        self.select(0, None);
    }

    /// Fills `buffer` from `offset`. The source must be rewound before it is read in order again.
    fn read_range(&mut self, buffer: &mut [u8], offset: u64) -> Result<()>;

    /// A flag which, once set, makes a read that is waiting on another thread give up.
    fn abandon_flag(&self) -> Arc<AtomicBool> {
        Arc::default()
    }
}

/// Reads until `buffer` is full or the input ends, and returns the count.
pub(crate) fn fill(reader: &mut (impl Read + ?Sized), buffer: &mut [u8]) -> Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(Cause::from_stream(error)),
        }
    }
    Ok(filled)
}

/// Fills all of `buffer`, which is to hold `what`.
pub(crate) fn fill_exactly(
    reader: &mut (impl Read + ?Sized),
    buffer: &mut [u8],
    what: &str,
) -> Result<()> {
    if fill(reader, buffer)? < buffer.len() {
        return Err(Cause::Corrupt(format!("it ends within {what}")));
    }
    Ok(())
}

/// The next `length` bytes, or fewer if the input ends.
pub(crate) fn read_up_to(reader: &mut (impl Read + ?Sized), length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let count = fill(reader, &mut bytes)?;
    bytes.truncate(count);
    Ok(bytes)
}
