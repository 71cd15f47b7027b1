//! One host of the list.

use std::collections::BTreeMap;

use muster_lifecycle::RootDeviceHints;

use super::cells::Cells;
use super::{Field, Network, Options, disk, network, values};
use crate::import::claims::Claim;
use crate::import::sheet::Cell;

/// A value that could not be read is left empty, so that the others can still be compared with other rows.
pub(crate) struct Row {
    pub(crate) number: usize,
    pub(crate) hostname: String,
    /// Empty too where the list has no such column.
    pub(crate) mac: String,
    pub(crate) bmc: Option<Bmc>,
    pub(crate) serial: Option<String>,
    pub(crate) role: Option<&'static str>,
    pub(crate) disk: Option<RootDeviceHints>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) network: Option<Network>,
}

pub(crate) struct Bmc {
    pub(crate) address: String,
    pub(crate) username: String,
    pub(crate) password: String,
    pub(crate) fingerprint: Option<String>,
}

impl Row {
    pub(super) fn read(cells: &mut Cells, options: &Options, is_encoding_guessed: bool) -> Self {
        cells.require(&Field::Hostname, "every host needs a name");
        let hostname = cells.optional(&Field::Hostname, values::hostname).unwrap_or_default();
        if cells.header.has(&Field::Mac) {
            cells.require(&Field::Mac, "give the MAC address of the port that the host boots with");
        } else {
            cells.require(&Field::Bmc, "in a list with no column mac, every host needs a BMC");
            if !cells.has(&Field::Serial) {
                cells.notice("with no MAC address and no serial number, nothing guards against a mistyped BMC address");
            }
        }
        let mac = cells.each(&Field::Mac, values::mac).pop().unwrap_or_default();
        Self {
            number: cells.row,
            hostname,
            bmc: bmc(cells, options, is_encoding_guessed),
            serial: cells.optional(&Field::Serial, values::word),
            role: role(cells),
            disk: cells.optional(&Field::Disk, disk::hints),
            network: network::read(cells, &mac),
            labels: labels(cells),
            mac,
        }
    }

    /// The boot port's address, and those of the ports that are bonded with it.
    pub(crate) fn macs(&self) -> impl Iterator<Item = &String> {
        let bonded = self.network.iter().flat_map(Network::bonded_macs);
        [&self.mac].into_iter().filter(|mac| !mac.is_empty()).chain(bonded)
    }

    /// What no other host may have, each with the column that gives it.
    pub(crate) fn claims(&self) -> Vec<(Field, Claim)> {
        let addresses = self.network.iter().flat_map(|network| &network.addresses);
        let own = [
            (Field::Hostname, Claim::hostname(&self.hostname)),
            (Field::Mac, Claim::mac(&self.mac)),
            (Field::Bmc, self.bmc.as_ref().and_then(|bmc| Claim::bmc(&bmc.address))),
            (Field::Serial, self.serial.as_deref().and_then(Claim::serial)),
        ];
        let all =
            own.into_iter().chain(addresses.map(|net| (Field::Ip, Some(Claim::ip(net.addr())))));
        let bonded = self.network.iter().flat_map(Network::bonded_macs);
        all.chain(bonded.map(|mac| (Field::BondPorts, Claim::mac(mac))))
            .filter_map(|(field, claim)| Some((field, claim?)))
            .collect()
    }
}

fn role(cells: &mut Cells) -> Option<&'static str> {
    if cells.of(&Field::Role).iter().any(|(_, cell)| values::is_kind_of_server(&cell.trimmed())) {
        cells.notice("the role only says that it is a server, so the host gets none");
        return None;
    }
    cells.optional(&Field::Role, values::role).flatten()
}

fn bmc(cells: &mut Cells, options: &Options, is_encoding_guessed: bool) -> Option<Bmc> {
    if !cells.has(&Field::Bmc) {
        if cells.has(&Field::Password) {
            cells.notice("the password is not used, as there is no BMC");
        }
        return None;
    }
    let address = cells.optional(&Field::Bmc, values::bmc).unwrap_or_default();
    let has_logins = [Field::Username, Field::Password].iter().any(|it| cells.header.has(it));
    let known = options.known_logins.get(&address).filter(|_| !has_logins).cloned().unzip();
    let username =
        match options.username.clone().or(known.0).filter(|_| !cells.has(&Field::Username)) {
            Some(shared) => shared,
            None => {
                cells.require(
                    &Field::Username,
                    "a BMC needs a user name, here or from --bmc-username",
                );
                cells.optional(&Field::Username, values::word).unwrap_or_default()
            }
        };
    let password =
        match options.password.clone().or(known.1).filter(|_| !cells.has(&Field::Password)) {
            Some(shared) => shared,
            None => {
                cells.require(
                    &Field::Password,
                    "a BMC needs a password, here or from --bmc-password-file",
                );
                cells.each(&Field::Password, values::password).pop().unwrap_or_default()
            }
        };
    let is_number = matches!(cells.of(&Field::Password)[..], [(_, Cell::Number { .. })]);
    for (applies, notice) in [
        (password.trim() != password, "the password starts or ends with a space, which is kept"),
        (
            is_number && !password.is_empty(),
            "the password is stored as a number, and is taken as the cell shows it; a leading zero that is not shown is lost",
        ),
        (
            is_encoding_guessed
                && cells.has(&Field::Password)
                && !(password.is_ascii() && username.is_ascii()),
            "the login is read as Windows-1252; if the BMC refuses it, save the file as CSV UTF-8",
        ),
        (
            address.contains("+http://"),
            "the BMC is reached without TLS, so its password can be overheard",
        ),
    ] {
        if applies {
            cells.notice(notice);
        }
    }
    let fingerprint = cells.optional(&Field::Fingerprint, values::fingerprint);
    Some(Bmc { address, username, password, fingerprint })
}

fn labels(cells: &mut Cells) -> BTreeMap<String, String> {
    let mut pairs = cells.optional(&Field::Labels, values::labels).unwrap_or_default();
    for field in cells.header.fields() {
        if let Field::Label(key) = field {
            pairs.extend(cells.optional(field, |value| values::label(key, value)));
        }
    }
    let labels: BTreeMap<_, _> = pairs.iter().cloned().collect();
    if pairs.iter().any(|(key, value)| labels[key] != *value) {
        cells.refuse(&Field::Labels, "has a label that the row gives another value too; keep one");
    }
    labels
}
