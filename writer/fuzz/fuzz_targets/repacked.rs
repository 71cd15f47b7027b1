#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| muster_writer::fuzzing::repacked(file));
