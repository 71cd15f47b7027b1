//! The client, and how it finds its system.

use std::fmt;

use crate::http::Connection;
use crate::resource::Resource;
use crate::secrets::printable;
use crate::{Address, Credentials, Error, MacAddress, Options, Result};

/// A client for one system of one BMC.
///
/// Making one does no I/O; it logs in at its first request. Clients share no locks or connections. Methods take
/// `&mut self`, so that two operations cannot interleave on a machine. End with [`close`](Self::close).
pub struct Bmc {
    pub(crate) connection: Connection,
    pub(crate) address: Address,
    boot_mac: Option<MacAddress>,
    root: Option<Resource>,
    system_link: Option<String>,
}

impl Bmc {
    /// Prepares a client. Fails only on an unusable CA bundle or unusable credentials.
    pub fn new(address: Address, credentials: Credentials, options: Options) -> Result<Self> {
        Ok(Self {
            connection: Connection::new(&address, credentials, &options)?,
            system_link: address.system().map(ToString::to_string),
            address,
            boot_mac: options.boot_mac,
            root: None,
        })
    }

    /// Logs out. A client that is merely dropped does so in the background, if the runtime lives long enough.
    pub async fn close(mut self) {
        self.connection.log_out().await;
    }

    pub(crate) async fn root(&mut self) -> Result<Resource> {
        if let Some(root) = &self.root {
            return Ok(root.clone());
        }
        let root = self.connection.get(self.address.root().as_str()).await?;
        Ok(self.root.insert(root).clone())
    }

    /// The system as it is now.
    pub(crate) async fn system(&mut self) -> Result<Resource> {
        let Some(link) = &self.system_link else {
            let system = self.sole_system().await?;
            self.system_link = Some(system.url.to_string());
            return Ok(system);
        };
        match self.connection.get(link).await {
            Ok(system) if is_system(&system) => Ok(system),
            Err(error) if !error.is_not_found() => Err(error),
            _ => {
                let known = printable(&self.system_links().await?.join(", "));
                Err(Error::Invalid(format!(
                    "the BMC has no system at the address's path; it has: {known}"
                )))
            }
        }
    }

    /// The system, once it is known not to be some other machine. Every change starts here.
    pub(crate) async fn confirmed_system(&mut self) -> Result<Resource> {
        let system = self.system().await?;
        if let Some(expected) = self.boot_mac {
            let nics = self.nics_of(&system).await?;
            let mut reported: Vec<_> =
                nics.iter().flat_map(|nic| [Some(nic.mac), nic.permanent_mac]).flatten().collect();
            reported.dedup();
            if !reported.is_empty() && !reported.contains(&expected) {
                return Err(Error::WrongMachine { expected, reported });
            }
        }
        Ok(system)
    }

    async fn system_links(&mut self) -> Result<Vec<String>> {
        let root = self.root().await?;
        match self.connection.find(root.link("/Systems")).await? {
            Some(systems) => self.connection.member_links(&systems).await,
            None => Ok(Vec::new()),
        }
    }

    async fn sole_system(&mut self) -> Result<Resource> {
        let links = self.system_links().await?;
        let mut systems = self.connection.find_all(&links).await?;
        let all_read = systems.len() == links.len();
        if systems.len() > 1 {
            // GPU baseboards are listed as systems, though they neither boot nor switch.
            systems.retain(|system| {
                system.at("/Boot").is_object() || system.action("#ComputerSystem.Reset").is_some()
            });
        }
        match systems.pop() {
            Some(system) if systems.is_empty() && all_read => Ok(system),
            _ if links.is_empty() => Err(Error::Unsupported("the BMC lists no system".into())),
            _ => Err(Error::Invalid(format!(
                "cannot tell which system is meant; end the address with one of {}",
                printable(&links.join(", "))
            ))),
        }
    }

    pub(crate) async fn managers(&mut self, system: &Resource) -> Result<Vec<Resource>> {
        for pointer in ["/Links/ManagedBy", "/Links/Managers"] {
            let links = system.links(pointer);
            if !links.is_empty() {
                return self.connection.find_all(&links).await;
            }
        }
        // With no link, only a sole manager is certain to be this system's.
        let root = self.root().await?;
        let all = self.connection.members(root.link("/Managers")).await?;
        Ok(if all.len() == 1 { all } else { Vec::new() })
    }
}

fn is_system(resource: &Resource) -> bool {
    resource.at("/@odata.type").as_str().is_none_or(|kind| kind.contains("ComputerSystem"))
}

impl fmt::Debug for Bmc {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Bmc")
            .field("address", &self.address.to_string())
            .finish_non_exhaustive()
    }
}
