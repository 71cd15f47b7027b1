//! The port on which a host passes chunks on. It is open only while the host fetches its image.

use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use muster_assisted_api::config::Secret;
use muster_assisted_api::sharing::{PORT, Peer};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use uuid::Uuid;

use super::window::Window;
use super::wire;

/// A host has one follower, and for a moment two.
const MAX_CONNECTIONS: usize = 8;

/// Serves `window` until that is closed.
pub(super) fn listen(address: IpAddr, window: Arc<Window>) -> anyhow::Result<Peer> {
    let listener =
        TcpListener::bind((address, PORT)).or_else(|_| TcpListener::bind((address, 0)))?;
    // It bounds `accept` too.
    set_socket_timeout(&listener, Timeout::Recv, Some(Duration::from_millis(200)))?;
    let ((certificate, tls), key) = (wire::identity()?, Secret::generate());
    let peer =
        Peer { id: Uuid::new_v4(), address: listener.local_addr()?, certificate, key: key.clone() };
    let accept = move || {
        for follower in (0..).take_while(|_| !window.is_closed()) {
            let Ok((socket, from)) = listener.accept() else { continue };
            if Arc::strong_count(&tls) > MAX_CONNECTIONS {
                continue;
            }
            let (tls, key, window) = (Arc::clone(&tls), key.clone(), Arc::clone(&window));
            let serve = move || {
                if let Err(error) = wire::serve(socket, tls, &key, &window, follower) {
                    tracing::debug!("{} takes no more chunks: {error}", from.ip());
                }
                window.forget(follower);
            };
            drop(std::thread::Builder::new().name("follower".into()).spawn(serve));
        }
    };
    std::thread::Builder::new().name("relay".into()).spawn(accept)?;
    Ok(peer)
}
