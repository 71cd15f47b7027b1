//! Whatever breaks, the outcome is the exact image, or a named error and a disk that does not boot.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::lab::{IMAGE, IMAGE_SIZE, Lab, MIB, OLD, has_no_table, install};
use super::memory::{Event, Fault, Memory};
use super::server::{Reply, Server};
use crate::{Cause, Checksum, DiskState, Error, ImageRequest};

/// The image in each format, with the checksum that trusts it.
static FILES: LazyLock<Vec<(Vec<u8>, Checksum)>> = LazyLock::new(|| {
    let lab = Lab::new();
    lab.shell("gzip -k1 raw; xz -k0 raw; bzip2 -k1 raw; zstd -q raw");
    lab.shell("qemu-img convert -O qcow2 -o cluster_size=4k raw plain; qemu-img convert -c -O qcow2 raw deflate");
    let facts = lab.repack(&lab.request("raw")).unwrap();
    let names = ["raw", "raw.gz", "raw.xz", "raw.bz2", "raw.zst", "plain", "deflate"];
    let files = names.map(|name| (lab.get(name), lab.request(name).checksum));
    files.into_iter().chain([(lab.get("repacked"), facts.checksum)]).collect()
});

/// A disk that boots something else.
static BEFORE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let lab = Lab::empty();
    lab.put("disk", &vec![OLD; IMAGE_SIZE]);
    lab.shell("sgdisk -o -n 1:0:+1M -n 2:0:0 disk");
    lab.get("disk")
});

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Default::default()
    }
}

fn run(server: &Server, checksum: &Checksum, memory: &Memory) -> Result<(), Error> {
    install(&ImageRequest::new(server.request(&[]).location, checksum.clone()), memory.disk())
}

#[track_caller]
fn assert_safe(outcome: &Result<(), Error>, memory: &Memory) {
    let disk = memory.bytes();
    let Err(error) = outcome else {
        return assert!(disk == *IMAGE, "success with other bytes than the image's");
    };
    match error.disk_state() {
        DiskState::Untouched => assert!(disk == *BEFORE, "{error}"),
        DiskState::Unbootable => assert!(has_no_table(&disk), "{error}"),
        DiskState::Unknown => assert_no_mixture_boots(&disk),
    }
}

/// A first sector or a GPT header may be there only with all of the data that goes with it.
#[track_caller]
fn assert_no_mixture_boots(disk: &[u8]) {
    let body = MIB..IMAGE_SIZE - 512;
    for sector in [0..512, 512..1024, IMAGE_SIZE - 512..IMAGE_SIZE] {
        for whole in [&*BEFORE, &*IMAGE] {
            if disk[sector.clone()] == whole[sector.clone()]
                && BEFORE[sector.clone()] != IMAGE[sector.clone()]
            {
                assert!(
                    disk[body.clone()] == whole[body.clone()],
                    "{sector:?} is there without its data"
                );
            }
        }
    }
    assert!(
        disk[..512] != IMAGE[..512] || disk == *IMAGE || disk[body.clone()] == BEFORE[body],
        "a mixture boots"
    );
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn cut_connections_cost_nothing(format: Index, cuts: [Index; 3], can_zero: bool) {
        let (file, checksum) = format.get(&FILES);
        let server = Server::start(move |request| {
            let reply = Reply::ranged(file, request);
            // Cuts fall on every other request, so that they also reach a qcow2's tables and its pass in order.
            match cuts.get(request.number / 2).filter(|_| request.number % 2 == 0) {
                Some(cut) => reply.cut_after(cut.index(file.len()) >> request.number),
                None => reply,
            }
        });
        let memory = Memory::new(BEFORE.clone(), 512, can_zero);
        let outcome = run(&server, checksum, &memory);
        assert_safe(&outcome, &memory);
        outcome.unwrap();
    }
}

proptest! {
    #![proptest_config(seeded(160))]

    #[test]
    fn a_truncated_or_corrupted_image_never_boots(format: Index, at: Index, nearer in 0..12, flip: u8, truncate: bool) {
        let (file, checksum) = format.get(&FILES);
        let mut damaged = file.clone();
        // Headers and tables are small and near the start, and deserve their share of the damage.
        let at = at.index(file.len()) >> nearer;
        if truncate { damaged.truncate(at) } else { damaged[at] ^= flip.max(1) }
        let memory = Memory::new(BEFORE.clone(), 512, true);
        let outcome = run(&Server::of(damaged), checksum, &memory);
        assert_safe(&outcome, &memory);
        let error = outcome.unwrap_err();
        prop_assert_ne!(error.disk_state(), DiskState::Unknown);
        prop_assert!(!error.is_retryable(), "{}", error);
    }

    #[test]
    fn a_power_cut_leaves_no_mixture_that_boots(can_zero: bool, at: Index, survivors: u64) {
        static HISTORIES: LazyLock<[Vec<Event>; 2]> = LazyLock::new(|| [false, true].map(|can_zero| {
            let memory = Memory::new(BEFORE.clone(), 512, can_zero);
            run(&Server::of(IMAGE.clone()), &FILES[0].1, &memory).unwrap();
            memory.state.lock().unwrap().events.clone()
        }));
        let history = &HISTORIES[usize::from(can_zero)];
        prop_assert!(matches!(history.last(), Some(Event::Sync)));
        let happened = &history[..=at.index(history.len())];
        let durable = happened.iter().rposition(|event| matches!(event, Event::Sync)).unwrap_or(0);
        let mut disk = BEFORE.clone();
        for (number, event) in happened.iter().enumerate() {
            if let Event::Write(offset, data) = event && (number < durable || survivors >> (number % 64) & 1 == 1) {
                disk[*offset..][..data.len()].copy_from_slice(data);
            }
        }
        assert_no_mixture_boots(&disk);
    }

    #[test]
    fn a_faulty_device_is_survived_or_reported(
        format in select(vec![0, 4, 6, 7]),
        fault in select(vec![Fault::FailsOnce, Fault::Dies, Fault::Shortens, Fault::Interrupted, Fault::LosesWrite, Fault::FlipsBit]),
        at in 0..80_usize,
        can_zero: bool,
    ) {
        let (file, checksum) = &FILES[format];
        let memory = Memory::new(BEFORE.clone(), 512, can_zero);
        memory.state.lock().unwrap().fault = Some((at, fault));
        let outcome = run(&Server::of(file.clone()), checksum, &memory);
        assert_safe(&outcome, &memory);
        if let Err(error) = outcome {
            prop_assert_ne!(fault, Fault::Shortens);
            prop_assert!(error.disk_state() != DiskState::Unknown || fault == Fault::Dies);
            prop_assert!(matches!(error.cause(), Cause::Io { .. } | Cause::ReadBack { .. }), "{}", error);
        }
    }
}

/// The random cases could miss the one call that matters, such as the write of the first sector.
#[test]
fn every_single_call_to_the_device_may_go_wrong() {
    let server = Server::of(FILES[7].0.clone());
    for fault in [Fault::FailsOnce, Fault::LosesWrite, Fault::FlipsBit] {
        let mut failures = 0;
        for at in 0.. {
            let memory = Memory::new(BEFORE.clone(), 512, false);
            memory.state.lock().unwrap().fault = Some((at, fault));
            let outcome = run(&server, &FILES[7].1, &memory);
            assert_safe(&outcome, &memory);
            failures += usize::from(outcome.is_err());
            if memory.state.lock().unwrap().calls <= at {
                break;
            }
        }
        assert!(failures > 5, "{fault:?}");
    }
}
