//! The `format` keyword, for strings.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

/// Decodes as Go does, which passes over line breaks and spare bits.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    LENIENT.decode(text.replace(['\r', '\n'], "")).ok()
}

/// A format that is not known here accepts everything, as on kube-apiserver.
pub(super) fn matches(format: &str, text: &str) -> bool {
    match format {
        "date-time" | "datetime" => is_date_time(text),
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        "byte" => decode_base64(text).is_some(),
        "uuid" => text.len() <= 36 && uuid::Uuid::try_parse(text).is_ok(),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => is_cidr(text),
        "mac" => is_mac(text),
        "hostname" => text.len() <= 255 && text.split('.').all(is_host_label),
        "uri" => is_uri(text),
        "email" => {
            text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty())
        }
        _ => true,
    }
}

/// RFC 3339, which is narrower than what jiff reads.
fn is_date_time(text: &str) -> bool {
    let bytes = text.as_bytes();
    let zoned = text.ends_with(['Z', 'z']) || bytes.iter().rev().nth(2) == Some(&b':');
    matches!(bytes.get(10), Some(b'T' | b't'))
        && bytes.get(16) == Some(&b':')
        && zoned
        // Not as a Timestamp, whose range ends a day before 9999 does.
        && jiff::fmt::temporal::Pieces::parse(text).is_ok()
}

fn is_cidr(text: &str) -> bool {
    let Some((address, prefix)) = text.split_once('/') else { return false };
    let (Ok(address), Ok(prefix)) = (address.parse::<IpAddr>(), prefix.parse::<u8>()) else {
        return false;
    };
    prefix <= if address.is_ipv4() { 32 } else { 128 }
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let is_group = |group: &str| {
            group.len() == width && group.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        text.split(separator).all(is_group)
            && [12, 16, 40].contains(&(text.split(separator).count() * width))
    })
}

fn is_host_label(label: &str) -> bool {
    (1..=63).contains(&label.len())
        && label.chars().all(|character| character.is_alphanumeric() || character == '-')
        && label.trim_matches('-') == label
}

fn is_uri(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || "+-.".contains(character))
    };
    !text.contains(char::is_control)
        && (text.starts_with('/')
            || text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme)))
}
