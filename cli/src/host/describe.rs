//! `muster host describe`.

use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::ListParams;
use muster_assisted_api::hardware::{Hardware, Interface};
use muster_assisted_api::inventory::DiskHealth;
use muster_assisted_api::record::Finding;
use muster_assisted_api::resources::Agent;
use muster_assisted_api::{quantity, text};
use muster_lifecycle::operator::{DiskView, HostSummary};
use muster_lifecycle::{Authorisation, Outcome};
use serde_json::json;

use super::{select, words};
use crate::connection::Site;
use crate::output::Output;
use crate::table::{self, indented};

/// Conditions that a host has only when something deserves a look.
const WARNINGS: [&str; 4] =
    ["InstallHeld", "IdentityCollision", "ReadoptionOffered", "FieldsIgnored"];

pub(super) async fn run(site: &Site, name: &str, output: Output) -> anyhow::Result<()> {
    let agent = select::one(site, name).await?;
    let about = format!("involvedObject.uid={}", agent.uid().unwrap_or_default());
    let mut events = site.api::<Event>().list(&ListParams::default().fields(&about)).await?.items;
    events.sort_by_key(ResourceExt::name_any);
    let (host, disks) = (HostSummary::of(&agent), DiskView::all(&agent));
    let whole = json!({"host": host, "disks": disks, "agent": agent, "events": events});
    output.print(&whole, |_| {
        let unknown = Hardware::default();
        let hardware = agent.hardware().unwrap_or(&unknown);
        let labels = host.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let sections = [
            ("Waiting for", lines(host.waits.iter().map(|wait| words::sentence(wait)))),
            ("Health", table::headless(host.findings.iter().flat_map(finding))),
            ("Warnings", lines(warnings(&agent, hardware))),
            ("Disks", table::headless(disks.iter().flat_map(disk))),
            ("Network", table::headless(hardware.interfaces.iter().map(port))),
            ("Checks", checks(&agent)),
            ("Erased", receipts(&agent)),
            ("Labels", lines(labels)),
            ("Events", table::headless(events.iter().map(event))),
        ];
        let sections = sections.into_iter().filter(|(_, body)| !body.is_empty());
        let sections = sections.map(|(title, body)| format!("\n{title}\n{}", indented(&body)));
        facts(&agent, &host, hardware) + &sections.collect::<String>()
    })
}

fn lines(all: impl IntoIterator<Item = String>) -> String {
    all.into_iter().map(|line| text::plain(&line) + "\n").collect()
}

fn facts(agent: &Agent, host: &HostSummary, hardware: &Hardware) -> String {
    let install = agent.record().and_then(|record| record.install());
    let install = install.map(|it| format!("{} on {} (install {})", it.profile, it.disk.id, it.id));
    let (boot, firmware) = (&hardware.boot, &hardware.details.firmware);
    let secure = if boot.secure_boot_state == "Enabled" { " with Secure Boot" } else { "" };
    let gpus: Vec<_> =
        hardware.gpus.iter().map(|gpu| format!("{} {}", gpu.vendor, gpu.name)).collect();
    let actions: Vec<_> = host.actions.iter().map(|it| format!("{it:?}").to_lowercase()).collect();
    let record = agent.record();
    let authorised = |it: Option<&Authorisation>| it.map(ToString::to_string).unwrap_or_default();
    let rows = [
        ("Hostname", host.hostname.clone()),
        ("Id", host.id.clone()),
        ("State", words::state(host)),
        ("Phase", host.phase.into()),
        ("Last heard", words::contact(host)),
        (
            "Maintenance",
            host.maintenance
                .as_ref()
                .map(|it| format!("{}, since {}", it.reason, it.since))
                .unwrap_or_default(),
        ),
        (
            "Image",
            host.image
                .iter()
                .zip(words::image(host))
                .map(|(it, name)| format!("{name}, {}", it.checksum))
                .collect(),
        ),
        ("Kernel", host.kernel.clone().unwrap_or_default()),
        ("Hardware as of", words::dated(host).unwrap_or_default()),
        ("Can be told to", actions.join(", ")),
        ("Approved", if host.is_approved { "yes" } else { "no" }.into()),
        ("Role", host.role.clone()),
        ("InfraEnv", host.infra_env.clone()),
        ("Pool", host.pool.clone().unwrap_or_default()),
        ("Last install", install.unwrap_or_default()),
        ("That install was", authorised(record.and_then(|it| Some(&it.install()?.authorisation)))),
        (
            "Last erasure was",
            authorised(record.and_then(|it| it.erasure()?.authorisation.as_ref())),
        ),
        ("Model", host.model.clone()),
        ("Serial", host.serial.clone()),
        ("CPUs", format!("{} of {}", host.cpus, hardware.cpu.model_name)),
        ("Memory", format!("{:.1} GiB", host.memory_bytes as f64 / f64::from(1 << 30))),
        ("GPUs", gpus.join(", ")),
        ("Boots by", format!("{}{secure}", boot.current_boot_mode)),
        ("Firmware", format!("{} {}", firmware.bios_vendor, firmware.bios_version)),
        ("TPM", hardware.tpm_version.clone()),
        ("BMC", hardware.bmc_address.clone()),
        ("BareMetalHost", host.bare_metal_host.clone().unwrap_or_default()),
    ];
    let known = rows.into_iter().filter(|(_, value)| !value.trim().is_empty());
    table::headless(known.map(|(name, value)| [name.into(), value]))
}

