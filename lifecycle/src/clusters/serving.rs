//! Which serving certificates a kubelet may have. The cluster's own CA signs them, so one for another's name or
//! address would let a node pose as that.

use std::net::IpAddr;

use muster_assisted_api::resources::Agent;

use crate::Rejection;
use crate::pools::node_name;

/// A request for a kubelet's serving certificate.
#[derive(Clone, Debug, Default)]
pub struct ServingRequest {
    /// The user who made it.
    pub requester: String,
    /// The common name that it asks for.
    pub subject: String,
    /// The names and addresses that it asks for.
    pub names: Vec<String>,
}

/// `hosts` are those that are bound to the cluster, and `reserved` the names and addresses of its API.
pub fn check(
    request: &ServingRequest,
    hosts: &[&Agent],
    reserved: &[String],
) -> Result<(), Rejection> {
    let is_requester =
        |agent: &&&Agent| request.requester == format!("system:node:{}", node_name(agent));
    let host = hosts.iter().find(is_requester).filter(|_| request.subject == request.requester);
    let host = host.ok_or("it is not from the kubelet of a host that is bound to the cluster")?;
    let addresses = host.addresses();
    let addresses = addresses.chain(&host.spec.node_address).flat_map(|text| text.split(','));
    let addresses =
        addresses.filter_map(|text| text.split('/').next()?.trim().parse::<IpAddr>().ok());
    let own: Vec<_> =
        addresses.map(|address| address.to_string()).chain([node_name(host)]).collect();
    match request.names.iter().find(|name| !own.contains(name) || reserved.contains(name)) {
        Some(name) => {
            Err(format!("{name} is not known to be the host {}'s own", node_name(host)).into())
        }
        None => Ok(()),
    }
}
