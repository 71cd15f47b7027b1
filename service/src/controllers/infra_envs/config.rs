//! From an InfraEnv's spec to what its ISO carries.

use anyhow::{anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use muster_assisted_api::Architecture;
use muster_assisted_api::config::{AgentConfig, CONFIG_VERSION};
use muster_assisted_api::resources::{InfraEnv, InfraEnvSpec, KernelOperation, labels};
use muster_image::KernelArgument;

use super::{connection, packed};

/// Adds what the spec asks for to the `site`'s part of the configuration, or says what is wrong with the spec.
pub(super) fn complete(site: AgentConfig, object: &InfraEnv) -> anyhow::Result<AgentConfig> {
    let spec = &object.spec;
    labels::check(labels::INFRA_ENV, &object.name_any())
        .map_err(|_| anyhow!("the InfraEnv's name becomes a label of its Agents, so it may have at most 63 characters"))?;
    for (key, value) in spec.agent_labels.iter().flatten() {
        labels::check(key, value).map_err(|why| anyhow!("spec.agentLabels: {why}"))?;
    }
    architecture(spec)?;
    let ssh_authorized_keys = checked_ssh_keys(spec)?;
    let config = AgentConfig {
        version: CONFIG_VERSION,
        ssh_authorized_keys,
        proxy: connection::proxy(spec, &site.url)?,
        additional_trust_bundle: connection::trust_bundle(spec)?,
        ntp_sources: connection::ntp_sources(spec)?,
        ..site
    };
    packed::pack(&config)?;
    Ok(config)
}

/// The InfraEnv's public keys, unless one of them is none.
pub fn checked_ssh_keys(spec: &InfraEnvSpec) -> anyhow::Result<Vec<String>> {
    let keys = spec.ssh_keys();
    if let Some(index) = keys.iter().position(|line| !is_public_key(line)) {
        // The line is not quoted: people paste private keys here.
        let number = index + 1;
        bail!(
            "key {number} of spec.sshAuthorizedKey is not a public key; give the one line of a .pub file"
        );
    }
    Ok(keys)
}

pub(super) fn architecture(spec: &InfraEnvSpec) -> anyhow::Result<Architecture> {
    spec.architecture().map_err(|other| {
        anyhow!("spec.cpuArchitecture is {other:?}, and only x86_64 and arm64 are supported")
    })
}

pub(super) fn kernel_arguments(spec: &InfraEnvSpec) -> Vec<KernelArgument> {
    let arguments = spec.kernel_arguments.iter().flatten().cloned();
    arguments
        .map(|argument| match argument.operation {
            KernelOperation::Append => KernelArgument::Append(argument.value),
            KernelOperation::Replace => KernelArgument::Replace(argument.value),
            KernelOperation::Delete => KernelArgument::Delete(argument.value),
        })
        .collect()
}

/// Whether `line` holds a key type followed by a key whose encoding starts with that type (RFC 4253, section 6.6).
fn is_public_key(line: &str) -> bool {
    let words: Vec<&str> = line.split_whitespace().collect();
    words.windows(2).any(|pair| {
        let prefix = [&(pair[0].len() as u32).to_be_bytes(), pair[0].as_bytes()].concat();
        BASE64_STANDARD
            .decode(pair[1])
            .is_ok_and(|key| key.starts_with(&prefix) && key.len() >= prefix.len() + 32)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(text: &str) -> anyhow::Result<Vec<String>> {
        let spec =
            InfraEnvSpec { ssh_authorized_key: Some(text.into()), ..InfraEnvSpec::default() };
        Ok(complete(AgentConfig::default(), &InfraEnv::new("lab", spec))?.ssh_authorized_keys)
    }

    fn key() -> String {
        format!(
            "ssh-ed25519 {}",
            BASE64_STANDARD.encode([b"\0\0\0\x0bssh-ed25519\0\0\0\x20", &[7; 32][..]].concat())
        )
    }

    #[test]
    fn keys_are_read_as_people_paste_them() {
        let text = format!("\u{feff}{0} me@home\r\n\r\n# old\n  from=\"192.0.2.1\" {0}\n", key());
        assert_eq!(
            keys(&text).unwrap(),
            [format!("{} me@home", key()), format!("from=\"192.0.2.1\" {}", key())]
        );
    }

    #[test]
    fn a_private_or_cut_key_is_refused_without_being_quoted() {
        for text in
            ["-----BEGIN OPENSSH PRIVATE KEY-----\nc2VjcmV0", &key()[..40], "${SSH_PUB_KEY}"]
        {
            let why = keys(text).unwrap_err().to_string();
            assert!(
                why.starts_with("key 1 of spec.sshAuthorizedKey") && !why.contains("c2VjcmV0"),
                "{why}"
            );
        }
    }
}
