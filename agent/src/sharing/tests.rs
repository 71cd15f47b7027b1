//! Real hosts' code on loopback, with the real chain, writing real files, among peers that fail.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use muster_assisted_api::config::Secret;
use muster_lifecycle::sharing::Chain;
use muster_writer::{
    Checksum, ConfirmedDisk, Fetcher, Image, ImageRequest, Job, Location, ReadBack, repack,
};

use super::*;

/// More than a window holds.
const MIB: usize = 40;

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.0 ^ (self.0 >> 32)
    }
}

fn make_image(folder: &Path) -> (Vec<u8>, ImageRequest) {
    let mut random = Random(1);
    let noise = Vec::from_iter((0..1 << 17).flat_map(|_| random.next().to_le_bytes()));
    let mut image = vec![0; 1 << 20];
    image[446..462].copy_from_slice(b"\x80\0\0\0\x83\0\0\0\0\x08\0\0\0\x08\0\0");
    image[510..512].copy_from_slice(b"\x55\xaa");
    (1..MIB).for_each(|turn| image.extend([&noise[turn..], &noise[..turn]].concat()));
    let (raw, packed) = (folder.join("os.raw"), folder.join("os.repacked"));
    std::fs::write(&raw, &image).unwrap();
    let sum = std::process::Command::new("sha256sum").arg(&raw).output().unwrap().stdout;
    let sum: Checksum = format!("sha256:{}", str::from_utf8(&sum[..64]).unwrap()).parse().unwrap();
    let request = ImageRequest::new(Location::local(raw), sum);
    let facts = repack(&request, &packed, &Fetcher::standard(None).unwrap(), &Job::new()).unwrap();
    (image, ImageRequest::new(Location::local(packed), facts.checksum))
}

#[derive(Clone, Default)]
struct Service {
    chain: Arc<Mutex<Chain>>,
    host: String,
    /// How often a host was sent to a peer.
    referrals: Arc<AtomicUsize>,
}

impl Tracker for Service {
    fn own_address(&self) -> anyhow::Result<IpAddr> {
        Ok(Ipv4Addr::LOCALHOST.into())
    }

    fn report(&self, report: &Report) -> anyhow::Result<Option<Peer>> {
        let source =
            self.chain.lock().unwrap().report(&self.host, "", report.clone(), Instant::now());
        Ok(source.inspect(|_| _ = self.referrals.fetch_add(1, Ordering::Relaxed)))
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Unreachable,
    Mute,
    Noise,
    /// With a chunk's number and length.
    WrongChunk,
    AbsentChunk,
    /// It says that it is alive and well, and sends no chunk.
    Idle,
    Trickle,
}

const FAULTS: [Fault; 7] = [
    Fault::Unreachable,
    Fault::Mute,
    Fault::Noise,
    Fault::WrongChunk,
    Fault::AbsentChunk,
    Fault::Idle,
    Fault::Trickle,
];

/// Stays in the chain for as long as `alive` is held.
fn play_bad_peer(service: Service, fault: Fault, alive: &Arc<()>) {
    let (listener, (certificate, tls)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), wire::identity().unwrap());
    let peer = Peer {
        id: Uuid::new_v4(),
        address: listener.local_addr().unwrap(),
        certificate,
        key: Secret::generate(),
    };
    let mut report = Report { peer, received: 0, is_busy: false, lost: None, is_leaving: false };
    service.report(&report).unwrap();
    let alive = Arc::downgrade(alive);
    std::thread::spawn(move || {
        while alive.strong_count() > 0 {
            report.received += 50 << 20;
            service.report(&report).unwrap();
            std::thread::sleep(REPORT);
        }
    });
    let answer = move |mut socket: TcpStream| -> std::io::Result<()> {
        match fault {
            Fault::Mute => return socket.read_to_end(&mut Vec::new()).map(drop),
            Fault::Noise => return socket.write_all(&[7; 999]),
            _ => {}
        }
        let mut stream = rustls::StreamOwned::new(
            rustls::ServerConnection::new(Arc::clone(&tls)).unwrap(),
            socket,
        );
        stream.read_exact(&mut [0; 68])?;
        loop {
            match fault {
                Fault::WrongChunk => {
                    stream.write_all(&[[0, 0, 0, 5].as_slice(), &[9; 2 << 20]].concat())?
                }
                Fault::AbsentChunk => stream.write_all(&[255; 4])?,
                Fault::Trickle => stream.write_all(&[0, 0, 0, 5])?,
                _ => stream.write_all(&[0; 4])?,
            }
            std::thread::sleep(Duration::from_millis(300));
        }
    };
    if !matches!(fault, Fault::Unreachable) {
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|socket| drop(answer(socket)))
        });
    }
}

