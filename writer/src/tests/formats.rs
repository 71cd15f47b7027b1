//! Every format, as qemu-img and the real compressors make it.

use super::lab::{IMAGE, IMAGE_SIZE, Lab, MIB, open_image};
use super::server::Server;

const COMPRESSORS: [&str; 5] =
    ["gzip -1", "xz -0 --block-size=2M", "bzip2 -1", "zstd -q", "pzstd -q"];

#[test]
fn every_pairing_of_format_and_compression_gives_the_image() {
    let lab = Lab::new();
    lab.shell("qemu-img convert -O qcow2 raw plain; qemu-img convert -c -O qcow2 raw deflate");
    lab.shell("qemu-img convert -c -O qcow2 -o compression_type=zstd raw zstd");
    lab.shell("qemu-img convert -c -O qcow2 -o compat=0.10 raw v2");
    for inner in ["raw", "plain", "deflate", "zstd", "v2"] {
        for compressor in COMPRESSORS.into_iter().chain(["cat"]) {
            println!("{inner} through {compressor}");
            lab.shell(&format!("{compressor} <{inner} >misleading.img"));
            lab.assert_installs(&lab.request("misleading.img"));
        }
    }
}

#[test]
fn every_stream_of_a_concatenated_file_is_read() {
    let lab = Lab::new();
    for compressor in COMPRESSORS {
        println!("{compressor}");
        lab.shell(&format!(
            "split -b 2500001 --filter '{compressor}; : | {compressor}' raw >joined"
        ));
        lab.assert_installs(&lab.request("joined"));
    }
}

#[test]
fn padding_that_gzip_and_xz_allow_is_allowed() {
    let lab = Lab::new();
    for compressor in ["gzip -1", "xz -0"] {
        lab.shell(&format!("{compressor} <raw >padded; truncate -s %512K padded"));
        lab.assert_installs(&lab.request("padded"));
    }
}

#[test]
fn a_long_zstd_window_is_accepted() {
    let lab = Lab::new();
    lab.shell("cat raw | zstd -q --long=28 >long");
    lab.assert_installs(&lab.request("long"));
}

#[test]
fn qcow2_is_read_in_place_whatever_its_geometry() {
    let lab = Lab::new();
    for options in [
        "-o cluster_size=512",
        "-c -o cluster_size=512",
        "-o cluster_size=2M",
        "-c -o cluster_size=2M,compression_type=zstd",
        "-o extended_l2=on,cluster_size=16k",
        "-c -o extended_l2=on",
        "-o preallocation=metadata",
        "-S 0 -o lazy_refcounts=on",
    ] {
        println!("{options}");
        lab.shell(&format!("qemu-img convert -O qcow2 {options} raw image"));
        let file = lab.get("image");
        lab.assert_installs(&Server::of(file.clone()).request(&file));
    }
}

#[test]
fn a_qcow2_that_was_lived_in_reads_as_in_qemu() {
    for options in ["compat=1.1", "extended_l2=on", "cluster_size=4k"] {
        let lab = Lab::new();
        lab.shell(&format!(
            "qemu-img convert -c -O qcow2 -o {options} raw image
             qemu-io image -c 'write -P 1 6M 70k' -c 'write -P 2 3M 512' -c 'write -P 3 200k 4k' -c 'write -z 1536k 256k'
             qemu-img snapshot -c before image
             qemu-io image -c 'write -P 4 2M 192k' -c 'write -z 2112k 64k' -c 'discard 5M 128k' -c 'write -c -P 5 4M 64k'
             qemu-img convert -O raw image expected"
        ));
        lab.install(&lab.request("image")).unwrap();
        assert!(lab.get("expected") != *IMAGE);
        assert!(lab.get("disk") == lab.get("expected"), "{options}");
    }
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let lab = Lab::new();
    let aes = "--object secret,id=key,data=test -o encrypt.format=aes,encrypt.key-secret=key";
    for (make, words) in [
        ("qemu-img create -f qcow2 -b raw -F raw image", "backing file"),
        ("qemu-img create -f qcow2 -b raw -F raw overlay; gzip <overlay >image", "backing file"),
        ("qemu-img create -f qcow2 -o data_file=data image 4M", "external data file"),
        (&format!("qemu-img create -f qcow2 {aes} image 4M"), "encryption"),
        ("qemu-img convert -O qcow raw image", "version 1"),
        ("qemu-img convert -O vmdk raw image", "VMDK"),
        ("qemu-img convert -O vhdx raw image", "VHDX"),
        ("qemu-img convert -O vpc raw image", "VHD"),
        ("qemu-img convert -O vdi raw image", "VDI"),
        ("tar -czf image raw", "tar archive"),
        ("gzip <raw | zstd >image", "compressed twice"),
        ("echo '<!DOCTYPE html>' >image", "web page"),
        ("truncate -s 4M image; mkfs.ext4 -q image", "no partition table"),
        (": >image", "no partition table"),
        ("head -c 3M raw >image", "before partition 1"),
        ("qemu-img convert -O qcow2 raw image; truncate -s 1M image", "beyond its end"),
    ] {
        lab.shell(&format!("rm -f image; {make}"));
        assert!(!lab.assert_refuses(&lab.request("image"), words).is_retryable());
    }
}

#[test]
fn a_compressed_qcow2_needs_a_scratch_folder_and_leaves_it_empty() {
    let lab = Lab::new();
    lab.shell("qemu-img convert -O qcow2 raw image; zstd -q image; mkdir scratch");
    let mut request = lab.request("image.zst");
    request.scratch = None;
    lab.assert_refuses(&request, "--scratch");
    request.scratch = Some(lab.path("missing"));
    lab.assert_refuses(&request, "missing");
    request.scratch = Some(lab.path("scratch"));
    lab.assert_installs(&request);
    assert_eq!(lab.shell("ls -A scratch"), "");
}

#[test]
fn an_opened_image_tells_its_head_size_and_layout() {
    let lab = Lab::new();
    lab.shell("qemu-img convert -c -O qcow2 raw qcow2; gzip -k1 raw");
    let size = Some(IMAGE_SIZE as u64);
    for (name, size) in [("raw", size), ("qcow2", size), ("raw.gz", None)] {
        let image = open_image(&lab.request(name)).unwrap();
        assert!(image.head() == &IMAGE[..MIB]);
        assert_eq!((image.size(), image.layout().required_bytes), (size, IMAGE_SIZE as u64));
    }
}

#[test]
fn an_image_smaller_than_the_head_is_written() {
    let lab = Lab::new();
    lab.shell("head -c 300k /dev/zero | tr '\\0' x >small; echo 8, | sfdisk -q small");
    lab.install(&lab.request("small")).unwrap();
    assert!(lab.get("disk").starts_with(&lab.get("small")));
}
