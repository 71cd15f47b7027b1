//! Reading the agent's configuration.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use muster_assisted_api::config::{AgentConfig, CONFIG_VERSION};
use muster_assisted_api::static_network::{StaticNetwork, TAKEN_OVER, TAKEN_OVER_PATH};
use muster_assisted_api::text;

use crate::file::read_bounded;
use crate::live::Live;

const LARGEST: u64 = 16 << 20;

pub fn load(path: &Path) -> anyhow::Result<AgentConfig> {
    let mut config =
        read_bounded(path, LARGEST).and_then(|bytes| parse(&bytes)).with_context(|| {
            format!("cannot use {}; make it with `muster infraenv config`", path.display())
        })?;
    if let Some(bytes) = Live::detect().and_then(|_| std::fs::read(TAKEN_OVER_PATH).ok()) {
        match serde_json::from_slice(&bytes) {
            Ok(network) => add_taken_over(&mut config, network),
            Err(error) => {
                tracing::warn!("the network that this machine had cannot be read: {error}")
            }
        }
    }
    Ok(config)
}

/// An NMStateConfig for the same port comes first.
fn add_taken_over(config: &mut AgentConfig, network: StaticNetwork) {
    let macs = Vec::from_iter(network.interfaces.iter().map(|port| port.mac_address.clone()));
    if !config.static_networks.iter().any(|it| it.is_for(&macs)) {
        config.static_networks.push(StaticNetwork { name: TAKEN_OVER.into(), ..network });
    }
}

fn parse(bytes: &[u8]) -> anyhow::Result<AgentConfig> {
    let text = text::decode(bytes).context("it is not UTF-8 text")?;
    let value: serde_json::Value = serde_json::from_str(&text).context("it is not JSON")?;
    let version = value.get("version").map_or(Some(1), serde_json::Value::as_u64);
    let version = version.context(r#"its "version" is not a plain number, such as 1"#)?;
    ensure!(
        version <= CONFIG_VERSION.into(),
        "it has version {version}, which only a newer agent can read"
    );
    if let Some(missing) =
        ["url", "infra_env_id", "token", "ca"].iter().find(|key| !value[**key].is_string())
    {
        return Err(anyhow!("it has no text under {missing:?}"));
    }
    // The parser's own message would quote the value, which may be a proxy's login.
    serde_path_to_error::deserialize(value)
        .map_err(|error| anyhow!("its {} lacks a field, or is of the wrong type", error.path()))
}

#[cfg(test)]
mod tests {
    use super::parse;

    const FIRST_VERSION: &str =
        r#"{"url":"https://192.0.2.1","infra_env_id":"i","token":"t","ca":"c"}"#;

    #[test]
    fn the_first_version_is_read_however_it_was_saved() {
        let utf16: Vec<u8> =
            format!("\u{feff}{FIRST_VERSION}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            [FIRST_VERSION.as_bytes(), format!("\u{feff}{FIRST_VERSION}\r\n").as_bytes(), &utf16]
        {
            let config = parse(bytes).unwrap();
            assert_eq!(
                (config.version, config.url.as_str(), config.token.expose()),
                (1, "https://192.0.2.1", "t")
            );
        }
    }

    #[test]
    fn a_newer_or_incomplete_file_is_refused_by_name() {
        assert!(parse(br#"{"version":99}"#).unwrap_err().to_string().contains("version 99"));
        assert!(parse(br#"{"version":"1"}"#).unwrap_err().to_string().contains(r#""version""#));
        let numeric_token = FIRST_VERSION.replace(r#""t""#, "12345");
        assert_eq!(
            parse(numeric_token.as_bytes()).unwrap_err().to_string(),
            r#"it has no text under "token""#
        );
    }

    #[test]
    fn a_value_of_the_wrong_type_is_named_and_not_quoted() {
        let bare_proxy = FIRST_VERSION.replace('}', r#","proxy":"http://u:s3cret@192.0.2.2"}"#);
        assert_eq!(
            format!("{:#}", parse(bare_proxy.as_bytes()).unwrap_err()),
            "its proxy lacks a field, or is of the wrong type"
        );
    }
}
