//! IPMI addresses as Metal3 writes them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use url::Url;

use crate::{Error, Result};

/// Metal3's name for the second dates from when virtualbmc was its only use.
const SCHEMES: [&str; 2] = ["ipmi", "libvirt"];
const PRIVILEGES: [&str; 4] = ["CALLBACK", "USER", "OPERATOR", "ADMINISTRATOR"];

/// `ipmi://HOST:PORT?privilegelevel=OPERATOR&ciphersuite=3`, where all but the host may be left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// The same as ipmitool's options.
    pub(crate) options: Vec<String>,
}

impl Address {
    /// Whether `text` asks for IPMI, by its scheme or by having none.
    pub fn is_meant_by(text: &str) -> bool {
        text.trim()
            .split_once("://")
            .is_none_or(|(scheme, _)| SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(scheme)))
    }
}

impl FromStr for Address {
    type Err = Error;

    // No message repeats the text, since a mistaken address may hold a password.
    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause: &str| Error::Invalid(format!("the BMC address {cause}"));
        let rest = text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest);
        if !Self::is_meant_by(text) {
            return Err(invalid("is not one for IPMI; write ipmi://HOST"));
        }
        if rest.contains('@') {
            return Err(invalid("holds a user name or password; give the credentials separately"));
        }
        let rest = rest.parse::<Ipv6Addr>().map_or(rest.into(), |ip| format!("[{ip}]"));
        let malformed = || invalid("is malformed; write ipmi://HOST or ipmi://HOST:PORT");
        let url = Url::parse(&format!("ipmi://{rest}")).map_err(|_| malformed())?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        // The C library reads 192.0.2 and 192.0.2.010 as other addresses.
        let is_numeric = host.split('.').all(|part| part.bytes().all(|it| it.is_ascii_digit()));
        let is_name = host.starts_with(|first: char| first.is_ascii_alphanumeric())
            && host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
        let is_host = if is_numeric {
            host.parse::<Ipv4Addr>().is_ok()
        } else {
            is_name || host.parse::<IpAddr>().is_ok()
        };
        if !is_host || url.port() == Some(0) || url.fragment().is_some() {
            return Err(malformed());
        }
        if !url.path().trim_matches('/').is_empty() {
            return Err(invalid(
                "has a path, which IPMI does not; for Redfish, begin it with redfish-virtualmedia:// or redfish://",
            ));
        }
        let mut options =
            ["-H", host, "-p", &url.port().unwrap_or(623).to_string()].map(String::from).to_vec();
        for (key, value) in url.query_pairs() {
            options.extend(match (&*key, value.to_ascii_uppercase()) {
                ("privilegelevel", level) if PRIVILEGES.contains(&&*level) => ["-L".into(), level],
                ("ciphersuite", suite) if suite.parse::<u8>().is_ok() => ["-C".into(), suite],
                _ => {
                    return Err(invalid(
                        "has a query other than privilegelevel=OPERATOR or ciphersuite=NUMBER",
                    ));
                }
            });
        }
        Ok(Self { options })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metal3s_spellings_give_a_host_and_a_port() {
        for (text, options) in [
            ("ipmi://192.0.2.7", "-H 192.0.2.7 -p 623"),
            (" 192.0.2.7:6230\r\n", "-H 192.0.2.7 -p 6230"),
            ("bmc-7.example.com:623", "-H bmc-7.example.com -p 623"),
            ("fd00::7", "-H fd00::7 -p 623"),
            ("IPMI://[fd00::7]:6230/", "-H fd00::7 -p 6230"),
            (
                "libvirt://bmc?privilegelevel=operator&ciphersuite=3",
                "-H bmc -p 623 -L OPERATOR -C 3",
            ),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().options.join(" "), options);
        }
    }

    #[test]
    fn bad_addresses_say_why_without_repeating_a_password() {
        for (text, cause) in [
            ("ipmi://root:hunter2@bmc", "separately"),
            ("bmc/redfish/v1/Systems/1", "for Redfish"),
            ("ipmi://bmc?password=hunter2", "query"),
            ("redfish://bmc", "not one for IPMI"),
            ("ipmi://", "malformed"),
            ("-Iopen", "malformed"),
            ("192.0.2.010", "malformed"),
            ("root:hunter2", "malformed"),
        ] {
            let error = text.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
