//! Finding the header row, and what each of its columns holds.

use anyhow::{Result, bail, ensure};
use muster_assisted_api::text;

use super::values;
use crate::import::sheet::{Cell, Line, Sheet, letters};

/// Among how many filled rows the header is looked for.
pub(crate) const HEADER_WITHIN: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Hostname,
    Mac,
    Bmc,
    Username,
    Password,
    Fingerprint,
    Serial,
    Role,
    Ip,
    Netmask,
    Gateway,
    Dns,
    Vlan,
    Bond,
    BondPorts,
    Disk,
    Labels,
    Label(String),
}

/// What people call a BMC. Such a word may lead or follow the headings in [`OF_BMC`].
const BMC_WORDS: [&str; 9] =
    ["bmc", "ipmi", "idrac", "drac", "ilo", "xcc", "cimc", "oob", "redfish"];

/// Headings, in lower case and with nothing but letters and digits.
const OF_BMC: [(Field, &str); 4] = [
    (Field::Bmc, "ip address ipaddress addr url host hostname"),
    (Field::Username, "username user login account"),
    (Field::Password, "password passwd pass pwd"),
    (Field::Fingerprint, "fingerprint certificatefingerprint thumbprint"),
];
const OF_HOST: [(Field, &str); 13] = [
    (Field::Hostname, "hostname"),
    (Field::Mac, "mac macaddress macaddr bootmac bootmacaddress pxemac nicmac hostmac hwaddr"),
    (Field::Serial, "serial serialnumber serialno serialnr sn servicetag"),
    (Field::Role, "role noderole devicerole"),
    (Field::Ip, "ip ipaddress ipaddr hostip staticip ipv4 ipv4address ipv6 ipv6address cidr"),
    (Field::Netmask, "netmask subnetmask mask prefix prefixlength"),
    (Field::Gateway, "gateway defaultgateway gw ipv4gateway ipv6gateway gateway4 gateway6"),
    (
        Field::Dns,
        "dns dnsserver dnsservers nameserver nameservers dns1 dns2 dns3 primarydns secondarydns",
    ),
    (Field::Vlan, "vlan vlanid vlantag"),
    (Field::Bond, "bond bondmode bonding bondingmode"),
    (
        Field::BondPorts,
        "bondports bondmembers bondslaves bondmac bondmacs mac2 mac3 mac4 macaddress2",
    ),
    (
        Field::Disk,
        "disk rootdisk bootdisk osdisk installdisk installationdisk rootdevice rootdevicehints",
    ),
    (Field::Labels, "labels label"),
];

/// These have their meaning only where no column has it outright.
const FALLBACKS: [(Field, &str); 2] = [
    (Field::Hostname, "host name server servername node nodename machine fqdn"),
    (Field::Mac, "mac1 macaddress1 primarymac"),
];

/// The columns that `--ignore-ip` leaves unread.
const ADDRESSING: [Field; 4] = [Field::Ip, Field::Netmask, Field::Gateway, Field::Dns];

