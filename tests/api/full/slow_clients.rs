//! Clients that take the head of an answer, and then read nothing more.

use std::process::Command;

use reqwest::{Certificate, Client, Response};
use tokio::runtime::{Builder, Runtime};

use crate::lab::{Run, Site};

/// Dropping it closes every connection.
pub(super) struct SlowClients {
    unread: Vec<Response>,
    client: Client,
    token: String,
    /// It has no thread of its own, so nothing is read between the calls of `open`.
    runtime: Runtime,
}

impl SlowClients {
    /// The operator's clients, each of which waits `patience` for the head of its answer.
    pub(super) fn of(site: &Site, patience: std::time::Duration) -> Self {
        let ca = Certificate::from_pem(&std::fs::read(site.path("data/ca.crt")).unwrap()).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([ca]).read_timeout(patience);
        Self {
            unread: Vec::new(),
            client: client.build().unwrap(),
            token: site.admin_token(),
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    #[track_caller]
    pub(super) fn open(&mut self, url: &str, count: usize) {
        for _ in 0..count {
            let request = self.client.get(url).bearer_auth(&self.token);
            let response = self.runtime.block_on(async { request.send().await });
            self.unread.push(response.and_then(Response::error_for_status).unwrap());
        }
    }
}

/// How many connections to `port` have an answer waiting that their client has no room for.
pub(super) fn blocked_connections(port: u16) -> usize {
    let filter = format!("sport = :{port}");
    let sockets = Command::new("ss").args(["-Htno", &filter]).succeed();
    // The kernel runs this timer while the peer's receive window is zero.
    sockets.matches("timer:(persist").count()
}
