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

const USAGE: &str = "\
Usage: muster-resident [FOLDER | OPTION]

With no argument, it reports on this system to Muster's service, and takes its orders.
With a FOLDER in place of /etc/muster/service, it only carries a hosted cluster's connections.

Options:
      --load-for-takeover  Load the discovery image in the current folder for kexec, for the takeover script
      --unload             Unload it again, if the takeover cannot go on
  -h, --help               Print help
  -V, --version            Print version";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let argument = std::env::args_os().nth(1);
    if let Some(option) =
        argument.as_ref().and_then(|it| it.to_str()).filter(|it| it.starts_with('-'))
    {
        if let Err(error) = run_option(option) {
            eprintln!("{error:#}");
            std::process::exit(1);
        }
        return;
    }
    // With a folder of another's, this is not the machine that the service means, so it only carries connections.
    if let Some(folder) = argument {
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

fn run_option(option: &str) -> anyhow::Result<()> {
    match option {
        "--load-for-takeover" => discovery::load_from(".".as_ref())?,
        "--unload" => discovery::unload(),
        "-h" | "--help" => println!("{USAGE}"),
        "-V" | "--version" => println!("muster-resident {}", env!("CARGO_PKG_VERSION")),
        _ => anyhow::bail!("there is no option {option}\n\n{USAGE}"),
    }
    Ok(())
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
