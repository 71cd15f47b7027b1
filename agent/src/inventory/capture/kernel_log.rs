//! Picks the kernel's messages about firmware out of its log.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;

pub fn firmware_messages() -> io::Result<Vec<String>> {
    let mut log = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg")?;
    let mut messages = Vec::new();
    // Each read gives one record, and fails if it does not fit.
    let mut record = vec![0; 8192];
    loop {
        match log.read(&mut record) {
            Ok(0) => return Ok(messages),
            Ok(length) => {
                let message = about_firmware(&String::from_utf8_lossy(&record[..length]));
                messages.extend(message.filter(|message| !messages.contains(message)));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(messages),
            // The log wrapped round under the reader, who goes on from the oldest record left.
            Err(error)
                if [ErrorKind::BrokenPipe, ErrorKind::Interrupted].contains(&error.kind()) => {}
            Err(error) => return Err(error),
        }
    }
}

/// A record is `priority,sequence,time,flags;message`. Priorities from 8 up are those of programs.
fn about_firmware(record: &str) -> Option<String> {
    let (header, text) = record.split_once(';')?;
    let is_kernel = header.split(',').next()?.parse::<u32>().ok()? < 8;
    text.lines()
        .next()
        .filter(|message| is_kernel && message.contains("firmware"))
        .map(str::to_owned)
}
