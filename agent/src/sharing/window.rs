//! The latest chunks that a host has got, for the host after it. This bounds the memory that sharing takes.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use muster_writer::VerifiedChunk;

use crate::locked::locked;

const MAX_BYTES: usize = 32 << 20;
pub(super) const MAX_CHUNKS: usize = 1024;

/// The longest that a host waits for its follower, so that a disk's hiccup loses nothing.
const MAX_CREDIT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    chunks: VecDeque<VerifiedChunk>,
    bytes: usize,
    /// How many chunks have left the window.
    first: u64,
    /// For each follower, how many chunks come before its next.
    followers: HashMap<u64, u64>,
    is_closed: bool,
    /// How long it may still wait for followers, and since when it has earned more.
    credit: Option<(Duration, Instant)>,
}

impl State {
    /// Where a follower begins, with room to fall behind.
    fn middle(&self) -> u64 {
        let mut bytes = 0;
        let recent = self.chunks.iter().rev().take(MAX_CHUNKS / 2).take_while(|chunk| {
            bytes += chunk.bytes().len();
            bytes <= MAX_BYTES / 2
        });
        self.end() - recent.count() as u64
    }

    fn end(&self) -> u64 {
        self.first + self.chunks.len() as u64
    }

    fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES || self.chunks.len() >= MAX_CHUNKS
    }
}

#[derive(Default)]
pub(super) struct Window {
    state: Mutex<State>,
    changed: Condvar,
}

/// What a follower is to be sent.
pub(super) enum Next {
    Chunk(VerifiedChunk),
    NothingYet,
    End,
}

impl Window {
    fn wait(
        &self,
        limit: Duration,
        is_waiting: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        self.changed
            .wait_timeout_while(locked(&self.state), limit, is_waiting)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    pub(super) fn numbers(&self) -> Vec<usize> {
        locked(&self.state).chunks.iter().map(VerifiedChunk::number).collect()
    }

    /// Says whether the chunk is new here. One that is not must go no further, or it could go round for ever.
    ///
    /// A slow follower holds this up for a third of the time at most, and then misses chunks.
    pub(super) fn push(&self, chunk: VerifiedChunk) -> bool {
        let (state, start) = (locked(&self.state), Instant::now());
        if state.chunks.iter().any(|it| it.number() == chunk.number()) {
            return false;
        }
        let credit = state
            .credit
            .map_or(MAX_CREDIT, |(left, since)| MAX_CREDIT.min(left + (start - since) / 2));
        drop(state);
        let mut state = self
            .wait(credit, |it| it.is_full() && it.followers.values().any(|next| *next <= it.first));
        state.credit = Some((credit.saturating_sub(start.elapsed()), Instant::now()));
        while state.is_full() {
            state.bytes -= state.chunks.pop_front().map_or(0, |oldest| oldest.bytes().len());
            state.first += 1;
        }
        state.bytes += chunk.bytes().len();
        state.chunks.push_back(chunk);
        self.changed.notify_all();
        true
    }

    /// Waits at most `limit` for the follower's next chunk.
    pub(super) fn next(&self, follower: u64, limit: Duration) -> Next {
        let mut state = locked(&self.state);
        let known = state.followers.get(&follower).filter(|next| **next >= state.first);
        let next = known.copied().unwrap_or_else(|| state.middle());
        state.followers.insert(follower, next);
        drop(state);
        let mut state = self.wait(limit, |it| next >= it.end() && !it.is_closed);
        match next
            .checked_sub(state.first)
            .and_then(|place| state.chunks.get(place as usize))
            .cloned()
        {
            Some(chunk) => {
                state.followers.insert(follower, next + 1);
                self.changed.notify_all();
                Next::Chunk(chunk)
            }
            None if state.is_closed => Next::End,
            None => Next::NothingYet,
        }
    }

    pub(super) fn forget(&self, follower: u64) {
        locked(&self.state).followers.remove(&follower);
        self.changed.notify_all();
    }

    /// Waits at most `limit` until the followers have been given everything.
    pub(super) fn drain(&self, limit: Duration) {
        drop(self.wait(limit, |it| it.followers.values().any(|next| *next < it.end())));
    }

    pub(super) fn close(&self) {
        locked(&self.state).is_closed = true;
        self.changed.notify_all();
    }

    pub(super) fn is_closed(&self) -> bool {
        locked(&self.state).is_closed
    }
}
