//! Network boot: proxy DHCP says what to boot, and TFTP and HTTP serve it. Each request is judged by itself, by
//! `muster_lifecycle::bare_metal::netboot`, so a restart of the service costs a machine nothing but a repeat.

mod dhcp;
mod progress;
mod tftp;

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use futures::FutureExt;
use kube::ResourceExt;
use muster_assisted_api::Architecture;
use muster_assisted_api::netboot::{REPORT_ANNOTATION, Step};
use muster_image::{BootMedia, GRUB_ENTRY_PATH, Medium};
use muster_lifecycle::Rejection;
use muster_lifecycle::bare_metal::mac_key;
use muster_lifecycle::bare_metal::netboot::{Claims, choose};
use socket2::Type;
use tokio_util::sync::CancellationToken;

use self::dhcp::{BOOT_SERVER_PORT, Firmware, Request, SERVER_PORT};
use self::progress::Progress;
use super::connection::Server;
use super::{listeners, media};
use crate::controllers::hosts::Hosts;
use crate::platform::site::links::Link;

const TFTP_PORT: u16 = 69;

/// The sockets of one interface.
pub(crate) struct Sockets {
    link: Link,
    dhcp: [UdpSocket; 2],
    tftp: UdpSocket,
    http: TcpListener,
}

impl Sockets {
    pub(crate) fn bind(link: &Link, http_port: u16) -> anyhow::Result<Self> {
        let bind = |kind, address, port, other: &str| {
            link.socket(kind, address, port).map_err(|error| {
                let way_out = match error.kind() {
                    std::io::ErrorKind::PermissionDenied => "run it as root, or with the capability CAP_NET_BIND_SERVICE as the package's unit does",
                    _ => other,
                };
                anyhow::anyhow!("--netboot cannot have port {port} of {link}: {error}; {way_out}")
            })
        };
        let dhcp = |port| {
            bind(
                Type::DGRAM,
                None,
                port,
                "the site's DHCP server must run on another machine or interface",
            )
        };
        let http = bind(
            Type::STREAM,
            Some(link.address),
            http_port,
            "name a free one with --netboot-http-port",
        )?;
        listeners::listen_on(&http)?;
        Ok(Self {
            link: link.clone(),
            dhcp: [dhcp(SERVER_PORT)?.into(), dhcp(BOOT_SERVER_PORT)?.into()],
            tftp: bind(Type::DGRAM, Some(link.address), TFTP_PORT, "stop the other TFTP server")?
                .into(),
            http: http.into(),
        })
    }
}

struct Netboot {
    hosts: Arc<Hosts>,
    progress: Progress,
}

/// Answers on each of `all`. It ends only with a failure.
pub(crate) async fn serve(
    hosts: &Arc<Hosts>,
    all: Vec<Sockets>,
    stop: &CancellationToken,
) -> anyhow::Error {
    if all.is_empty() {
        // The embedded store's Lease outlives a service that did answer.
        if let Err(error) = hosts.platform.replicas.annotate(REPORT_ANNOTATION, None).await {
            tracing::warn!("cannot record that no network boot is answered: {error}");
        }
        return std::future::pending().await;
    }
    let this = Arc::new(Netboot { hosts: Arc::clone(hosts), progress: Progress::default() });
    let names = all.iter().map(|it| it.link.to_string()).collect();
    let mut work = vec![this.progress.store(&hosts.platform, names).map(Ok).boxed()];
    for Sockets { link, dhcp, tftp, http } in all {
        tracing::info!("answering network boots on {link}");
        let netboot = Arc::clone(&this);
        let files = get(async move |uri: Uri, headers: HeaderMap| match netboot.file(uri.path()) {
            Some(medium) => media::send(medium, &headers),
            // Shim asks for files that are optional, and waits for the body of a refusal until the connection ends.
            None => (StatusCode::NOT_FOUND, [(header::CONNECTION, "close")], "no such file\n")
                .into_response(),
        });
        let web = http.local_addr().map_or(0, |it| it.port());
        work.extend(
            dhcp.map(|socket| Arc::clone(&this).answer(socket, link.address, web))
                .map(|it| async { tokio::spawn(it).await? }.boxed()),
        );
        work.push(tftp::serve(Arc::clone(&this), tftp).boxed());
        let mut server = Server::new(Router::new().fallback(files), stop.clone());
        // GRUB takes a file for empty unless it finds `Content-Length` in just that spelling.
        server.http.title_case_headers(true);
        work.push(async { Ok(listeners::accept(http, server, None).await?) }.boxed());
    }
    match futures::future::try_join_all(work).await.context("network boot has failed") {
        Err(error) => error,
        Ok(_) => std::future::pending().await,
    }
}

