//! Which Agent a BareMetalHost is.

use std::collections::BTreeSet;

use kube::ResourceExt;
use muster_assisted_api::bare_metal::SERIAL;
use muster_assisted_api::enrolment::Enrolment;
use muster_assisted_api::identity::Identity;
use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_assisted_api::text;
use uuid::Uuid;

/// What a BMC says of its machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BmcFacts {
    /// The system's UUID.
    pub uuid: Option<String>,
    /// Its serial numbers. Vendors differ in which of them SMBIOS has.
    pub serials: Vec<String>,
}

impl BmcFacts {
    /// Says how `identity` is of another machine, if it is.
    fn contradict(&self, identity: &Identity) -> Option<String> {
        if let Some((ours, theirs)) =
            self.uuid.as_deref().and_then(parse).zip(parse(&identity.system_uuid))
        {
            // Some BMCs read the first three groups in the other byte order.
            if ours != theirs && ours != Uuid::from_bytes_le(theirs.into_bytes()) {
                return Some(format!("its UUID is {theirs}, and the BMC's is {ours}"));
            }
        }
        let (theirs, ours) = differ(serials_of(identity), self.serials.iter().map(String::as_str))?;
        Some(format!("its serial number is {theirs}, and the BMC's is {ours}"))
    }

    /// Whether the BMC gives a UUID or a serial number, and `identity` has none to compare with that.
    fn go_unanswered(&self, identity: &Identity) -> bool {
        let (has_uuid, has_serial) =
            (self.uuid.as_deref().and_then(parse).is_some(), self.has_serial());
        let is_answered = (has_uuid && parse(&identity.system_uuid).is_some())
            || (has_serial && has_serial_number(identity));
        (has_uuid || has_serial) && !is_answered
    }

    fn has_serial(&self) -> bool {
        self.serials.iter().any(|serial| !serial.trim().is_empty())
    }
}

fn parse(text: &str) -> Option<Uuid> {
    Uuid::parse_str(text).ok().filter(|uuid| !uuid.is_nil() && !uuid.is_max())
}

fn has_serial_number(identity: &Identity) -> bool {
    serials_of(identity).iter().any(|serial| !serial.trim().is_empty())
}

fn serials_of(identity: &Identity) -> [&str; 2] {
    [&identity.system_serial, &identity.board_serial]
}

/// Both sides' serial numbers in words, if both give some and none is on both.
fn differ<'a>(
    left: impl IntoIterator<Item = &'a str>,
    right: impl IntoIterator<Item = &'a str>,
) -> Option<(String, String)> {
    let given = |serials: &mut dyn Iterator<Item = &str>| -> BTreeSet<String> {
        let all = serials.map(|serial| serial.trim().to_ascii_uppercase());
        all.filter(|serial| !serial.is_empty()).collect()
    };
    let (left, right) = (given(&mut left.into_iter()), given(&mut right.into_iter()));
    let words = |serials| Vec::from_iter(serials).join(" or ");
    (!left.is_empty() && !right.is_empty() && left.is_disjoint(&right))
        .then(|| (words(left), words(right)))
}

/// Why no Agent is paired although some come into question.
#[derive(Clone, Debug, PartialEq)]
pub enum NotPaired {
    /// The BMC may be another machine's, so it must not be used.
    Doubt(String),
    /// An Agent has the boot MAC address and nothing more. Booting the BMC's own ISO would settle it.
    Unproven(String),
}

fn has_token(host: &BareMetalHost, enrolment: &Enrolment) -> bool {
    enrolment.booted_by.is_some() && enrolment.booted_by == host.booted_by()
}

/// Whether `agent` has the boot MAC address of `host`, or, where none is given, booted its BMC's own ISO.
pub fn may_be(host: &BareMetalHost, agent: &Agent) -> bool {
    agent.enrolment().is_some_and(|enrolment| match host.boot_mac() {
        Some(mac) => {
            enrolment.identity.mac_addresses.iter().any(|own| text::is_same_mac(own, &mac))
        }
        None => has_token(host, enrolment),
    })
}

/// The one among [`keys`] that stands for a boot MAC address.
pub fn mac_key(mac: &str) -> String {
    format!("mac {}", mac.replace([':', '-', '.', ' '], "").to_ascii_lowercase())
}

/// What to index `host` by. Two that [`conflict`] share a key.
pub fn keys(host: &BareMetalHost) -> Vec<String> {
    let bmc =
        host.spec.bmc.as_ref().filter(|_| host.has_bmc()).map(|it| format!("bmc {}", it.address));
    let name = format!("name {}", host.name_any());
    host.boot_mac().as_deref().map(mac_key).into_iter().chain(bmc).chain([name]).collect()
}

/// Every BareMetalHost that `agent` is paired with, or could be, has one of these among its [`keys`].
pub fn keys_of_agent(agent: &Agent) -> Vec<String> {
    let macs = agent.enrolment().into_iter().flat_map(|it| &it.identity.mac_addresses);
    let booted_by =
        agent.enrolment().and_then(|it| Some(it.booted_by.as_ref()?.bare_metal_host.as_str()));
    let names = booted_by.into_iter().chain(agent.paired_with()).map(|name| format!("name {name}"));
    macs.map(|mac| mac_key(mac)).chain(names).collect()
}

/// Whether the BMC of `host` is still that of the machine of `agent`. Its status keeps the last Agent's name after it
/// is pointed at another machine, for as long as the new BMC does not answer.
pub fn is_paired_with(host: &BareMetalHost, agent: &Agent) -> bool {
    host.status.as_ref().is_some_and(|it| it.agent == agent.metadata.name) && may_be(host, agent)
}

