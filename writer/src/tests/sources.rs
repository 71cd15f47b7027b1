//! Downloads from servers that break, move and change.

use std::time::Duration;

use super::lab::{IMAGE, Lab, MIB, fetcher, open_image};
use super::server::{Reply, Server};
use crate::{Cause, Image, Job, Location};

fn qcow2(lab: &Lab) -> Vec<u8> {
    lab.shell("qemu-img convert -O qcow2 raw qcow2");
    lab.get("qcow2")
}

#[test]
fn a_broken_connection_resumes_where_it_stopped() {
    let server = Server::start(|request| Reply::ranged(&IMAGE, request).cut_after(3 * MIB));
    Lab::new().assert_installs(&server.request(&IMAGE));
    let starts: Vec<_> = server.requests().iter().map(|request| request.range).collect();
    assert_eq!(starts, [None, Some((3 * MIB, None)), Some((6 * MIB, None))]);
}

#[test]
fn a_server_that_restarts_is_waited_for() {
    let server = Server::start(|request| match request.number {
        0 => Reply::status(429),
        1 => Reply::whole(&IMAGE).cut_after(2 * MIB),
        2..5 => Reply::status(503),
        _ => Reply::ranged(&IMAGE, request),
    });
    Lab::new().assert_installs(&server.request(&IMAGE));
}

#[test]
fn a_server_without_range_is_read_again_from_the_start() {
    let server =
        Server::start(|request| Reply::whole(&IMAGE).cut_after((request.number + 1) * 3_000_001));
    Lab::new().assert_installs(&server.request(&IMAGE));
}

#[test]
fn a_server_that_tells_no_length_works() {
    let server = Server::start(|_| Reply::unmeasured(&IMAGE));
    Lab::new().assert_installs(&server.request(&IMAGE));
}

#[test]
fn a_qcow2_without_range_is_spooled_or_refused() {
    let lab = Lab::new();
    let file = qcow2(&lab);
    for reply in [Reply::whole, Reply::unmeasured] {
        let served = file.clone();
        let server = Server::start(move |_| reply(&served));
        let mut request = server.request(&file);
        lab.assert_refuses(&request, "without Range");
        request.scratch = Some(lab.path(""));
        lab.assert_installs(&request);
        request.checksum = server.request(b"another file").checksum;
        lab.assert_refuses(&request, "checksum");
    }
}

#[test]
fn redirects_may_lead_to_another_mirror_each_time() {
    let server = Server::start(|request| match request.path.as_str() {
        "/image" => Reply::status(302).with("Location", &format!("/mirror{}", request.number)),
        mirror => Reply::ranged(&IMAGE, request).with("ETag", mirror).cut_after(4 * MIB),
    });
    Lab::new().assert_installs(&server.request(&IMAGE));
}

#[test]
fn a_redirect_loop_is_final() {
    let server = Server::start(|_| Reply::status(302).with("Location", "/image"));
    assert!(!Lab::new().assert_refuses(&server.request(&IMAGE), "redirect").is_retryable());
}

#[test]
fn a_file_that_changes_between_connections_is_noticed() {
    for validator in ["ETag", "Last-Modified"] {
        let server = Server::start(move |request| {
            Reply::ranged(&IMAGE, request)
                .with(validator, &request.number.to_string())
                .cut_after(3 * MIB)
        });
        assert!(
            Lab::new().assert_fails_unbootable(&server.request(&IMAGE), "changed").is_retryable()
        );
    }
    let server = Server::start(|request| {
        Reply::ranged(&IMAGE[request.number..], request).cut_after(3 * MIB)
    });
    Lab::new().assert_fails_unbootable(&server.request(&IMAGE), "changed");
}

#[test]
fn qcow2_tables_fetched_by_range_must_be_those_that_the_checksum_covers() {
    let lab = Lab::new();
    let file = qcow2(&lab);
    lab.shell("qemu-io qcow2 -c 'write -z 1M 64k'");
    let (honest, other) = (file.clone(), lab.get("qcow2"));
    assert_eq!(honest.len(), other.len());
    let server = Server::start(move |request| {
        Reply::ranged(if request.range.is_some() { &other } else { &honest }, request)
    });
    lab.assert_fails_unbootable(&server.request(&file), "changed");
}

#[test]
fn a_wrong_checksum_never_gives_a_bootable_disk() {
    let lab = Lab::new();
    qcow2(&lab);
    lab.shell("gzip -k1 raw; xz -k0 raw; bzip2 -k1 raw; zstd -q raw");
    for name in ["raw", "qcow2", "raw.gz", "raw.xz", "raw.bz2", "raw.zst"] {
        println!("{name}");
        let server = Server::of(lab.get(name));
        let mut request = server.request(b"another file");
        let actual = lab.shell(&format!("sha256sum {name} | cut -c -64"));
        assert!(!lab.assert_fails_unbootable(&request, &actual).is_retryable());

        lab.reset_disk(IMAGE.len());
        request.location = Location::local(lab.path(name));
        lab.assert_refuses(&request, &actual);
    }
}

#[test]
fn sha512_is_checked() {
    let lab = Lab::new();
    let mut request = lab.request("raw");
    request.checksum = lab.shell("sha512sum raw | cut -c -128").parse().unwrap();
    lab.assert_installs(&request);
    request.checksum = lab.shell("sha512sum </dev/null | cut -c -128").parse().unwrap();
    lab.assert_refuses(&request, "checksum");
}

#[test]
fn a_missing_file_is_final_and_its_error_holds_no_secret() {
    let server = Server::start(|_| Reply::status(404));
    let mut request = server.request(&IMAGE);
    request.location =
        server.url("/os.img?token=secret").replace("://", "://user:secret@").parse().unwrap();
    let error = Lab::new().assert_refuses(&request, "/os.img: the server answered 404");
    assert!(!error.is_retryable());
    assert!(!format!("{error} {error:?} {request:?}").contains("secret"));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn patience_ends_in_an_error_that_is_worth_retrying() {
    let server = Server::start(|_| Reply::status(502));
    let fetcher = fetcher().with_patience(Duration::from_millis(50));
    let error = Image::open(&server.request(&IMAGE), &fetcher, &Job::new()).err().unwrap();
    assert!(error.is_retryable() && error.to_string().contains("502"), "{error}");
    assert!(server.requests().len() > 1);
}

#[test]
fn cancelling_ends_the_wait_for_a_dead_server() {
    let job = Job::new();
    let canceller = job.clone();
    let server = Server::start(move |_| {
        canceller.cancel();
        Reply::status(503)
    });
    let error = Image::open(&server.request(&IMAGE), &fetcher(), &job).err().unwrap();
    assert!(matches!(error.cause(), Cause::Cancelled), "{error}");
}

#[test]
fn locations_are_urls_or_paths_unless_they_must_be_remote() {
    let lab = Lab::new();
    let mut request = lab.request("raw");
    request.location = format!("file://{}", lab.path("raw").display()).parse().unwrap();
    assert_eq!(request.location, Location::local(lab.path("raw")));
    request.location = Location::local(lab.path(""));
    assert!(open_image(&request).err().unwrap().to_string().contains("not a file"));

    assert!("ftp://example.test/image".parse::<Location>().is_err());
    assert!(
        ["/srv/image", "file:///srv/image", ""].iter().all(|text| Location::remote(text).is_err())
    );
}
