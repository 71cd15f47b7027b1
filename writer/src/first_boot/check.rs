//! Checks on Muster's own part of a first boot. Passing also makes names safe to put in a script.

use std::collections::HashSet;

use super::{File, FirstBoot, FirstBootError, Kind};

/// The kernel's limit, which applies to the domain too when that is part of the hostname.
const MAX_HOSTNAME: usize = 64;
const MAX_FILES: usize = 256;
const MAX_FILE_BYTES: usize = 1 << 20;

pub(super) fn first_boot(data: &FirstBoot) -> Result<(), FirstBootError> {
    let hostname = data.hostname.as_deref().and_then(hostname);
    let key = || data.keys().into_iter().zip(1..).find_map(|(key, number)| ssh_key(key, number));
    let unit = || data.units.iter().find_map(|name| unit(name));
    hostname
        .or_else(key)
        .or_else(|| files(data))
        .or_else(unit)
        .map(FirstBootError::Invalid)
        .map_or(Ok(()), Err)
}

fn hostname(name: &str) -> Option<String> {
    let is_label = |label: &str| {
        (1..64).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    (name.len() > MAX_HOSTNAME || !name.split('.').all(is_label)).then(|| {
        format!("the hostname {name:?} is invalid; use up to {MAX_HOSTNAME} letters, digits and inner dashes, with dots between parts")
    })
}

fn ssh_key(line: &str, number: usize) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    // A key's base64 starts with the length of its type's name, which is small.
    let is_public_key =
        words.windows(2).any(|pair| pair[0].contains('-') && pair[1].starts_with("AAAA"));
    (!is_public_key || line.contains(|letter: char| letter.is_control() && letter != '\t')).then(
        || {
            format!(
                "SSH key {number} is not a public key; use a line like those in authorized_keys"
            )
        },
    )
}

fn files(data: &FirstBoot) -> Option<String> {
    let total: usize = data.files.iter().map(|file| file.contents.len()).sum();
    if data.files.len() > MAX_FILES || total > MAX_FILE_BYTES {
        return Some(format!(
            "a first boot takes at most {MAX_FILES} files of {MAX_FILE_BYTES} bytes in all"
        ));
    }
    let mut seen = HashSet::new();
    data.files.iter().find_map(|file| {
        let problem =
            if seen.insert(&file.path) { self::file(file, data.kind)? } else { "is listed twice" };
        Some(format!("the first-boot file {:?} {problem}", file.path))
    })
}

fn file(file: &File, kind: Kind) -> Option<&'static str> {
    let is_name = |name: &str| {
        (1..256).contains(&name.len())
            && !matches!(name, "." | "..")
            && name.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
    };
    if !file.path.strip_prefix('/').is_some_and(|path| path.split('/').all(is_name)) {
        Some("needs an absolute path in ASCII, without . or .. in it")
    } else if file.mode > 0o777 {
        Some("needs a mode of at most 0777")
    } else if kind == Kind::Ignition && file.path.starts_with("/usr/") {
        Some("is under /usr, which is read-only on systems that use Ignition; use /etc or /var")
    } else {
        None
    }
}

fn unit(name: &str) -> Option<String> {
    let valid = name.len() < 256
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.@".contains(&byte))
        && [".service", ".socket", ".timer", ".path", ".target", ".mount"]
            .iter()
            .any(|suffix| name.ends_with(suffix));
    (!valid).then(|| format!("{name:?} is not the name of a systemd unit, such as example.service"))
}
