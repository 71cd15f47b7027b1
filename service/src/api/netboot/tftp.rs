//! The boot files over TFTP.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use async_tftp::packet::Error;
use async_tftp::server::{Handler, TftpServerBuilder};
use futures::io::{AsyncRead, Sink};
use muster_image::Medium;

use super::Netboot;

/// What fits in one Ethernet frame, as firmware is poor at putting fragments together.
const MAX_BLOCK: u16 = 1468;
const MAX_WINDOW: u16 = 16;

/// A client that falls silent is given up after this many repeats, two seconds apart.
const REPEATS: u32 = 10;

/// Firmware abandons the transfers by which it asks for a size, and those last until they are given up.
const MAX_OF_ONE_CLIENT: usize = 16;
const MAX_CLIENTS: usize = 4096;

pub(super) async fn serve(netboot: Arc<Netboot>, socket: UdpSocket) -> anyhow::Result<()> {
    let builder = TftpServerBuilder::with_handler(Files { netboot, clients: HashMap::new() })
        .std_socket(socket)?;
    let builder = builder.block_size_limit(MAX_BLOCK).window_size_limit(MAX_WINDOW);
    let builder =
        builder.timeout(Duration::from_secs(2)).ignore_client_timeout().max_send_retries(REPEATS);
    let (server, runtime) = (builder.build().await?, tokio::runtime::Handle::current());
    // On a thread of its own, since it reads the disk as it sends.
    let (tell, end) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .name("tftp".into())
        .spawn(move || tell.send(runtime.block_on(server.serve())))?;
    Ok(end.await??)
}

struct Files {
    netboot: Arc<Netboot>,
    /// Each transfer holds its client's.
    clients: HashMap<IpAddr, Weak<()>>,
}

impl Handler for Files {
    type Reader = Transfer;
    type Writer = Sink;

    async fn read_req_open(
        &mut self,
        client: &SocketAddr,
        path: &Path,
    ) -> Result<(Transfer, Option<u64>), Error> {
        self.clients.retain(|_, transfers| transfers.strong_count() > 0);
        let share = self.clients.get(&client.ip()).and_then(Weak::upgrade).unwrap_or_default();
        if Arc::strong_count(&share) > MAX_OF_ONE_CLIENT || self.clients.len() > MAX_CLIENTS {
            return Err(Error::Msg("too many transfers at once".into()));
        }
        let medium =
            path.to_str().and_then(|path| self.netboot.file(path)).ok_or(Error::FileNotFound)?;
        self.clients.insert(client.ip(), Arc::downgrade(&share));
        let size = medium.size();
        Ok((Transfer { medium, offset: 0, _share: share }, Some(size)))
    }

    async fn write_req_open(
        &mut self,
        _: &SocketAddr,
        _: &Path,
        _: Option<u64>,
    ) -> Result<Sink, Error> {
        Err(Error::PermissionDenied)
    }
}

struct Transfer {
    medium: Medium,
    offset: u64,
    _share: Arc<()>,
}

impl AsyncRead for Transfer {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let length = (self.medium.size() - self.offset).min(buffer.len() as u64) as usize;
        self.medium.read_at(&mut buffer[..length], self.offset)?;
        self.offset += length as u64;
        Poll::Ready(Ok(length))
    }
}
