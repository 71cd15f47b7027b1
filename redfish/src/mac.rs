//! Ethernet addresses, which every BMC spells differently.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// An Ethernet address. Parsing ignores case and the separators `:`, `-` and `.`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MacAddress([u8; 6]);

impl MacAddress {
    /// BMCs list these for ports that they have not read yet.
    pub(crate) fn is_placeholder(self) -> bool {
        self.0 == [0; 6] || self.0 == [0xff; 6]
    }
}

impl FromStr for MacAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut bytes = [0; 6];
        hex::decode_to_slice(text.trim().replace([':', '-', '.'], ""), &mut bytes).map_err(
            |_| {
                Error::Invalid(
                    "a MAC address is six pairs of hex digits, as in 52:54:00:12:34:56".into(),
                )
            },
        )?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for MacAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl serde::Serialize for MacAddress {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
