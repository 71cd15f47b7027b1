//! The repacked format.

use super::lab::{IMAGE, IMAGE_SIZE, Lab, MIB, OLD};
use super::server::{Reply, Server};
use crate::{Cause, ImageRequest, Repacked};

fn request(server: &Server, facts: &Repacked) -> ImageRequest {
    ImageRequest::new(server.request(&[]).location, facts.checksum.clone())
}

#[test]
fn a_repacked_image_installs_as_its_source_does() {
    let lab = Lab::new();
    lab.shell("qemu-img convert -c -O qcow2 -o cluster_size=4k raw qcow2; zstd -q raw qcow2");
    lab.shell("qemu-img convert -c -O qcow2 -o cluster_size=2M raw large");
    for name in ["raw", "raw.zst", "qcow2", "qcow2.zst", "large"] {
        let source = lab.request(name);
        let facts = lab.repack(&source).unwrap();
        let file = lab.get("repacked");
        assert_eq!((facts.image_size, facts.file_size), (IMAGE_SIZE as u64, file.len() as u64));
        assert_eq!(facts.image_checksum, source.checksum);
        assert_eq!(Repacked::read(&lab.path("repacked")).unwrap(), facts);
        assert!(file.len() < MIB);
        lab.assert_installs(&request(&Server::start(move |_| Reply::whole(&file)), &facts));
    }
}

#[test]
fn one_image_repacks_to_the_same_bytes_however_it_arrives() {
    let lab = Lab::new();
    lab.shell("qemu-img convert -c -O qcow2 -o cluster_size=4k raw qcow2");
    for name in ["raw", "qcow2"] {
        lab.repack(&lab.request(name)).unwrap();
        let first = lab.get("repacked");
        for ranges in [true, false] {
            let file = lab.get(name);
            let server = Server::start(move |request| match ranges {
                true => Reply::ranged(&file, request).cut_after(file.len() / 3),
                false => Reply::whole(&file),
            });
            lab.repack(&ImageRequest {
                location: server.request(&[]).location,
                ..lab.request(name)
            })
            .unwrap();
            assert!(lab.get("repacked") == first);
        }
    }
}

#[test]
fn a_failed_repack_leaves_no_file() {
    let lab = Lab::empty();
    let server = Server::of(IMAGE.clone());
    let error = lab.repack(&server.request(b"another file")).unwrap_err();
    assert!(error.to_string().contains("checksum"), "{error}");
    assert_eq!(lab.shell("ls -A"), "");
}

#[test]
fn the_space_limit_bounds_both_spooling_and_repacking() {
    let lab = Lab::new();
    lab.shell("qemu-img convert -O qcow2 raw qcow2; zstd -q qcow2");
    let repack = |name, space_limit| lab.repack(&ImageRequest { space_limit, ..lab.request(name) });
    let size = repack("qcow2", u64::MAX).unwrap().file_size;
    assert!(repack("qcow2", size).is_ok());
    for (name, limit) in [("qcow2", size / 2), ("qcow2.zst", size)] {
        assert!(matches!(repack(name, limit).unwrap_err().cause(), Cause::SpaceLimit(_)));
    }
}

#[test]
fn a_damaged_index_or_a_short_file_is_refused_before_any_write() {
    let lab = Lab::new();
    let facts = lab.repack(&lab.request("raw")).unwrap();
    let file = lab.get("repacked");
    let flipped = |at: usize| [&file[..at], &[file[at] ^ 2], &file[at + 1..]].concat();
    for (served, words) in [
        (flipped(220), "checksum"),
        (flipped(16), "format 3"),
        (file[..file.len() - 1].into(), "should have"),
    ] {
        lab.put("damaged", &served);
        lab.assert_refuses(&request(&Server::of(served), &facts), words);
    }
    assert!(Repacked::read(&lab.path("damaged")).is_err());
    assert!(Repacked::read(&lab.path("raw")).is_err());
}

#[test]
fn a_damaged_chunk_never_reaches_the_disk() {
    let lab = Lab::new();
    let facts = lab.repack(&lab.request("raw")).unwrap();
    let mut file = lab.get("repacked");
    let within_the_noise = file.len() - 300_000;
    file[within_the_noise] ^= 1;
    lab.assert_fails_unbootable(&request(&Server::of(file), &facts), "does not match its hash");
    assert!(lab.get("disk")[5 * MIB..6 * MIB].iter().all(|byte| [0, OLD].contains(byte)));
}

/// Hosts of one release meet files that a service of another made, so this file is spelled out from docs/writer.md.
#[test]
fn format_1_stays_readable() {
    let lab = Lab::new();
    let chunks: Vec<_> =
        IMAGE.chunks(MIB).map(|chunk| (chunk.len(), zstd::encode_all(chunk, 1).unwrap())).collect();
    let mut index =
        [b"MUSTER-REPACKED\n".as_slice(), &[1, 0, 0, 0], &[8, 0, 0, 0], &IMAGE_SIZE.to_le_bytes()]
            .concat();
    index.extend([[b'a'; 64], [0; 64]].concat());
    for (number, (length, stored)) in chunks.iter().enumerate() {
        index.extend((number * MIB).to_le_bytes());
        index.extend([*length as u32, stored.len() as u32].map(u32::to_le_bytes).concat());
        index.extend(blake3::hash(stored).as_bytes());
    }
    let file =
        index.iter().copied().chain(chunks.into_iter().flat_map(|(_, stored)| stored)).collect();
    lab.assert_installs(&Server::of(file).request(&index));
}
