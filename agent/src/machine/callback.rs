//! The installed system's call to the service. The image holds nothing of Muster's, so it is a script and a unit.

use muster_assisted_api::config::SITE_NAME;
use muster_assisted_api::orders::InstallBundle;
use muster_writer::first_boot::File;
use url::Url;

pub(super) const UNIT: &str = "muster-callback.service";

/// The script and the unit name this folder too.
const FOLDER: &str = "/etc/muster/callback";

pub(super) fn files(service: &Url, ca: &str, bundle: &InstallBundle) -> Vec<File> {
    let address = format!(
        "{}:{}",
        service.host_str().unwrap_or_default(),
        service.port_or_known_default().unwrap_or(443)
    );
    // Each value is a file of its own, so that none is ever read as code.
    let authorization = format!("Authorization: Bearer {}\n", bundle.callback_token.expose());
    let entries = [
        ("run", 0o644, include_str!("callback/run")),
        ("call.py", 0o644, include_str!("callback/call.py")),
        ("ca.crt", 0o644, ca),
        ("name", 0o644, SITE_NAME),
        ("address", 0o644, &address),
        ("path", 0o644, &bundle.callback_path),
        ("authorization", 0o600, &authorization),
    ];
    let mut files = entries
        .map(|(name, mode, contents)| File::new(format!("{FOLDER}/{name}"), mode, contents))
        .to_vec();
    files.push(File::new(
        format!("/etc/systemd/system/{UNIT}"),
        0o644,
        include_str!("callback/unit.service"),
    ));
    files
}
