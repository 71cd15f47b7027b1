//! The facts that tell one machine from another.

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// What a machine says about itself when it enrols. Placeholder values are left empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    /// The SMBIOS system UUID, in lower case.
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
    /// The system's serial number.
    pub system_serial: String,
    /// The baseboard's serial number.
    pub board_serial: String,
    /// The permanent addresses of the physical NICs, sorted and in lower case. A BMC's virtual NIC is left out.
    pub mac_addresses: Vec<String>,
}

impl Identity {
    /// The name of a MAC address among the [`facts`](Self::facts).
    pub const MAC: &str = "MAC";

    /// The id that the machine proposes for itself. It is the one that the stock agent would choose.
    pub fn host_id(&self) -> Uuid {
        let hashed = |fact: &str| Uuid::from_bytes(Md5::digest(fact).into());
        if !self.board_serial.is_empty() {
            return hashed(&self.board_serial);
        }
        let by_mac = || self.mac_addresses.iter().min().map(|mac| hashed(mac));
        let nameless = Uuid::from_u128(0xdeaddead_dead_dead_dead_deaddeaddead);
        Uuid::parse_str(&self.system_uuid).ok().or_else(by_mac).unwrap_or(nameless)
    }

    /// Whether the machine has no fact at all to be recognised by.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Each fact that it has, with its name.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let named = [
            ("UUID", &self.system_uuid),
            ("system serial", &self.system_serial),
            ("board serial", &self.board_serial),
        ];
        let all = named.into_iter().chain(self.mac_addresses.iter().map(|mac| (Self::MAC, mac)));
        all.map(|(name, fact)| (name, fact.as_str())).filter(|(_, fact)| !fact.is_empty())
    }

    /// The facts that `other` has too, in words.
    pub fn shared_with(&self, other: &Self) -> Vec<String> {
        self.facts()
            .filter(|ours| other.facts().any(|theirs| theirs == *ours))
            .map(|(name, fact)| format!("{name} {}", crate::text::plain(fact)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Identity;

    #[test]
    fn the_id_comes_from_the_board_serial_then_the_uuid_then_the_lowest_mac() {
        let mut identity = Identity {
            board_serial: "abc".into(),
            system_uuid: "11111111-2222-3333-4444-555555555555".into(),
            mac_addresses: vec!["a".into(), "b".into()],
            ..Identity::default()
        };
        // The digests are RFC 1321's test vectors for "abc" and "a".
        assert_eq!(identity.host_id().to_string(), "90015098-3cd2-4fb0-d696-3f7d28e17f72");
        identity.board_serial.clear();
        assert_eq!(identity.host_id().to_string(), identity.system_uuid);
        identity.system_uuid.clear();
        assert_eq!(identity.host_id().to_string(), "0cc175b9-c0f1-b6a8-31c3-99e269772661");
    }
}
