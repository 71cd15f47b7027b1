//! The values of single cells, in the spellings that people use.

use anyhow::{Context, anyhow, bail};
use std::net::{Ipv4Addr, Ipv6Addr};

use muster_assisted_api::hostname;
use muster_assisted_api::resources::labels;
use muster_lifecycle::Role;
use muster_redfish::{Address, Fingerprint, MacAddress};

use super::cells::{RETYPE, as_typed, is_rounded};
use crate::import::sheet::Cell;

pub(super) fn hostname(text: &str) -> anyhow::Result<String> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    hostname::check(&name).map(|()| name).ok().context("is not a hostname; use up to 63 letters, digits, dots and inner hyphens, and not localhost")
}

pub(super) fn mac(cell: &Cell) -> anyhow::Result<String> {
    let text = cell.trimmed().to_lowercase();
    // Fewer digits have lost zeros or an E, and 5254001234E2 is the same number as 525400123400.
    let is_sure = text.len() == 12 && !text.ends_with("00") && !text.contains(['.', '-']);
    if is_rounded(&text) || (matches!(cell, Cell::Number { .. }) && !is_sure) {
        bail!("has become a number, and digits may be lost; {RETYPE} with colons");
    }
    let is_mark = |c: char| ":-._\u{2010}\u{2011}\u{2013}".contains(c) || c.is_whitespace();
    let bare = text.strip_prefix("0x").or(text.strip_prefix('\'')).unwrap_or(&text);
    let groups: Vec<&str> = bare.split(is_mark).filter(|group| !group.is_empty()).collect();
    let digits: String = match groups.len() {
        // BSD and Solaris leave out each pair's leading zero.
        6 => groups.iter().map(|pair| format!("{pair:0>2}")).collect(),
        count if groups.iter().all(|group| group.len() * count == 12) => groups.concat(),
        _ => String::new(),
    };
    let mac: MacAddress = digits
        .parse()
        .ok()
        .context("is not one MAC address; give 12 hex digits, as in 52:54:00:12:34:56")?;
    let is_group = u8::from_str_radix(&digits[..2], 16).is_ok_and(|first| first & 1 == 1);
    if is_group || digits == "000000000000" {
        bail!("is a multicast or all-zero address, which no port has; correct it");
    }
    Ok(mac.to_string())
}

/// As Metal3 writes it.
pub(super) fn bmc(text: &str) -> anyhow::Result<String> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    // A URL reads 192.0.2 and 192.0.2.010 as other addresses.
    let name = host.split(':').next().unwrap_or_default();
    if host.parse::<Ipv6Addr>().is_err() && is_numeric(name) && name.parse::<Ipv4Addr>().is_err() {
        bail!("is not an IP address; give four numbers up to 255, without leading zeros");
    }
    let host = host.parse::<Ipv6Addr>().map_or(host.to_lowercase(), |ip| format!("[{ip}]"));
    // What a browser shows after the host is the BMC's login page.
    let system = if path.contains("/redfish/v1") || path.contains('@') { path } else { "" };
    let address = match scheme.to_lowercase().as_str() {
        "https" => format!("redfish-virtualmedia://{host}{system}"),
        "http" => format!("redfish-virtualmedia+http://{host}{system}"),
        scheme => format!("{scheme}://{host}{path}"),
    };
    if muster_ipmi::Address::is_meant_by(&address) {
        return Ok(address.parse::<muster_ipmi::Address>().map(|_| address)?);
    }
    address.parse::<Address>().map(|_| address).map_err(Into::into)
}

fn is_numeric(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || c == '.')
}

/// Exactly as it is in the cell.
pub(super) fn password(cell: &Cell) -> anyhow::Result<String> {
    match cell {
        Cell::Text(text) if text.contains(|c: char| c.is_control() || c == '\u{fffd}') => {
            Err(anyhow!("holds a line break, a tab or a damaged character; type it again"))
        }
        Cell::Text(text) if !is_rounded(text.trim()) => Ok(text.clone()),
        Cell::Flag(_) => Err(anyhow!("has become a truth value; {RETYPE}")),
        _ => as_typed(cell),
    }
}

/// A user name or a serial number.
pub(super) fn word(text: &str) -> anyhow::Result<String> {
    if text.len() > 128 || text.contains(|c: char| c.is_control() || c == '"') {
        bail!("is too long, or holds a quote or a line break; correct it");
    }
    Ok(text.into())
}

pub(super) fn fingerprint(text: &str) -> anyhow::Result<String> {
    // OpenSSL prints "sha256 Fingerprint=" first, and Windows puts spaces between the pairs.
    let digits = text.rsplit('=').next().unwrap_or_default().replace(char::is_whitespace, "");
    digits.parse::<Fingerprint>().map(|it| it.to_string()).map_err(Into::into)
}

/// Whether a role is one of those that NetBox's users give their servers, and that says nothing of a cluster.
pub(super) fn is_kind_of_server(text: &str) -> bool {
    let name = text.to_lowercase();
    let last = name.rsplit([' ', '-', '_']).next().unwrap_or_default();
    // A console server is a switch for serial lines.
    ["server", "servers", "hypervisor", "compute", "host"].contains(&last)
        && !["console", "terminal", "master", "control", "arbiter", "worker"]
            .iter()
            .any(|word| name.contains(word))
}

/// `None` where it is left to be decided.
pub(super) fn role(text: &str) -> anyhow::Result<Option<&'static str>> {
    let name = text.to_lowercase().replace([' ', '_'], "-");
    let platforms = ["kubernetes-", "k8s-", "openshift-", "ocp-"];
    let name = platforms.iter().find_map(|start| name.strip_prefix(start)).unwrap_or(&name);
    let name =
        ["-node", "-server", "-host"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let name = if name.replace('-', "") == "controlplane" { "master" } else { name };
    let role = Role::parse(name).map_err(|_| anyhow!("is not a role; use worker, master or arbiter, and take out the rows that are not servers"))?;
    Ok((role != Role::AutoAssign).then(|| role.name()))
}

pub(super) fn label(key: &str, value: &str) -> anyhow::Result<(String, String)> {
    if [labels::INFRA_ENV, labels::BARE_METAL_HOST].contains(&key)
        || key.starts_with("inventory.agent-install.openshift.io/")
    {
        bail!("is a label that Muster sets itself; use another key");
    }
    labels::check(key, value).map(|()| (key.into(), value.into())).ok().context("is not a label; a key and a value each have at most 63 letters, digits and inner '-', '_' or '.'")
}

/// Reads `a=b,c=d`.
pub(super) fn labels(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let pair = |item: &str| {
        let (key, value) =
            item.split_once('=').context("is not a list of labels; write a=b,c=d")?;
        label(key, value)
    };
    items(&tight).map(pair).collect()
}

/// The items of a list in one cell.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| ",;|".contains(c) || c.is_whitespace()).filter(|item| !item.is_empty())
}
