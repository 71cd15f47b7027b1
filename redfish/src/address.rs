//! BMC addresses as Metal3 writes them.

use std::fmt;
use std::str::FromStr;

use url::Url;

use crate::{BootDevice, Error, Result};

const DRIVERS: [&str; 7] = [
    "redfish-virtualmedia",
    "idrac-virtualmedia",
    "ilo5-virtualmedia",
    "redfish",
    "idrac-redfish",
    "ilo5-redfish",
    "redfish-uefihttp",
];
const ROOT: &str = "/redfish/v1";

/// Where a BMC is and, optionally, which of its systems is meant:
/// `redfish-virtualmedia://bmc.example.com/redfish/v1/Systems/1`.
///
/// The scheme only says what to [boot from](Self::boot_device). The BMC's own answers decide how it is driven.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    text: String,
    root: Url,
    system: Option<Url>,
}

impl Address {
    /// Whether the scheme asks for virtual media. Under its other Redfish schemes, Metal3 boots from the network.
    pub fn names_virtual_media(&self) -> bool {
        self.boot_device() == BootDevice::VirtualCd
    }

    /// What Metal3 boots a machine from under this scheme.
    pub fn boot_device(&self) -> BootDevice {
        let driver = self.text.split([':', '+']).next().unwrap_or_default().to_ascii_lowercase();
        match driver.rsplit('-').next() {
            Some("virtualmedia") => BootDevice::VirtualCd,
            Some("uefihttp") => BootDevice::UefiHttp,
            _ => BootDevice::Network,
        }
    }

    pub(crate) fn root(&self) -> &Url {
        &self.root
    }

    pub(crate) fn system(&self) -> Option<&Url> {
        self.system.as_ref()
    }
}

impl FromStr for Address {
    type Err = Error;

    // No message repeats the text, since a mistaken address may hold a password.
    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause: &str| Error::Invalid(format!("the BMC address {cause}"));
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let transport = transport(&scheme.to_ascii_lowercase()).ok_or_else(|| {
            invalid(&format!(
                "has an unsupported scheme; use one of {}, each optionally with +http or +https, as in \
                 redfish-virtualmedia://bmc.example.com/redfish/v1/Systems/1",
                DRIVERS.join(", ")
            ))
        })?;
        if rest.contains('@') {
            return Err(invalid("holds a user name or password; give the credentials separately"));
        }
        if rest.starts_with(['/', '\\'])
            || rest.contains(|c: char| c.is_control() || c.is_whitespace())
        {
            return Err(invalid("needs a host after the scheme, and no spaces"));
        }
        let url = Url::parse(&format!("{transport}://{rest}")).map_err(|cause| {
            invalid(&format!("is malformed ({cause}); an IPv6 address goes in square brackets"))
        })?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("has a query or fragment; end it with the system's path"));
        }

        let (prefix, below_root) = match url.path() {
            "/" => ("", ""),
            path => path.split_once(ROOT).ok_or_else(|| {
                invalid("has a path outside /redfish/v1; leave the path out, or give the system's")
            })?,
        };
        let mut root = url.clone();
        root.set_path(&format!("{prefix}{ROOT}/"));
        let names_a_system = !matches!(below_root.trim_matches('/'), "" | "Systems");
        Ok(Self { text: text.to_owned(), root, system: names_a_system.then_some(url) })
    }
}

fn transport(scheme: &str) -> Option<&'static str> {
    let (driver, transport) = scheme.split_once('+').unwrap_or((scheme, "https"));
    ["http", "https"].into_iter().find(|known| *known == transport && DRIVERS.contains(&driver))
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metal3_addresses_give_a_root_and_a_system() {
        for (text, root, system) in [
            ("redfish-virtualmedia://bmc", "https://bmc/redfish/v1/", None),
            ("ilo5-virtualmedia+https://bmc/redfish/v1/Systems/", "https://bmc/redfish/v1/", None),
            (
                "Redfish-VirtualMedia+HTTP://bmc:8000/redfish/v1",
                "http://bmc:8000/redfish/v1/",
                None,
            ),
            (
                "idrac-virtualmedia://[::1]:8443/redfish/v1/Systems/System.Embedded.1",
                "https://[::1]:8443/redfish/v1/",
                Some("/redfish/v1/Systems/System.Embedded.1"),
            ),
            (
                "redfish-virtualmedia://proxy/7/redfish/v1/Systems/1",
                "https://proxy/7/redfish/v1/",
                Some("/7/redfish/v1/Systems/1"),
            ),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!(
                (address.root().as_str(), address.system().map(Url::path)),
                (root, system),
                "{text}"
            );
        }
    }

    #[test]
    fn metal3s_schemes_for_network_boot_reach_the_same_bmc() {
        for scheme in ["redfish", "idrac-redfish", "ilo5-redfish+https", "redfish-uefihttp"] {
            let address: Address = format!("{scheme}://bmc").parse().unwrap();
            assert_eq!(address.root().as_str(), "https://bmc/redfish/v1/");
            assert!(!address.names_virtual_media());
        }
        assert!("iLO5-VirtualMedia+http://bmc".parse::<Address>().unwrap().names_virtual_media());
    }

    #[test]
    fn bad_addresses_say_why_without_repeating_a_password() {
        for (text, cause) in [
            ("ipmi://bmc", "redfish-virtualmedia, idrac-virtualmedia, ilo5-virtualmedia"),
            ("libvirt://bmc", "unsupported scheme"),
            ("bmc", "unsupported scheme"),
            ("redfish-virtualmedia+ftp://bmc", "unsupported scheme"),
            ("redfish-virtualmedia://root:hunter2@bmc", "separately"),
            ("redfish-virtualmedia://root:1/hunter2@bmc", "separately"),
            ("redfish-virtualmedia://fd00::1/redfish/v1", "square brackets"),
            ("redfish-virtualmedia:///redfish/v1", "needs a host"),
            ("redfish-virtualmedia://bmc/?key=hunter2", "query"),
            ("redfish-virtualmedia://bmc/Systems/1", "outside /redfish/v1"),
        ] {
            let error = text.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