/// Says that `other` stands for the same machine as `host`, if it does.
pub fn conflict(host: &BareMetalHost, other: &BareMetalHost) -> Option<String> {
    let bmcs = host.spec.bmc.as_ref().zip(other.spec.bmc.as_ref()).filter(|_| host.has_bmc());
    let shared = match host.boot_mac().zip(other.boot_mac()) {
        Some((ours, theirs)) => (ours == theirs).then_some("boot MAC address"),
        None => bmcs
            .is_some_and(|(ours, theirs)| ours.address == theirs.address)
            .then_some("BMC address"),
    };
    let shared = shared.filter(|_| host.metadata.uid != other.metadata.uid)?;
    Some(format!(
        "the BareMetalHost {} has the same {shared}; correct one of them",
        other.name_any()
    ))
}

/// The one Agent among `candidates` that is the machine of `host`. Each has its boot MAC address or its BMC's token.
pub fn pair<'a>(
    host: &BareMetalHost,
    facts: &BmcFacts,
    candidates: &[&'a Agent],
) -> Result<Option<&'a Agent>, NotPaired> {
    let enrolled = || {
        let all = candidates.iter().filter_map(|agent| Some((*agent, agent.enrolment()?)));
        // A token that was made for its former BMC says nothing.
        all.filter(|(agent, enrolment)| has_token(host, enrolment) || may_be(host, agent))
    };
    // A BMC need not know every serial number of its machine, so an Agent that has the expected one outweighs it.
    let is_confirmed = enrolled().any(|(_, enrolment)| {
        let own = serials_of(&enrolment.identity);
        host.serial().is_some_and(|serial| own.iter().any(|own| own.eq_ignore_ascii_case(serial)))
    });
    if let Some(how) =
        unexpected(host, facts.serials.iter().map(String::as_str)).filter(|_| !is_confirmed)
    {
        return Err(NotPaired::Doubt(format!("the BMC has a machine, but {how}")));
    }
    let (mut fitting, mut objections) = (Vec::new(), Vec::new());
    for (agent, enrolment) in enrolled() {
        match judge(host, facts, agent, enrolment) {
            Ok(()) => fitting.push((agent, has_token(host, enrolment))),
            Err(objection) => objections.push(objection),
        }
    }
    // The token outweighs the address. Of two records with the token, the silent one is of hardware that has changed.
    let rank =
        |(agent, has_token): &(&Agent, bool)| (*has_token, *has_token && agent.shows_connected());
    let best = fitting.iter().map(rank).max();
    fitting.retain(|candidate| Some(rank(candidate)) == best);
    match fitting.as_slice() {
        [(agent, _)] => Ok(Some(agent)),
        [] => objections
            .into_iter()
            .min_by_key(|it| matches!(it, NotPaired::Unproven(_)))
            .map_or(Ok(None), Err),
        several => {
            let names: Vec<String> = several.iter().map(|(agent, _)| agent.name_any()).collect();
            Err(NotPaired::Doubt(format!(
                "the Agents {} all have the boot MAC address or the BMC's ISO; delete those that are not this machine",
                names.join(" and ")
            )))
        }
    }
}

fn unexpected<'a>(
    host: &'a BareMetalHost,
    serials: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let (found, expected) = differ(serials, host.serial())?;
    Some(format!(
        "its serial number is {found}, and {expected} is expected; correct the rack list, or the annotation {SERIAL}"
    ))
}

fn judge(
    host: &BareMetalHost,
    facts: &BmcFacts,
    agent: &Agent,
    enrolment: &Enrolment,
) -> Result<(), NotPaired> {
    let (identity, has_token) = (&enrolment.identity, has_token(host, enrolment));
    let claim = if has_token { "booted the BMC's ISO" } else { "has the boot MAC address" };
    let but = |how: String| format!("the Agent {} {claim}, but {how}", agent.name_any());
    // A machine with a system must not be sent to the ISO for being unknown.
    let is_installed = agent.record().is_some_and(|record| record.installed().is_some());
    let unproven = |how| match is_installed || !host.has_bmc() {
        true => Err(NotPaired::Doubt(but(how))),
        false => Err(NotPaired::Unproven(but(how))),
    };
    if Some(enrolment.infra_env.as_str()) != host.infra_env() {
        return unproven(format!(
            "it booted the ISO of the InfraEnv {}; boot it from that of {}, or correct the BareMetalHost's label",
            enrolment.infra_env,
            host.infra_env().unwrap_or_default()
        ));
    }
    let by_bmc = facts
        .contradict(identity)
        .or((!may_be(host, agent)).then(|| "it lacks the boot MAC address".into()));
    let by_bmc = by_bmc.map(|how| format!("{how}; check spec.bmc.address and spec.bootMACAddress"));
    if let Some(how) = by_bmc.or(unexpected(host, serials_of(identity))) {
        return Err(NotPaired::Doubt(but(how)));
    }
    // A pairing that has led to an install approves nothing more.
    if is_installed && agent.paired_with() == host.metadata.name.as_deref() {
        return Ok(());
    }
    match host.serial().filter(|_| !has_serial_number(identity)) {
        Some(_) if has_token && facts.has_serial() => Ok(()),
        Some(serial) => unproven(format!(
            "it gives no serial number, and {} is expected; remove the annotation {SERIAL} if it is the right machine",
            text::plain(serial)
        )),
        None if !has_token && facts.go_unanswered(identity) => {
            unproven("it gives neither the UUID nor the serial number that the BMC does; have the BMC restart it".into())
        }
        None => Ok(()),
    }
}
