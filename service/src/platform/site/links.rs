//! The interfaces of `--netboot`, and sockets that hear and speak on one of them alone.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::{fmt, io};

use anyhow::Context;
use socket2::{Domain, Socket, Type};

const WAKE_PORT: u16 = 9;

#[derive(Clone, Debug)]
pub(crate) struct Link {
    name: String,
    pub(crate) address: Ipv4Addr,
}

impl Link {
    pub(crate) fn named(name: &str) -> anyhow::Result<Self> {
        let all = if_addrs::get_if_addrs().context("cannot list this machine's interfaces")?;
        let mut all = all.into_iter().filter_map(|it| match it.ip() {
            IpAddr::V4(address) => Some(Self { name: it.name, address }),
            IpAddr::V6(_) => None,
        });
        all.clone().find(|link| link.name == name).with_context(|| {
            let known = Vec::from_iter(all.by_ref().map(|link| link.to_string())).join(", ");
            format!("--netboot needs an interface that is up and has an IPv4 address, and {name:?} is none; there are {known}")
        })
    }

    /// With no address, it takes broadcasts too.
    pub(crate) fn socket(
        &self,
        kind: Type,
        address: Option<Ipv4Addr>,
        port: u16,
    ) -> io::Result<Socket> {
        let socket = Socket::new(Domain::IPV4, kind, None)?;
        socket.bind_device(Some(self.name.as_bytes()))?;
        socket.set_nonblocking(true)?;
        // Over UDP, sharing the port would take packets away from another server.
        if kind == Type::DGRAM {
            socket.set_broadcast(true)
        } else {
            socket.set_reuse_address(true)
        }?;
        socket.bind(&SocketAddr::from((address.unwrap_or(Ipv4Addr::UNSPECIFIED), port)).into())?;
        Ok(socket)
    }

    /// Broadcasts Wake-on-LAN's packet for `mac`.
    pub(crate) fn wake(&self, mac: &str) -> anyhow::Result<()> {
        let packet = [vec![0xff; 6], hex::decode(mac.replace(':', ""))?.repeat(16)].concat();
        UdpSocket::from(self.socket(Type::DGRAM, None, 0)?)
            .send_to(&packet, (Ipv4Addr::BROADCAST, WAKE_PORT))?;
        Ok(())
    }
}

impl fmt::Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({})", self.name, self.address)
    }
}