/// Counts what a host takes from the service.
struct Counting(Sharing<Service>, Arc<AtomicUsize>, Duration);

impl Supplier for Counting {
    fn next(&mut self, chunks: &mut Chunks) -> Result<Option<VerifiedChunk>, muster_writer::Error> {
        let chunk = self.0.next(chunks)?;
        if chunk.is_some() && self.0.membership.as_ref().is_some_and(|it| it.upstream.is_none()) {
            self.1.fetch_add(1, Ordering::Relaxed);
            // The service's link.
            std::thread::sleep(self.2);
        }
        Ok(chunk)
    }
}

/// Gives how many chunks the service has sent.
fn install(seed: u64, hosts: usize, faults: &[Fault], kills: bool) -> usize {
    let (folder, mut random, alive) = (tempfile::tempdir().unwrap(), Random(seed), Arc::new(()));
    let ((image, request), service, sent) =
        (make_image(folder.path()), Service::default(), Arc::<AtomicUsize>::default());
    let named = |host: String| Service { host, ..service.clone() };
    let places =
        Vec::from_iter(faults.iter().map(|fault| (random.next() as usize % hosts, *fault)));
    let victim = kills.then(|| random.next() as usize % hosts);
    std::thread::scope(|scope| {
        for host in 0..hosts {
            for (_, fault) in places.iter().filter(|(place, _)| *place == host) {
                play_bad_peer(named(format!("{fault:?}")), *fault, &alive);
            }
            let (path, job, fetcher) = (
                folder.path().join(host.to_string()),
                Job::new(),
                Fetcher::standard(None).unwrap(),
            );
            std::fs::write(&path, vec![0xaa; (MIB + 1) << 20]).unwrap();
            let supplier = Counting(
                Sharing::new(named(host.to_string())),
                Arc::clone(&sent),
                Duration::from_millis(100),
            );
            let opened = Image::open_supplied(&request, supplier, &fetcher, &job).unwrap();
            if victim == Some(host) {
                let after = Duration::from_millis(random.next() % 2000);
                scope.spawn(move || (std::thread::sleep(after), job.cancel()));
            }
            let image = &image;
            scope.spawn(move || {
                let disk = ConfirmedDisk::open(&path, |_, _| Ok(())).unwrap();
                let written = opened.write(disk, ReadBack::TablesOnly).and_then(|it| it.seal());
                if victim != Some(host) {
                    written.unwrap();
                    assert!(
                        std::fs::read(&path).unwrap()[..image.len()] == image[..],
                        "seed {seed}, host {host}"
                    );
                }
            });
            std::thread::sleep(Duration::from_millis(random.next() % 400));
        }
    });
    assert!(service.referrals.load(Ordering::Relaxed) >= hosts - 1);
    sent.load(Ordering::Relaxed)
}

#[test]
fn hosts_that_join_one_after_another_all_get_the_image_for_few_copies() {
    let sent = install(1, 6, &[], false);
    assert!((MIB - 1..3 * MIB).contains(&sent), "{sent}");
}

#[test]
fn installs_end_byte_exact_among_peers_that_die_stall_and_lie() {
    std::thread::scope(|scope| {
        for (seed, faults) in (1..).zip(FAULTS.chunks(3)) {
            scope.spawn(move || install(seed, 4, faults, true));
        }
    });
}

#[test]
fn only_who_has_the_key_is_sent_anything() {
    let window = Arc::<Window>::default();
    let peer = relay::listen(Ipv4Addr::LOCALHOST.into(), Arc::clone(&window)).unwrap();
    struct Asking(Peer, Sender<bool>);
    impl Supplier for Asking {
        fn next(
            &mut self,
            chunks: &mut Chunks,
        ) -> Result<Option<VerifiedChunk>, muster_writer::Error> {
            let heard = Upstream::connect(&self.0, &[]).and_then(|mut it| it.receive(chunks));
            self.1.send(heard.is_ok()).unwrap();
            Err(muster_writer::Cause::Cancelled.into())
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (_, request) = make_image(folder.path());
    let is_heard = |peer: Peer| {
        let (tell, told) = channel();
        let opened = Image::open_supplied(
            &request,
            Asking(peer, tell),
            &Fetcher::standard(None).unwrap(),
            &Job::new(),
        );
        assert!(opened.unwrap().verify().is_err());
        told.recv().unwrap()
    };
    assert!(is_heard(peer.clone()));
    assert!(!is_heard(Peer { key: Secret::generate(), ..peer.clone() }));
    assert!(!is_heard(Peer { certificate: wire::identity().unwrap().0, ..peer }));
    window.close();
}
