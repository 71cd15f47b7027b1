//! Asks systemd-networkd, 256 or later, which LLDP neighbours it has heard. It answers over Varlink.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use serde::Deserialize;

use crate::inventory::facts::LinkNeighbors;

const SOCKET: &str = "/run/systemd/netif/io.systemd.Network";
const CALL: &[u8] = b"{\"method\":\"io.systemd.Network.GetLLDPNeighbors\",\"parameters\":{}}\0";
const LARGEST_REPLY: u64 = 4 << 20;

#[derive(Deserialize)]
struct Reply {
    error: Option<String>,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    #[serde(rename = "Neighbors", default)]
    links: Vec<LinkNeighbors>,
}

/// Nothing where networkd does not run.
pub fn read() -> io::Result<Vec<LinkNeighbors>> {
    let mut socket = match UnixStream::connect(SOCKET) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        connected => connected?,
    };
    socket.write_all(CALL)?;
    let mut reply = Vec::new();
    BufReader::new(socket.take(LARGEST_REPLY)).read_until(0, &mut reply)?;
    reply.pop();
    let Reply { error, parameters: Parameters { mut links } } = serde_json::from_slice(&reply)?;
    links.sort();
    error.map_or(Ok(links), |error| {
        Err(io::Error::other(format!("systemd-networkd answered {error}")))
    })
}