fn finding(finding: &Finding) -> Vec<[String; 3]> {
    let own = [
        format!("{:?}", finding.health),
        format!("since {}", finding.since),
        finding.message.clone(),
    ];
    let logged = finding
        .log_entry
        .as_ref()
        .map(|entry| [String::new(), "last warning in its log".into(), entry.clone()]);
    [own].into_iter().chain(logged).collect()
}

fn warnings(agent: &Agent, hardware: &Hardware) -> Vec<String> {
    let unapplied = agent.condition("StaticNetworkApplied").filter(|it| !it.is_true());
    let conditions = WARNINGS.into_iter().filter_map(|kind| agent.condition(kind)).chain(unapplied);
    let details = &hardware.details;
    let lacks = [
        ("Missing firmware", &details.missing_firmware),
        ("No driver", &details.nics_without_driver),
        ("Silent storage controller", &hardware.silent_storage_controllers),
        ("Unreadable", &details.unreadable),
    ];
    let lacks =
        lacks.into_iter().flat_map(|(what, all)| all.iter().map(move |it| format!("{what}: {it}")));
    conditions.map(|condition| condition.message.clone()).chain(lacks).collect()
}

fn disk(disk: &DiskView) -> Vec<[String; 2]> {
    let health = match disk.health {
        DiskHealth::NotReported => None,
        verdict => Some(format!("health: {verdict:?}")),
    };
    let reasons = disk.not_eligible_reasons.iter().map(|why| format!("cannot be written: {why}"));
    let more = [format!("holds {}", disk.holds)].into_iter().chain(health).chain(reasons);
    let mut name = Some(words::disk(disk));
    more.map(|line| [name.take().unwrap_or_default(), line]).collect()
}

fn port(port: &Interface) -> [String; 5] {
    let link = match (port.has_carrier, port.speed_mbps) {
        (false, _) => "no link".into(),
        (true, ..=0) => "link".into(),
        (true, speed) => format!("{speed} Mb/s"),
    };
    let addresses = [&port.ip_v4_addresses[..], &port.ip_v6_addresses].concat().join(" ");
    let switches: Vec<_> = port.details.neighbors.iter().map(ToString::to_string).collect();
    [port.name.clone(), port.mac_address.clone(), link, addresses, switches.join(", ")]
}

fn checks(agent: &Agent) -> String {
    let all = agent.status.iter().flat_map(|status| status.validations_info.values().flatten());
    table::headless(all.map(|check| {
        let outcome = match check.status {
            Outcome::Success => "ok",
            Outcome::Failure => "FAILED",
            Outcome::Pending => "pending",
        };
        [outcome.into(), check.id.clone(), words::sentence(&check.message)]
    }))
}

/// One line for each disk that has been erased, or could not be.
pub(super) fn receipts(agent: &Agent) -> String {
    let erasure = agent.record().and_then(|record| record.erasure());
    table::headless(erasure.iter().flat_map(|erasure| &erasure.disks).filter_map(|erased| {
        let outcome = match &erased.receipt {
            Some(it) => {
                let size = quantity::decimal(it.erased_bytes);
                format!("{size} erased: {}; verified: {}", it.method, it.verification)
            }
            None => format!("not erased: {}", erased.error.as_ref()?),
        };
        let (disk, time) = (&erased.disk, erased.end_time.map(|time| time.to_string()));
        Some([time.unwrap_or_default(), disk.identity.serial.clone(), disk.id.clone(), outcome])
    }))
}

fn event(event: &Event) -> [String; 3] {
    let time = event.last_timestamp.as_ref().map(|time| time.0.to_string());
    [time, event.reason.clone(), event.message.clone()].map(Option::unwrap_or_default)
}
