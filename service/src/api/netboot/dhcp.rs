//! The packets of a proxy DHCP server, which says what to boot and leaves addresses to the site's own server.

use std::net::{Ipv4Addr, SocketAddr};

use dhcproto::Encodable;
use dhcproto::v4::{
    self, DhcpOption, HType, MessageType, Opcode, OptionCode, UnknownOption, borrowed,
};
use muster_assisted_api::Architecture;

pub(super) const SERVER_PORT: u16 = 67;
const CLIENT_PORT: u16 = 68;

/// Where UEFI asks again once it has an address.
pub(super) const BOOT_SERVER_PORT: u16 = 4011;

/// PXE's "discovery control": boot the offer's file, and look for no boot server. Some UEFIs stumble over it.
const BOOT_AT_ONCE: [u8; 4] = [6, 1, 8, 255];

/// Older clients and relays drop a shorter packet.
const LEAST_LENGTH: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Firmware {
    Bios,
    Uefi,
    UefiHttp,
}

/// A firmware's question. Its options are read as bytes: dhcproto's own reading of some panics on bad values.
pub(super) struct Request<'a> {
    message: borrowed::Message<'a>,
    port: u16,
    /// In lower case, with colons.
    pub(super) mac: String,
    /// Or else IANA's number for a kind that Muster cannot boot.
    pub(super) kind: Result<(Architecture, Firmware), u16>,
}

fn option(message: &borrowed::Message<'_>, code: OptionCode) -> Option<Vec<u8>> {
    message.opts().find(|it| it.code() == code).map(|it| it.data().into())
}

impl<'a> Request<'a> {
    /// `None` for all that is not a firmware's question to a boot server on `port`.
    pub(super) fn read(packet: &'a [u8], port: u16) -> Option<Self> {
        let message = borrowed::Message::new(packet).ok()?;
        let wanted = if port == SERVER_PORT { MessageType::Discover } else { MessageType::Request };
        let class = option(&message, OptionCode::ClassIdentifier)?;
        let is_question = (message.opcode(), message.htype(), message.hlen())
            == (Opcode::BootRequest, HType::Eth, 6)
            && option(&message, OptionCode::MessageType)? == [u8::from(wanted)]
            && (class.starts_with(b"PXEClient") || class.starts_with(b"HTTPClient"));
        is_question.then_some(())?;
        let in_class = || str::from_utf8(&class).ok()?.split(':').nth(2)?.parse().ok();
        let stated = option(&message, OptionCode::ClientSystemArchitecture)
            .and_then(|it| it.first_chunk().copied());
        let kind = match stated.map(u16::from_be_bytes).or_else(in_class).unwrap_or(0) {
            0 => Ok((Architecture::X86_64, Firmware::Bios)),
            // RFC 4578 swapped these two, and firmware uses both.
            7 | 9 => Ok((Architecture::X86_64, Firmware::Uefi)),
            11 => Ok((Architecture::Aarch64, Firmware::Uefi)),
            16 => Ok((Architecture::X86_64, Firmware::UefiHttp)),
            19 => Ok((Architecture::Aarch64, Firmware::UefiHttp)),
            other => Err(other),
        };
        let mac =
            Vec::from_iter(message.chaddr().iter().map(|byte| format!("{byte:02x}"))).join(":");
        Some(Self { message, port, mac, kind })
    }

    /// The answer that has the machine boot `file` from `server`, and where it goes. It never holds an address.
    pub(super) fn answer(
        &self,
        asker: SocketAddr,
        server: Ipv4Addr,
        file: &str,
    ) -> Option<(Vec<u8>, SocketAddr)> {
        let (asked, (_, firmware), none) = (&self.message, self.kind.ok()?, Ipv4Addr::UNSPECIFIED);
        let is_offer = self.port == SERVER_PORT;
        let client = if is_offer { none } else { asked.ciaddr() };
        let mut answer = v4::Message::new_with_id(
            asked.xid(),
            client,
            none,
            server,
            asked.giaddr(),
            asked.chaddr(),
        );
        answer.set_opcode(Opcode::BootReply).set_fname_str(Some(file).filter(|it| it.len() < 128)?);
        // A relay has no address to send it to.
        answer.set_flags(if is_offer { asked.flags().set_broadcast() } else { asked.flags() });
        let class: &[u8] =
            if firmware == Firmware::UefiHttp { b"HTTPClient" } else { b"PXEClient" };
        let options = answer.opts_mut();
        options.insert(DhcpOption::MessageType(if is_offer {
            MessageType::Offer
        } else {
            MessageType::Ack
        }));
        options.insert(DhcpOption::ServerIdentifier(server));
        options.insert(DhcpOption::ClassIdentifier(class.into()));
        if firmware == Firmware::Bios {
            options.insert(DhcpOption::VendorExtensions(BOOT_AT_ONCE.into()));
        }
        for code in [OptionCode::ClientMachineIdentifier, OptionCode::RelayAgentInformation] {
            if let Some(data) = option(asked, code).filter(|it| (1..=255).contains(&it.len())) {
                options.insert(DhcpOption::Unknown(UnknownOption::new(code, data)));
            }
        }
        let mut packet = answer.to_vec().ok()?;
        packet.resize(packet.len().max(LEAST_LENGTH), 0);
        let to = match asked.giaddr() {
            relay if !relay.is_unspecified() => (relay, SERVER_PORT).into(),
            _ if is_offer || asker.ip().is_unspecified() => {
                (Ipv4Addr::BROADCAST, CLIENT_PORT).into()
            }
            _ => asker,
        };
        Some((packet, to))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn discover(options: &[u8]) -> Vec<u8> {
        let mut packet = vec![0; 236];
        packet[..3].copy_from_slice(&[1, 1, 6]);
        [&packet, &v4::MAGIC[..], b"\x35\x01\x01\x3c\x14PXEClient:Arch:00011", options].concat()
    }

    #[test]
    fn the_architecture_is_the_options_or_else_the_classs() {
        let kind = |options| Request::read(&discover(options), SERVER_PORT).unwrap().kind;
        assert_eq!(kind(&[]), Ok((Architecture::Aarch64, Firmware::Uefi)));
        assert_eq!(kind(&[93, 2, 0, 9]), Ok((Architecture::X86_64, Firmware::Uefi)));
        assert_eq!(kind(&[93, 2, 0, 6]), Err(6));
    }

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]
        #[test]
        fn no_packet_panics_or_is_given_an_address(
            options in vec((prop_oneof![Just(82), Just(93), Just(97), Just(121), any::<u8>()], vec(any::<u8>(), 0..256)), 0..4),
            damage in vec((0..300_usize, any::<u8>()), 0..4),
            length in 200..1500_usize,
        ) {
            let options = options.into_iter().flat_map(|(code, data)| [vec![code, data.len() as u8], data].concat());
            let mut packet = discover(&Vec::from_iter(options));
            packet.truncate(length);
            damage.into_iter().for_each(|(at, byte)| packet.get_mut(at).into_iter().for_each(|it| *it = byte));
            let (asker, server) = ((Ipv4Addr::UNSPECIFIED, CLIENT_PORT).into(), Ipv4Addr::new(192, 0, 2, 1));
            if let Some((answer, _)) = Request::read(&packet, SERVER_PORT).and_then(|it| it.answer(asker, server, "file")) {
                prop_assert_eq!(&answer[16..20], [0; 4]);
                prop_assert_eq!(&answer[4..8], &packet[4..8]);
            }
        }
    }
}
