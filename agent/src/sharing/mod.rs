//! Taking an image's chunks from the host before this one, and passing them to the one after. `muster_lifecycle::sharing` says
//! who those are. All of this blocks.

mod relay;
#[cfg(test)]
mod tests;
mod window;
mod wire;

use std::net::IpAddr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_assisted_api::sharing::{Peer, Report};
use muster_writer::{Chunks, Supplier, VerifiedChunk};
use uuid::Uuid;

use self::window::Window;
use self::wire::Upstream;
use crate::locked::locked;

const REPORT: Duration = Duration::from_secs(1);

/// How long a peer may be alive and send no chunk.
const STARVATION: Duration = Duration::from_secs(20);

/// How long a host that has all chunks goes on serving those that its follower lacks.
const FAREWELL: Duration = Duration::from_secs(3);

/// The service, to a host that shares.
pub trait Tracker: Send + 'static {
    /// This host's address on its way there.
    fn own_address(&self) -> anyhow::Result<IpAddr>;

    /// The peer to take from, or none for the service itself.
    fn report(&self, report: &Report) -> anyhow::Result<Option<Peer>>;
}

/// What the fetching thread and the reporting one tell each other.
#[derive(Default)]
struct Shared {
    received: u64,
    /// Since the last report, for chunks or for the follower.
    waited: Duration,
    lost: Option<Uuid>,
    source: Option<Peer>,
    has_reported: bool,
}

struct Membership {
    shared: Arc<Mutex<Shared>>,
    /// Has a report made at once. Dropping it leaves the chain.
    urge: Sender<()>,
    window: Arc<Window>,
    upstream: Option<(Uuid, Upstream, Instant)>,
    /// Whether it takes from the service.
    is_direct: bool,
}

/// It joins the chain when the first chunk is wanted, and so only once the host has leave to write.
pub struct Sharing<T> {
    tracker: Option<T>,
    membership: Option<Membership>,
}

impl<T: Tracker> Sharing<T> {
    pub fn new(tracker: T) -> Self {
        Self { tracker: Some(tracker), membership: None }
    }
}

impl<T: Tracker> Supplier for Sharing<T> {
    fn next(&mut self, chunks: &mut Chunks) -> Result<Option<VerifiedChunk>, muster_writer::Error> {
        if let Some(tracker) = self.tracker.take() {
            let alone =
                |error: &anyhow::Error| tracing::warn!("the image is not shared: {error:#}");
            self.membership = Membership::begin(tracker).inspect_err(alone).ok();
        }
        match &mut self.membership {
            Some(membership) => membership.next(chunks),
            None => chunks.fetch().map(Some),
        }
    }
}

impl Membership {
    fn begin(tracker: impl Tracker) -> anyhow::Result<Self> {
        let (window, (urge, urged)) = (Arc::<Window>::default(), channel());
        let peer = relay::listen(tracker.own_address()?, Arc::clone(&window))?;
        let this = Self {
            shared: Arc::default(),
            urge,
            window: Arc::clone(&window),
            upstream: None,
            is_direct: false,
        };
        let shared = Arc::clone(&this.shared);
        let report = move || keep_reporting(&tracker, peer, &shared, &urged, &window);
        std::thread::Builder::new()
            .name("reports".into())
            .spawn(report)
            .inspect_err(|_| this.window.close())?;
        Ok(this)
    }

    fn next(&mut self, chunks: &mut Chunks) -> Result<Option<VerifiedChunk>, muster_writer::Error> {
        let (start, shared) = (Instant::now(), locked(&self.shared));
        let (source, awaits_answer) =
            (shared.source.clone(), !shared.has_reported || shared.lost.is_some());
        drop(shared);
        let chunk = match source {
            _ if awaits_answer => {
                std::thread::sleep(Duration::from_millis(5));
                None
            }
            None => {
                self.upstream = None;
                if !std::mem::replace(&mut self.is_direct, true) {
                    tracing::info!("the image comes from the service");
                }
                Some(chunks.fetch()?)
            }
            Some(peer) => self.receive(&peer, chunks).unwrap_or_else(|error| {
                tracing::info!("no chunks come from the host at {}: {error:#}", peer.address);
                (self.upstream, locked(&self.shared).lost) = (None, Some(peer.id));
                let _ = self.urge.send(());
                None
            }),
        };
        let news = chunk.as_ref().filter(|chunk| self.window.push((*chunk).clone()));
        if let Some((.., last_chunk)) = self.upstream.as_mut().filter(|_| news.is_some()) {
            *last_chunk = Instant::now();
        }
        let mut shared = locked(&self.shared);
        shared.received += news.map_or(0, |chunk| chunk.bytes().len() as u64);
        shared.waited += start.elapsed();
        Ok(chunk)
    }

    fn receive(
        &mut self,
        peer: &Peer,
        chunks: &mut Chunks,
    ) -> anyhow::Result<Option<VerifiedChunk>> {
        let (_, upstream, last_chunk) = match &mut self.upstream {
            Some(known) if known.0 == peer.id => known,
            other => {
                (*other, self.is_direct) = (None, false);
                chunks.stop_fetching();
                let upstream = Upstream::connect(peer, &self.window.numbers())?;
                tracing::info!("the image comes from the host at {}", peer.address.ip());
                other.insert((peer.id, upstream, Instant::now()))
            }
        };
        anyhow::ensure!(last_chunk.elapsed() < STARVATION, "it has nothing new");
        upstream.receive(chunks)
    }
}

fn keep_reporting(
    tracker: &impl Tracker,
    peer: Peer,
    shared: &Mutex<Shared>,
    urged: &Receiver<()>,
    window: &Window,
) {
    let mut report = Report { peer, received: 0, is_busy: false, lost: None, is_leaving: false };
    let mut last = Instant::now();
    loop {
        let mut state = locked(shared);
        (report.received, report.lost) = (state.received, state.lost);
        report.is_busy = std::mem::take(&mut state.waited)
            < std::mem::replace(&mut last, Instant::now()).elapsed() / 2;
        drop(state);
        let answer = tracker.report(&report);
        let mut state = locked(shared);
        // While the service does not answer, a peer that works is kept.
        state.source =
            answer.unwrap_or_else(|_| state.source.take().filter(|_| report.lost.is_none()));
        state.lost.take_if(|lost| report.lost == Some(*lost));
        state.has_reported = true;
        drop(state);
        if urged.recv_timeout(REPORT) == Err(RecvTimeoutError::Disconnected) {
            break;
        }
    }
    // The service hears first, so that the end of the stream is not taken for a fault.
    window.drain(FAREWELL);
    let _ = tracker.report(&Report { is_leaving: true, ..report });
    window.close();
}
