//! Whether the cluster's other hosts answer a ping, and from which MAC address.

use std::io;
use std::net::{IpAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, socket_with};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::blocking::blocking;

const ECHOES: u8 = 5;
const ECHO_PATIENCE: Duration = Duration::from_secs(1);
const HOSTS_AT_ONCE: usize = 16;

#[derive(Deserialize)]
pub(super) struct Peer {
    host_id: String,
    nics: Option<Vec<Nic>>,
}

#[derive(Deserialize)]
struct Nic {
    mac: Option<String>,
    ip_addresses: Option<Vec<IpAddr>>,
}

/// What came back from one address.
struct Echoes {
    /// The address that they were sent from; none without a route.
    from: Option<IpAddr>,
    round_trips: Vec<Duration>,
}

pub(super) async fn check(mut peers: Vec<Peer>) -> anyhow::Result<Value> {
    let mut reports = Vec::new();
    while !peers.is_empty() {
        let batch = peers.drain(..peers.len().min(HOSTS_AT_ONCE));
        let tasks: Vec<_> =
            batch.map(|peer| tokio::spawn(blocking(move || examine(&peer)))).collect();
        for task in tasks {
            reports.push(task.await?.context("cannot send a ping, which needs root")?);
        }
    }
    Ok(json!({"remote_hosts": reports}))
}

fn examine(peer: &Peer) -> io::Result<Value> {
    let (nics, own) = (|| peer.nics.iter().flatten(), if_addrs::get_if_addrs()?);
    let (mut layer_2, mut layer_3) = (Vec::new(), Vec::new());
    for &address in nics().flat_map(|nic| nic.ip_addresses.iter().flatten()) {
        let Echoes { from, round_trips } = ping(address)?;
        let nic = own.iter().find(|own| Some(own.ip()) == from).map_or("", |own| &own.name);
        let (count, total) = (round_trips.len() as f64, round_trips.iter().sum::<Duration>());
        layer_3.push(json!({
            "outgoing_nic": nic, "remote_ip_address": address, "successful": count > 0.,
            "average_rtt_ms": total.as_secs_f64() * 1000. / count.max(1.),
            "packet_loss_percentage": 100. - 100. * count / f64::from(ECHOES),
        }));
        if let Some((from, mac)) = from.zip(neighbour(address)) {
            let is_theirs =
                nics().flat_map(|nic| &nic.mac).any(|theirs| theirs.eq_ignore_ascii_case(&mac));
            layer_2.push(json!({
                "outgoing_nic": nic, "outgoing_ip_address": from, "remote_ip_address": address,
                "remote_mac": mac, "successful": is_theirs,
            }));
        }
    }
    Ok(json!({"host_id": peer.host_id, "l2_connectivity": layer_2, "l3_connectivity": layer_3}))
}

/// The MAC address that answered the kernel's ARP request for `address`.
fn neighbour(address: IpAddr) -> Option<String> {
    const COMPLETE: &str = "0x2";
    let (table, wanted) = (std::fs::read_to_string("/proc/net/arp").ok()?, address.to_string());
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [address, _, COMPLETE, mac, ..] if address == wanted => Some(mac.into()),
        _ => None,
    })
}

fn ping(address: IpAddr) -> io::Result<Echoes> {
    let (family, protocol, request, reply) = match address {
        IpAddr::V4(_) => (AddressFamily::INET, ipproto::ICMP, 8, 0),
        IpAddr::V6(_) => (AddressFamily::INET6, ipproto::ICMPV6, 128, 129),
    };
    let socket = UdpSocket::from(socket_with(
        family,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(protocol),
    )?);
    if socket.connect((address, 0)).is_err() {
        return Ok(Echoes { from: None, round_trips: Vec::new() });
    }
    let exchange = |_| {
        let (packet, start) = (echo_request(request), Instant::now());
        socket.send(&packet).ok()?;
        let mut buffer = [0; 128];
        loop {
            socket.set_read_timeout(Some(ECHO_PATIENCE.checked_sub(start.elapsed())?)).ok()?;
            let length = socket.recv(&mut buffer).ok()?;
            // IPv4 puts its own header first.
            let answer = buffer.get(length.saturating_sub(packet.len())..length)?;
            if answer.first() == Some(&reply) && answer.get(4..) == packet.get(4..) {
                return Some(start.elapsed());
            }
        }
    };
    let round_trips = (0..ECHOES).filter_map(exchange).collect();
    Ok(Echoes { from: Some(socket.local_addr()?.ip()), round_trips })
}

/// Its random id, sequence number and data tell its reply from any other. For IPv6 the kernel redoes the checksum.
fn echo_request(kind: u8) -> Vec<u8> {
    let mut packet = [&[kind, 0, 0, 0], &uuid::Uuid::new_v4().as_bytes()[..]].concat();
    let words = packet.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair));
    let sum = words.fold(0u16, |sum, word| {
        let (sum, carried) = sum.overflowing_add(word);
        sum + u16::from(carried)
    });
    packet[2..4].copy_from_slice(&(!sum).to_be_bytes());
    packet
}