fn squeezed(heading: &str) -> String {
    let heading = heading.to_lowercase().replace("(optional)", "").replace("(required)", "");
    heading.chars().filter(|c| c.is_alphanumeric()).collect()
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn field(heading: &str) -> Option<Field> {
    if let Some((_, key)) = heading.split_once(':').filter(|(kind, _)| squeezed(kind) == "label") {
        let key = key.trim().to_lowercase();
        return Some(if key.is_empty() { Field::Labels } else { Field::Label(key) });
    }
    let word = squeezed(heading);
    let find = |table: &[(Field, &str)], word: &str| {
        table.iter().find(|(_, words)| is_among(word, words)).map(|(field, _)| field.clone())
    };
    let without_bmc = |bmc: &&str| word.strip_prefix(bmc).or(word.strip_suffix(bmc));
    match BMC_WORDS.iter().find_map(without_bmc) {
        Some("") => Some(Field::Bmc),
        Some(rest) => find(&OF_BMC, rest),
        None => find(&OF_HOST, &word).or(find(&OF_BMC[1..], &word)),
    }
}

pub(crate) struct Column {
    pub(super) index: usize,
    pub(super) heading: String,
    /// `None` for one that is not read.
    pub(super) field: Option<Field>,
}

impl Column {
    pub(super) fn name(&self) -> String {
        format!("{} ({})", letters(self.index), text::plain(&self.heading))
    }
}

pub(crate) struct Header {
    pub(super) row: usize,
    pub(super) columns: Vec<Column>,
}

impl Header {
    fn of(row: usize, line: &Line) -> Self {
        let column = |(&index, cell): (_, &Cell)| {
            let heading = cell.trimmed();
            Column { index, field: field(&heading), heading }
        };
        let mut header = Self { row, columns: line.cells.iter().map(column).collect() };
        for (field, words) in FALLBACKS {
            if !header.has(&field) {
                let named =
                    header.columns.iter_mut().filter(|it| is_among(&squeezed(&it.heading), words));
                named.for_each(|column| column.field = Some(field.clone()));
            }
        }
        // A list may note a second port without bonding it.
        let has_bond = header.has(&Field::Bond);
        header.pass_over(|it| {
            !has_bond
                && it.field == Some(Field::BondPorts)
                && !squeezed(&it.heading).starts_with("bond")
        });
        // NetBox's "IP Address" repeats one of these two.
        let has = |word| header.columns.iter().any(|column| squeezed(&column.heading) == word);
        let is_repeated = has("ipv4address") && has("ipv6address");
        header.pass_over(|column| is_repeated && squeezed(&column.heading) == "ipaddress");
        header
    }

    /// The first row with a hostname and a MAC column, or else the one that comes closest.
    fn best(sheet: &Sheet) -> Option<Self> {
        let top = sheet.lines.iter().take(HEADER_WITHIN).map(|(row, line)| Self::of(*row, line));
        // "Host" and "BMC" alone may be the titles of groups of columns, above the header.
        let is_sure = |header: &Self| header.is_whole() && header.has(&Field::Mac);
        top.min_by_key(|header| if is_sure(header) { 0 } else { usize::MAX - header.known() })
    }

    /// Leaves the columns unread for which `is_unread` holds.
    fn pass_over(&mut self, is_unread: impl Fn(&Column) -> bool) {
        self.columns.iter_mut().filter(|it| is_unread(it)).for_each(|column| column.field = None);
    }

    pub(super) fn find(sheet: &Sheet, ignores_ip: bool) -> Result<Self> {
        // A row that is not surely a header may hold a password, so none of it is quoted.
        let Some(mut header) = Self::best(sheet).filter(|header| header.known() > 1) else {
            bail!(
                "it has no header; put a row above the hosts that names the columns, as in hostname,mac,bmc,username,password"
            );
        };
        header.pass_over(|it| {
            ignores_ip && it.field.as_ref().is_some_and(|it| ADDRESSING.contains(it))
        });
        let row = header.row;
        ensure!(
            sheet.lines[&row].cells.values().all(|cell| values::mac(cell).is_err()),
            "the header in row {row} holds a MAC address; start the first host on a row of its own"
        );
        ensure!(
            header.has(&Field::Hostname),
            "the header in row {row} has no column hostname; add it, or rename one"
        );
        // A BMC boots its machine with an ISO of that host's own, by which the machine is then known.
        ensure!(
            header.has(&Field::Mac) || header.has(&Field::Bmc),
            "the header in row {row} has no column mac, and no column bmc to do without it; add one, or rename one"
        );
        ensure!(
            header.has(&Field::Bmc) || !header.has(&Field::Password),
            "the header in row {row} has a column for passwords and no column bmc; give that name to the one with the BMCs' addresses"
        );
        ensure!(header.known() <= 256, "the header in row {row} has more than 256 columns to read");
        let read: Vec<&Column> = header.columns.iter().filter(|it| it.field.is_some()).collect();
        for (position, column) in read.iter().enumerate() {
            let is_ipv6 = |column: &Column| column.heading.contains('6');
            let is_twin = |other: &&&Column| match &column.field {
                field if *field != other.field => false,
                Some(Field::Dns | Field::BondPorts) => false,
                Some(Field::Ip | Field::Gateway) => is_ipv6(other) == is_ipv6(column),
                _ => true,
            };
            if let Some(twin) = read[..position].iter().find(is_twin) {
                let (first, second) = (twin.name(), column.name());
                bail!("in row {row}, the columns {first} and {second} mean the same; rename one");
            }
        }
        Ok(header)
    }

    fn known(&self) -> usize {
        self.fields().count()
    }

    fn is_whole(&self) -> bool {
        self.has(&Field::Hostname) && (self.has(&Field::Mac) || self.has(&Field::Bmc))
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().filter_map(|column| column.field.as_ref())
    }

    pub(crate) fn has(&self, field: &Field) -> bool {
        self.fields().any(|known| known == field)
    }

    /// The first column that holds `field`.
    pub(super) fn column(&self, field: &Field) -> Option<&Column> {
        self.columns.iter().find(|column| column.field.as_ref() == Some(field))
    }
}

/// How many columns of the sheet's header are known.
pub(crate) fn header_score(sheet: &Sheet) -> usize {
    Header::best(sheet).map_or(0, |header| header.known())
}

pub(crate) fn has_header(sheet: &Sheet) -> bool {
    Header::best(sheet).is_some_and(|header| header.is_whole())
}
