//! Catches user data that would be ignored, or would stop the first boot, while the disk is still untouched.
//!
//! User data holds secrets, so messages give positions and never quote it.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::{FirstBootError, Kind};

/// The most user data that a first boot takes, in bytes. It is also the limit of a Kubernetes Secret.
pub const MAX_USER_DATA: usize = 1 << 20;

const MAX_UNPACKED: u64 = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How cloud-init recognises its formats, other than MIME and a plain cloud-config.
const OTHER_FORMATS: [&str; 7] = [
    "#!",
    "#include",
    "#cloud-boothook",
    "#part-handler",
    "#cloud-config-archive",
    "#cloud-config-jsonp",
    "## template: jinja",
];

/// Checks the user's own data for a first boot of this kind. Empty data is fine.
pub fn check_user_data(kind: Kind, user_data: &[u8]) -> Result<(), FirstBootError> {
    accept(kind, user_data).map(drop)
}

/// The bytes to hand over: the user's own, less a byte order mark, which neither reader understands.
pub(super) fn accept(kind: Kind, user_data: &[u8]) -> Result<&[u8], FirstBootError> {
    let data = user_data.strip_prefix(BYTE_ORDER_MARK).unwrap_or(user_data);
    if data.trim_ascii().is_empty() {
        return Ok(&[]);
    }
    let verdict = match kind {
        _ if data.len() > MAX_USER_DATA => Err(format!(
            "has {} bytes, over the limit of {MAX_USER_DATA}; have it download its large files",
            data.len()
        )),
        Kind::CloudInit if data.starts_with(b"\x1f\x8b") => {
            unpack(data).and_then(|data| cloud_init(as_text(&data)?))
        }
        Kind::CloudInit => as_text(data).and_then(cloud_init),
        Kind::Ignition => as_text(data).and_then(ignition),
        Kind::None => Err(
            "would never be read with firstBoot: none; choose cloud-init or ignition, or remove it"
                .into(),
        ),
    };
    verdict.map(|()| data).map_err(FirstBootError::UserData)
}

fn unpack(data: &[u8]) -> Result<Vec<u8>, String> {
    let mut unpacked = Vec::new();
    match MultiGzDecoder::new(data).take(MAX_UNPACKED + 1).read_to_end(&mut unpacked) {
        Ok(length) if length as u64 <= MAX_UNPACKED => Ok(unpacked),
        Ok(_) => Err(format!(
            "unpacks to more than {MAX_UNPACKED} bytes; have it download its large files"
        )),
        Err(_) => Err("is a damaged gzip file; compress it again".into()),
    }
}

fn as_text(data: &[u8]) -> Result<&str, String> {
    str::from_utf8(data)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| "is not UTF-8 text; save it as UTF-8".into())
}

fn cloud_init(text: &str) -> Result<(), String> {
    let opening = |text: &str| text.chars().take(4096).collect::<String>().to_lowercase();
    let start = opening(text.trim_start());
    if opening(text).contains("mime-version:")
        || OTHER_FORMATS.iter().any(|prefix| start.starts_with(prefix))
    {
        Ok(())
    } else if start.starts_with("#cloud-config") {
        cloud_config(text)
    } else if start.starts_with('{') && text.contains("\"ignition\"") {
        Err("is an Ignition config; set firstBoot: ignition".into())
    } else {
        Err("is in no format that cloud-init knows, and would be ignored; make its first line #cloud-config or #!/bin/sh".into())
    }
}

fn cloud_config(text: &str) -> Result<(), String> {
    #[derive(Deserialize)]
    struct CloudConfig {
        vendor_data: Option<VendorData>,
    }
    #[derive(Deserialize)]
    struct VendorData {
        enabled: Option<bool>,
    }

    // As lenient as cloud-init's own parser.
    let options = serde_saphyr::options! {
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        ignore_binary_tag_for_string: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
    };
    let config: Option<CloudConfig> = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column())).unwrap_or_default();
        format!("is not a valid YAML mapping{place}; check it with `cloud-init schema --config-file`")
    })?;
    match config.and_then(|config| config.vendor_data?.enabled) {
        Some(false) => Err("turns off vendor_data, which carries Muster's own files and call back; remove that setting".into()),
        _ => Ok(()),
    }
}

fn ignition(text: &str) -> Result<(), String> {
    if text.trim_start().starts_with("#cloud-config") {
        return Err("is a cloud-config; set firstBoot: cloud-init".into());
    }
    if text.lines().any(|line| line.starts_with("variant:")) {
        return Err("is a Butane config; turn it into JSON with `butane` first".into());
    }
    let config: Value = serde_json::from_str(text).map_err(|error| {
        format!(
            "is not valid JSON at line {}, column {}; check it with `ignition-validate`",
            error.line(),
            error.column()
        )
    })?;
    let version = config.pointer("/ignition/version").and_then(Value::as_str).unwrap_or_default();
    match version.split('.').collect::<Vec<_>>().as_slice() {
        ["3", minor, _] if minor.parse::<u8>().is_ok() => Ok(()),
        _ => {
            Err("needs an ignition.version of 3.0.0 or later; older configs cannot be merged"
                .into())
        }
    }
}
