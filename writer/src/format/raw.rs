//! A disk's bytes as they are.

use std::io::Read;

use super::{Content, Piece, Pieces, check_size};
use crate::buffer::{PIECE, Pool, is_zero};
use crate::error::Result;
use crate::source::fill;

/// Zeros are handed on in runs of up to this size: few calls to the device, and still steady progress.
const LONGEST_RUN: u64 = 64 << 20;

/// `rest` is what follows `head`.
pub(crate) fn open(
    head: Vec<u8>,
    rest: Box<dyn Read + Send>,
    size: Option<u64>,
    least_size: u64,
) -> Content {
    let pieces = Box::new(Raw { input: rest, offset: head.len() as u64, after_zeros: None });
    Content { head, size, least_size: size.unwrap_or(least_size), holes: Vec::new(), pieces }
}

struct Raw {
    input: Box<dyn Read + Send>,
    offset: u64,
    after_zeros: Option<Piece>,
}

impl Pieces for Raw {
    fn next(&mut self, pool: &Pool) -> Result<Option<Piece>> {
        let mut zeros = self.offset..self.offset;
        while self.after_zeros.is_none() && zeros.end - zeros.start < LONGEST_RUN {
            let mut data = pool.take(PIECE);
            let count = fill(&mut self.input, &mut data)?;
            if count == 0 {
                break;
            }
            data.truncate(count);
            let offset = self.offset;
            self.offset = check_size(offset + count as u64)?;
            if is_zero(&data) {
                zeros.end = self.offset;
            } else {
                self.after_zeros = Some(Piece::Plain { offset, data });
            }
        }
        Ok(if zeros.is_empty() { self.after_zeros.take() } else { Some(Piece::Zeros(zeros)) })
    }
}
