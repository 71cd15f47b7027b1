//! Reading nmstate's document, in which users of Assisted and OpenShift already describe their networks.

mod fields;
mod interfaces;
mod ip;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use self::fields::{Fields, Result, problem};
use crate::{Interface, Mac, Network};

impl Network {
    /// Reads an nmstate `document`. `ports` gives MAC addresses for the names of its Ethernet ports; one that is not
    /// among them needs a predictable name, such as `eno1`, and is found by that.
    ///
    /// Also gives the path of each setting that has no effect. What would leave the host with another network than
    /// the one described is an error.
    pub fn from_nmstate(
        document: &Value,
        ports: &BTreeMap<String, Mac>,
    ) -> Result<(Self, Vec<String>)> {
        let mut unused = Vec::new();
        let mut top = Fields::of("config".into(), Some(document))?;
        top.skip(&["description"]);
        let (mut interfaces, references) =
            interfaces::read(top.objects("interfaces")?, ports, &mut unused)?;

        let mut routes = top.object("routes")?;
        for entry in routes.objects("config")? {
            ip::route(entry, &mut interfaces, &mut unused)?;
        }
        let mut resolver = top.object("dns-resolver")?;
        let mut dns = resolver.object("config")?;
        let (servers, search) = (dns.values("server")?, dns.values("search")?);
        // nmstate's resolver is the host's; every renderer of ours has it on an interface.
        for interface in interfaces.iter_mut().filter(|interface| interface.is_addressed()) {
            (interface.dns_servers, interface.dns_search) = (servers.clone(), search.clone());
        }
        // `nmstatectl show` prints these, and nmstate does not apply them either.
        routes.skip(&["running"]);
        resolver.skip(&["running"]);
        [dns, resolver, routes, top].into_iter().for_each(|fields| fields.finish(&mut unused));

        let network = Self::new(interfaces);
        if !network.interfaces.iter().any(Interface::is_addressed) {
            return Err(problem("config", "gives no interface an address or DHCP"));
        }
        network.check()?;
        unused.extend(interfaces::unmet_macs(&network, references));
        Ok((network, unused))
    }
}