impl Netboot {
    /// What the machine with this address is to boot.
    fn media(&self, mac: &str, architecture: Architecture) -> Result<BootMedia, Rejection> {
        let platform = &self.hosts.platform;
        let (hosts, infra_envs) =
            (platform.bare_metal_hosts.by_key("", &mac_key(mac)), platform.infra_envs.all());
        let agents = Vec::from_iter(self.hosts.with_mac("", mac).iter().map(|slot| slot.agent()));
        let claims = Claims {
            hosts: &Vec::from_iter(hosts.iter().map(Arc::as_ref)),
            agents: &Vec::from_iter(agents.iter().map(Arc::as_ref)),
        };
        let chosen =
            choose(architecture, &claims, &Vec::from_iter(infra_envs.iter().map(Arc::as_ref)))?;
        let (namespace, name) = (chosen.namespace().unwrap_or_default(), chosen.name_any());
        // Not the token of its BMC, which proves more than a MAC address can.
        match self.hosts.infra_envs.media(&namespace, &name) {
            Some(media) if media.boots_by_network() => Ok(media),
            Some(_) => {
                Err("the base image is too old for network boot; run `muster image build`".into())
            }
            None => {
                Err(format!("its InfraEnv {name} has no ISO; `muster infraenv list` says why")
                    .into())
            }
        }
    }

    /// The file at `ARCHITECTURE/MAC/NAME`.
    fn file(&self, path: &str) -> Option<Medium> {
        // Shim doubles a slash.
        let path = Vec::from_iter(path.split('/').filter(|part| !part.is_empty())).join("/");
        if path == GRUB_ENTRY_PATH {
            return self.hosts.infra_envs.grub_entry();
        }
        let [architecture, mac, name] = Vec::from_iter(path.splitn(3, '/'))[..] else {
            return None;
        };
        let mac = mac.parse::<muster_redfish::MacAddress>().ok()?.to_string();
        let media = self.media(&mac, Architecture::parse(architecture)?).ok()?;
        let (medium, step) = media.network_file(&mac.replace(':', "-"), name)?;
        self.progress.note(&mac, step, String::new());
        Some(medium)
    }

    /// The name of the first file to boot, or `None` if the machine is not to be answered.
    fn offer(&self, request: &Request<'_>, web: (Ipv4Addr, u16)) -> Option<String> {
        let unknown = |number| {
            format!("its firmware is neither a BIOS nor 64-bit UEFI for x86 or Arm (DHCP's architecture {number})")
                .into()
        };
        let chosen = request.kind.map_err(unknown).and_then(|(architecture, firmware)| {
            Ok((self.media(&request.mac, architecture)?, firmware))
        });
        let (media, firmware) = chosen
            .map_err(|Rejection(why)| self.progress.note(&request.mac, Step::Ignored, why))
            .ok()?;
        self.progress.note(&request.mac, Step::Offered, String::new());
        let path = format!(
            "{}/{}",
            media.network_folder(&request.mac.replace(':', "-")),
            media.first_network_file(firmware != Firmware::Bios)
        );
        Some(if firmware == Firmware::UefiHttp {
            format!("http://{}:{}/{path}", web.0, web.1)
        } else {
            path
        })
    }

    async fn answer(
        self: Arc<Self>,
        socket: UdpSocket,
        address: Ipv4Addr,
        web: u16,
    ) -> anyhow::Result<()> {
        let (port, socket, mut packet) =
            (socket.local_addr()?.port(), tokio::net::UdpSocket::from_std(socket)?, [0; 1500]);
        loop {
            // A link that goes down must not end the service.
            let Ok((length, asker)) = socket.recv_from(&mut packet).await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let request = Request::read(&packet[..length], port);
            let answer =
                request.and_then(|it| it.answer(asker, address, &self.offer(&it, (address, web))?));
            // Answers to a relay that does not exist fill the queue, and waiting for room would stall the others.
            if let Some(Err(error)) = answer
                .map(|(answer, to)| socket2::SockRef::from(&socket).send_to(&answer, &to.into()))
            {
                tracing::debug!("cannot answer a network boot: {error}");
            }
        }
    }
}
