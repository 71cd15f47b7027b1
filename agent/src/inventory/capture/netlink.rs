//! Asks the kernel for links, addresses and routes, as rtnetlink(7) describes.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::inventory::facts::{Address, Link, Network, Route};

const HEADER: usize = 16;
/// The sizes of `ifinfomsg`, `ifaddrmsg`, `rtmsg` and `rtnexthop`, which come before the attributes.
const LINK: usize = 16;
const ADDRESS: usize = 8;
const ROUTE: usize = 12;
const NEXT_HOP: usize = 8;
/// A router can have a million. Default routes are kept beyond this.
const MOST_ROUTES: usize = 256;

pub fn read() -> io::Result<Network> {
    let mut network = Network::default();
    dump(libc::RTM_GETLINK, LINK, |message| network.links.extend(link(message)))?;
    dump(libc::RTM_GETADDR, ADDRESS, |message| network.addresses.extend(address(message)))?;
    dump(libc::RTM_GETROUTE, ROUTE, |message| {
        let room = network.routes.len() < MOST_ROUTES;
        network.routes.extend(
            routes(message)
                .into_iter()
                .flatten()
                .filter(|route| room || route.destination.is_unspecified()),
        );
    })?;
    Ok(network)
}

fn dump(request_type: u16, body: usize, mut each: impl FnMut(&[u8])) -> io::Result<()> {
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let mut request = ((HEADER + body) as u32).to_ne_bytes().to_vec();
    request.extend(request_type.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request.resize(HEADER + body, 0);
    rustix::net::send(&socket, &request, SendFlags::empty())?;

    // The kernel puts at most 32 KiB in one datagram of a dump.
    let mut buffer = vec![0; 32 << 10];
    loop {
        let (length, _) = rustix::io::retry_on_intr(|| {
            rustix::net::recv(&socket, &mut buffer[..], RecvFlags::empty())
        })?;
        for message in records(&buffer[..length], HEADER, |rest| Some(u32_at(rest, 0)? as usize)) {
            let payload = &message[HEADER..];
            match i32::from(u16_at(message, 4).unwrap_or_default()) {
                libc::NLMSG_DONE | libc::NLMSG_ERROR => {
                    return match u32_at(payload, 0).unwrap_or_default().cast_signed() {
                        0.. => Ok(()),
                        errno => Err(io::Error::from_raw_os_error(errno.saturating_neg())),
                    };
                }
                _ => each(payload),
            }
        }
    }
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Splits records that start with their own length and are padded to four bytes.
fn records(
    mut rest: &[u8],
    header: usize,
    length: fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = rest.get(..length(rest).filter(|length| *length >= header)?)?;
        rest = rest.get(record.len().next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}

fn short_length(record: &[u8]) -> Option<usize> {
    u16_at(record, 0).map(usize::from)
}

fn attribute(attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    let is_wanted = |record: &&[u8]| {
        u16_at(record, 2).map(|kind| kind & libc::NLA_TYPE_MASK as u16) == Some(wanted)
    };
    records(attributes, 4, short_length).find(is_wanted).map(|record| &record[4..])
}

fn number(attributes: &[u8], wanted: u16) -> Option<u32> {
    u32_at(attribute(attributes, wanted)?, 0)
}

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

fn link(message: &[u8]) -> Option<Link> {
    let attributes = message.get(LINK..)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
    let mac = |wanted| {
        attribute(attributes, wanted).map(crate::inventory::facts::mac_text).unwrap_or_default()
    };
    let kind = attribute(attributes, libc::IFLA_LINKINFO)
        .and_then(|info| attribute(info, libc::IFLA_INFO_KIND));
    Some(Link {
        index: u32_at(message, 4)?,
        name: text(attribute(attributes, libc::IFLA_IFNAME)?),
        kind: kind.map(text).unwrap_or_default(),
        flags: u32_at(message, 8)?,
        mtu: number(attributes, libc::IFLA_MTU).unwrap_or_default(),
        address: mac(libc::IFLA_ADDRESS),
        permanent_address: mac(libc::IFLA_PERM_ADDRESS),
        master: number(attributes, libc::IFLA_MASTER),
    })
}

fn address(message: &[u8]) -> Option<Address> {
    let attributes = message.get(ADDRESS..)?;
    // On a point-to-point link IFA_ADDRESS is the peer's.
    let local = attribute(attributes, libc::IFA_LOCAL)
        .or_else(|| attribute(attributes, libc::IFA_ADDRESS))?;
    Some(Address {
        link: u32_at(message, 4)?,
        address: ip(local)?,
        prefix: message[1],
        flags: message[2],
    })
}

fn routes(message: &[u8]) -> Option<Vec<Route>> {
    let attributes = message.get(ROUTE..)?;
    if message[4] != libc::RT_TABLE_MAIN || message[7] != libc::RTN_UNICAST {
        return None;
    }
    let anywhere = match i32::from(message[0]) {
        libc::AF_INET => Ipv4Addr::UNSPECIFIED.into(),
        libc::AF_INET6 => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    let route = |link: Option<u32>, hop: &[u8]| Route {
        link: link.unwrap_or_default(),
        destination: attribute(attributes, libc::RTA_DST).and_then(ip).unwrap_or(anywhere),
        // RTA_VIA is a gateway of the other family, which it names first.
        gateway: attribute(hop, libc::RTA_GATEWAY)
            .or_else(|| attribute(hop, libc::RTA_VIA)?.get(2..))
            .and_then(ip),
        metric: number(attributes, libc::RTA_PRIORITY).unwrap_or_default(),
    };
    Some(match attribute(attributes, libc::RTA_MULTIPATH) {
        Some(hops) => records(hops, NEXT_HOP, short_length)
            .map(|hop| route(u32_at(hop, 4), &hop[NEXT_HOP..]))
            .collect(),
        None => vec![route(number(attributes, libc::RTA_OIF), attributes)],
    })
}
