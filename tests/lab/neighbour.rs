//! Another machine on the service's boot network, which is the bridge `boot`.

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::process::Command;

use super::{Daemon, Run, Site, eventually, ip};

/// A network namespace at 198.51.100.2.
pub struct Neighbour(Daemon);

impl Neighbour {
    /// The service's address there.
    pub const SERVICE: &str = "198.51.100.1";

    /// Starts a service that answers network boots on the bridge.
    pub fn of_new_site() -> (Self, Site) {
        let mut site =
            Site::empty(&["--netboot", "boot", "--advertise", "https://198.51.100.1:8443"]);
        ip("link add boot type bridge");
        ip("address add 198.51.100.1/24 dev boot");
        ip("link set boot up");
        let this = Self::plugged_into(&site, "boot", "198.51.100.2/24");
        site.start_service();
        site.enter_namespace();
        (this, site)
    }

    pub fn plugged_into(site: &Site, bridge: &str, address: &str) -> Self {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sh", "-c", "echo ready; exec sleep infinity"]);
        let this = Self(Daemon::start(&mut holder, &site.path(&format!("{bridge}-neighbour.log"))));
        eventually(|| {
            this.0.log().contains("ready").then_some(()).ok_or("it has no network yet".into())
        });
        ip(&format!(
            "link add {bridge}-port up master {bridge} type veth peer name eth0 netns {}",
            this.0.id()
        ));
        this.command("sh -c").arg(format!("ip address add {address} dev eth0 && ip link set eth0 up && ip route add default dev eth0")).succeed();
        this
    }

    fn namespace(&self) -> String {
        format!("/proc/{}/ns/net", self.0.id())
    }

    /// A program there, with arguments separated by spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.namespace())).args(words.split(' '));
        command
    }

    #[allow(unsafe_code)]
    pub fn socket(&self, port: u16) -> UdpSocket {
        let namespace = std::fs::File::open(self.namespace()).unwrap();
        let inside = move || {
            // SAFETY: the descriptor is open, and the call changes only this thread's view of the network.
            assert_eq!(unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
            UdpSocket::bind(("0.0.0.0", port)).unwrap()
        };
        let socket = std::thread::spawn(inside).join().unwrap();
        socket.set_broadcast(true).unwrap();
        socket.set_read_timeout(Some(super::patience())).unwrap();
        socket
    }
}
