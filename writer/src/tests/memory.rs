//! A device in memory that is strict about alignment, fails on cue, and records what a power cut could lose.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};

use crate::ConfirmedDisk;
use crate::device::medium::Medium;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// One call fails, a write after taking half of its data.
    FailsOnce,
    /// This call and all after it fail.
    Dies,
    /// From here on every transfer is short.
    Shortens,
    Interrupted,
    /// A write is acknowledged and dropped.
    LosesWrite,
    /// A write lands with one bit wrong.
    FlipsBit,
}

#[derive(Clone)]
pub(super) enum Event {
    Write(usize, Vec<u8>),
    Sync,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) bytes: Vec<u8>,
    pub(super) events: Vec<Event>,
    pub(super) calls: usize,
    pub(super) bytes_read: usize,
    /// With the number of the call that it strikes.
    pub(super) fault: Option<(usize, Fault)>,
}

#[derive(Clone)]
pub(super) struct Memory {
    pub(super) state: Arc<Mutex<State>>,
    sector_size: usize,
    can_zero: bool,
}

impl Memory {
    pub(super) fn new(bytes: Vec<u8>, sector_size: usize, can_zero: bool) -> Self {
        Self {
            state: Arc::new(Mutex::new(State { bytes, ..State::default() })),
            sector_size,
            can_zero,
        }
    }

    pub(super) fn disk(&self) -> ConfirmedDisk {
        let size = self.state.lock().unwrap().bytes.len() as u64;
        ConfirmedDisk::on(Box::new(self.clone()), "memory".into(), size, self.sector_size as u32)
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        self.state.lock().unwrap().bytes.clone()
    }

    /// How much of a transfer happens.
    fn extent(&self, bytes: &[u8], offset: u64, fault: Option<Fault>) -> usize {
        for value in [offset as usize, bytes.len(), bytes.as_ptr().addr()] {
            assert!(value.is_multiple_of(self.sector_size), "an unaligned transfer");
        }
        match fault {
            Some(Fault::Dies | Fault::Interrupted) => 0,
            Some(Fault::Shortens | Fault::FailsOnce) => {
                (bytes.len() / 2).next_multiple_of(self.sector_size)
            }
            _ => bytes.len(),
        }
    }
}

impl State {
    fn next_call(&mut self) -> Option<Fault> {
        let call = self.calls;
        self.calls += 1;
        let (at, fault) = self.fault?;
        (call == at || call > at && matches!(fault, Fault::Dies | Fault::Shortens)).then_some(fault)
    }

    fn store(&mut self, offset: u64, data: Vec<u8>) {
        self.bytes[offset as usize..][..data.len()].copy_from_slice(&data);
        self.events.push(Event::Write(offset as usize, data));
    }
}

fn outcome<T>(fault: Option<Fault>, value: T) -> io::Result<T> {
    match fault {
        Some(Fault::FailsOnce | Fault::Dies) => Err(rustix::io::Errno::IO.into()),
        Some(Fault::Interrupted) => Err(io::ErrorKind::Interrupted.into()),
        _ => Ok(value),
    }
}

impl Medium for Memory {
    fn alignment(&self) -> usize {
        self.sector_size
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut state = self.state.lock().unwrap();
        let fault = state.next_call();
        let count = self.extent(buffer, offset, fault);
        buffer[..count].copy_from_slice(&state.bytes[offset as usize..][..count]);
        state.bytes_read += count;
        outcome(fault, count)
    }

    fn write(&self, data: &[u8], offset: u64) -> io::Result<usize> {
        let mut state = self.state.lock().unwrap();
        let fault = state.next_call();
        let count = self.extent(data, offset, fault);
        let mut landed = data[..count].to_vec();
        match fault {
            Some(Fault::LosesWrite) => landed.clear(),
            Some(Fault::FlipsBit) => landed[count / 2] ^= 4,
            _ => {}
        }
        state.store(offset, landed);
        outcome(fault, count)
    }

    fn offload_zeroing(&self, range: Range<u64>) -> io::Result<bool> {
        let mut state = self.state.lock().unwrap();
        outcome(state.next_call(), ())?;
        if self.can_zero {
            state.store(range.start, vec![0; (range.end - range.start) as usize]);
        }
        Ok(self.can_zero)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        outcome(state.next_call(), ())?;
        state.events.push(Event::Sync);
        Ok(())
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
