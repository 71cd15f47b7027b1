//! Muster's resident. It dials the service from an installed system, and takes a closed list of orders: it reports,
//! reboots, returns to the discovery image, and carries the connections of a hosted cluster's API server.

mod discovery;
mod orders;
mod service;
mod survey;
mod tunnel;

use std::path::Path;
use std::time::{Duration, Instant};

use self::service::Service;

/// Where the install left the service's address and CA, and this host's token.
const FOLDER: &str = "/etc/muster/service";

/// It is there on the nodes of a hosted cluster.
const TUNNEL_MARK: &str = "/etc/muster/resident/tunnel";

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if std::env::args_os().nth(1).is_some_and(|it| it == "--load-for-takeover") {
        if let Err(error) = discovery::load_from(".".as_ref()) {
            eprintln!("{error:#}");
            std::process::exit(1);
        }
        return;
    }
    // With a folder of another's, this is not the machine that the service means, so it only carries connections.
    if let Some(folder) = std::env::args_os().nth(1) {
        return keep_up("link", async || tunnel::carry(&Service::at(folder.as_ref())).await).await;
    }
    let service = Service::at(FOLDER.as_ref());
    let link = async {
        if Path::new(TUNNEL_MARK).exists() {
            keep_up("link", async || tunnel::carry(&service).await).await;
        }
    };
    let mut attendant = orders::Attendant::start();
    tokio::join!(link, keep_up("poll", async || attendant.poll(&service).await));
}

/// Starts `work` again whenever it ends, after a pause that grows while it keeps failing.
async fn keep_up(what: &str, mut work: impl AsyncFnMut() -> anyhow::Result<()>) {
    let mut pause = Duration::ZERO;
    loop {
        let start = Instant::now();
        match work().await {
            Ok(()) => eprintln!("the service has ended the {what}"),
            Err(error) => eprintln!("no {what} to the service: {error:#}"),
        }
        let last = if start.elapsed() > 2 * LONGEST_PAUSE { Duration::ZERO } else { pause };
        pause = (last * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE);
        tokio::time::sleep(pause).await;
    }
}
