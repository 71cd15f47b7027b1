//! Upstream's fields that Muster cannot obey, and must not pass over: those that ask to protect data, or that change
//! how a host is reached. Each holds the install for as long as it is set.

use kube::ResourceExt;
use muster_assisted_api::hardware::Hardware;
use muster_assisted_api::keep::{self, Filter};
use muster_assisted_api::resources::{AgentSpec, BareMetalHost, Conditions, InfraEnv, Opaque};
use muster_assisted_api::text;
use serde_json::Value;

/// The kernel arguments that begin with one of these bear on the network, the console, the disks or their encryption.
const WEIGHTY_ARGUMENTS: [&str; 15] = [
    "ip=",
    "ipv6.",
    "nameserver=",
    "bond=",
    "team=",
    "vlan=",
    "bridge=",
    "ifname=",
    "net.",
    "biosdevname=",
    "rd.",
    "root=",
    "console=",
    "fips=",
    "systemd.hostname=",
];

/// So do the files whose paths hold one of these.
const WEIGHTY_PATHS: [&str; 12] = [
    "network",
    "netplan",
    "nmstate",
    "/hosts",
    "/hostname",
    "/resolv",
    "ssh",
    "/udev",
    "/multipath",
    "/crypttab",
    "/fstab",
    "/systemd/",
];

pub(crate) const NETWORK_HOLDS: &str = "its network holds the install";

/// One field that holds the install.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// Its name in the spec.
    pub field: &'static str,
    /// What it asks for, and the way out.
    pub message: String,
}

impl Hold {
    /// The hold on a host whose NMStateConfig cannot be carried out. It would otherwise be installed with DHCP.
    pub fn of_network(why: &str) -> Self {
        Self { field: "config", message: text::plain(&format!("{NETWORK_HOLDS}: {why}")) }
    }

    /// Whether the field may ask to keep what a disk holds.
    pub(crate) fn guards_data(&self) -> bool {
        [
            "installerArgs",
            "keepPartitions",
            "ignitionConfigOverrides",
            "ignitionConfigOverride",
            "raid",
        ]
        .contains(&self.field)
    }

    fn new(owner: &str, field: &'static str, why: &str) -> Self {
        Self {
            field,
            message: text::plain(&format!("{owner}spec.{field} holds the install: {why}")),
        }
    }
}

/// The holds of an Agent.
pub fn of_agent(spec: &AgentSpec) -> Vec<Hold> {
    let judged = [
        ("installerArgs", arguments(spec).objection),
        ("keepPartitions", own_filters(spec).find_map(Result::err).map(|why| why.0)),
        (
            "ignitionConfigOverrides",
            spec.ignition_config_overrides.as_deref().and_then(judge_ignition),
        ),
    ];
    judged.into_iter().filter_map(|(field, why)| Some(Hold::new("", field, &why?))).collect()
}

/// The partitions that an Agent asks to keep, as far as that can be read. The rest is a hold.
pub(crate) fn keep_filters(spec: &AgentSpec) -> Vec<Filter> {
    own_filters(spec).flatten().chain(arguments(spec).keep).collect()
}

fn own_filters(spec: &AgentSpec) -> impl Iterator<Item = Result<Filter, keep::KeepError>> {
    spec.keep_partitions.iter().flatten().map(|item| Filter::parse(item))
}

/// An Agent's [`ignored_fields`](AgentSpec::ignored_fields), less installer arguments that are all obeyed.
pub(crate) fn ignored_of_agent(spec: &AgentSpec) -> Vec<(&str, bool)> {
    let Arguments { keep, has_others, .. } = arguments(spec);
    let mut fields = spec.ignored_fields().to_vec();
    fields.retain(|(field, _)| *field != "installerArgs" || keep.is_empty() || has_others);
    fields
}

/// The holds that an InfraEnv puts on all of its hosts.
pub fn of_infra_env(object: &InfraEnv) -> Vec<Hold> {
    let why = object.spec.ignition_config_override.as_deref().and_then(judge_ignition);
    let owner = || format!("the InfraEnv {}'s ", object.name_any());
    why.map(|why| Hold::new(&owner(), "ignitionConfigOverride", &why)).into_iter().collect()
}

/// The holds that a BareMetalHost puts on its machine, which has `hardware` if that is known.
pub fn of_bare_metal_host(host: &BareMetalHost, hardware: Option<&Hardware>) -> Vec<Hold> {
    const NETWORK: &str =
        "Muster does not apply it; put the network in an NMStateConfig, and remove the field";
    const DATA: &str =
        "Muster does not apply it; put it in the InstallProfile's user data, and remove the field";
    let spec = &host.spec;
    let is_set = |field: &Option<Opaque>| field.as_ref().is_some_and(|it| !is_empty(&it.0));
    let lacks_secure_boot = hardware.is_some_and(|it| it.boot.secure_boot_state != "Enabled");
    let owner = format!("the BareMetalHost {}'s ", host.name_any());
    let fields = [
        (
            "raid",
            is_set(&spec.raid),
            "Muster builds no array from it; for RAID 1 use the Agent's spec.mirrorDisk, or build it in the firmware, and remove the field",
        ),
        ("networkData", is_set(&spec.network_data), NETWORK),
        (
            "preprovisioningNetworkDataName",
            spec.preprovisioning_network_data_name.as_ref().is_some_and(|name| !name.is_empty()),
            NETWORK,
        ),
        (
            "networkInterfaces",
            spec.network_interfaces.as_ref().is_some_and(|all| !all.is_empty()),
            NETWORK,
        ),
        ("userData", is_set(&spec.user_data), DATA),
        ("metaData", is_set(&spec.meta_data), DATA),
        (
            "bootMode",
            spec.boot_mode.as_deref() == Some("UEFISecureBoot") && lacks_secure_boot,
            "Secure Boot is off, and Muster does not switch it; switch it on in the firmware, or ask for UEFI",
        ),
    ];
    fields
        .into_iter()
        .filter(|(_, holds, _)| *holds)
        .map(|(field, _, why)| Hold::new(&owner, field, why))
        .collect()
}

/// Names `holds` in the condition `InstallHeld`, and the rest of `ignored` in `FieldsIgnored`.
pub fn report(conditions: &mut Conditions<'_>, holds: &[Hold], ignored: &[(&str, bool)]) {
    let holding = |field: &str| holds.iter().any(|hold| hold.field == field);
    conditions.name_ignored(
        &ignored.iter().copied().filter(|(field, _)| !holding(field)).collect::<Vec<_>>(),
    );
    if !holds.is_empty() {
        let messages: Vec<_> = holds.iter().map(|hold| hold.message.as_str()).collect();
        conditions.set("InstallHeld", true, "CannotBeObeyed", messages.join(" | "));
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "",
    }
}

/// What an Agent's arguments for coreos-installer come to.
#[derive(Default)]
struct Arguments {
    keep: Vec<Filter>,
    has_others: bool,
    /// Why they hold the install, if they do. An argument that is not known might protect data.
    objection: Option<String>,
}

fn arguments(spec: &AgentSpec) -> Arguments {
    let json = spec.installer_args.as_deref().filter(|json| !json.trim().is_empty());
    let Ok(words) = serde_json::from_str::<Option<Vec<String>>>(json.unwrap_or("null")) else {
        let objection = Some("it is not a JSON list of strings; correct or remove it".into());
        return Arguments { objection, ..Arguments::default() };
    };
    let (mut read, mut words) = (Arguments::default(), words.iter().flatten());
    while let Some(word) = words.next() {
        let (flag, joined) =
            word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        let mut value = || joined.or_else(|| words.next().map(String::as_str));
        read.has_others |= !keep::ARGUMENTS.contains(&flag);
        let objection = match flag {
            // An NMStateConfig always reaches the installed system.
            "-n" | "--copy-network" => None,
            "--append-karg" | "--delete-karg" => value().and_then(judge_kernel_arguments),
            _ if keep::ARGUMENTS.contains(&flag) => match value() {
                None => Some(format!("{flag} has no value; give it one")),
                Some(list) => {
                    let filters = Filter::of_argument(flag, list);
                    filters.map(|all| read.keep.extend(all)).err().map(|why| why.0)
                }
            },
            _ if flag.starts_with("--save") => Some(format!(
                "Muster does not implement {flag}; to keep a partition, write --save-partlabel or --save-partindex"
            )),
            _ => Some(format!("Muster does not implement {flag}; remove it")),
        };
        read.objection = read.objection.or(objection);
    }
    read
}

fn judge_kernel_arguments(arguments: &str) -> Option<String> {
    let start = arguments
        .split_whitespace()
        .find_map(|it| WEIGHTY_ARGUMENTS.iter().find(|start| it.starts_with(**start)))?;
    Some(format!(
        "Muster takes no kernel argument such as {start} from here; move it to the InstallProfile's spec.kernelArguments or an NMStateConfig"
    ))
}

/// Why this Ignition config holds the install, if it does. It may hold secrets, so only a section or a path is named.
fn judge_ignition(json: &str) -> Option<String> {
    let Ok(config @ Value::Object(_)) = serde_json::from_str::<Value>(json) else {
        return (!json.trim().is_empty())
            .then(|| "it is not an Ignition config; correct or remove it".into());
    };
    let sections = [
        "/ignition/config",
        "/ignition/proxy",
        "/kernelArguments",
        "/networkd",
        "/passwd",
        "/storage/disks",
        "/storage/filesystems",
        "/storage/luks",
        "/storage/raid",
        "/systemd",
    ];
    let section =
        sections.into_iter().find(|path| config.pointer(path).is_some_and(|it| !is_empty(it)));
    let files = ["files", "links"]
        .into_iter()
        .filter_map(|kind| config["storage"][kind].as_array())
        .flatten();
    let is_weighty =
        |path: &&str| WEIGHTY_PATHS.iter().any(|part| path.to_ascii_lowercase().contains(part));
    let file = files.filter_map(|file| file["path"].as_str()).find(is_weighty);
    let what = section.map(|path| path[1..].replace('/', ".")).or(file.map(str::to_owned))?;
    Some(format!(
        "it sets {what}, and Muster does not apply it; put that in the InstallProfile's user data or an NMStateConfig, and remove the field"
    ))
}
