//! `muster import`: from a rack list to Secrets, NMStateConfigs and BareMetalHosts.

mod claims;
mod clashes;
mod differences;
mod list;
mod objects;
mod plan;
mod restart;
mod sheet;
mod site;
mod stored;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{Read, Write, stderr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use list::{Options, RackList};
use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_lifecycle::operator::roll_call;
use muster_redfish::{Bmc, Credentials};
use objects::{Objects, Settings, Trust};
use plan::ImportPlan;
use restart::Consent;
use sheet::Sheet;

use crate::ask;
use crate::connection::{Connection, Site};
use crate::output::{count, print};

const AFTER_HELP: &str = "\
Columns: hostname and mac; for a host with a BMC, bmc, username and password; and optionally
serial, role, disk, ip, netmask, gateway, dns, vlan, bond, bond ports, fingerprint, labels and label:KEY.
NetBox's export of devices and Tinkerbell's hardware.csv are read too.

  hostname,mac,bmc,username,password,role,ip,gateway
  rack4-01,52:54:00:00:04:01,192.0.2.1,root,calvin,worker,198.51.100.11/24,198.51.100.1

Examples:
  muster import rack.xlsx -n lab --infraenv lab --ca-file bmc-ca.pem
  muster import rack.csv -n lab --infraenv lab --no-approve     # boot them, and approve later
  muster import rack.csv -n lab --infraenv lab --diff           # what would change?
  muster import rack.csv -n lab --infraenv lab --yes --restart-running
  muster import rack.csv -n lab --infraenv lab --dry-run | kubectl apply -f -";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    connection: Connection,
    /// The list, as CSV or xlsx; - for standard input
    file: PathBuf,
    /// The InfraEnv whose ISO the hosts boot
    #[arg(long = "infraenv", value_name = "NAME", value_parser = crate::objects::name)]
    infra_env: String,
    /// The workbook's sheet [default: the one that lists hosts]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The account of the BMCs for which the list gives none
    #[arg(long, value_name = "NAME")]
    bmc_username: Option<String>,
    /// A file that holds the password of the BMCs for which the list gives none
    #[arg(long, value_name = "FILE")]
    bmc_password_file: Option<PathBuf>,
    /// Do not read the columns ip, netmask, gateway and dns, so that new hosts ask DHCP
    #[arg(long)]
    ignore_ip: bool,
    /// Trust BMCs whose certificates are from the CAs in this PEM file
    #[arg(long, value_name = "FILE", conflicts_with = "insecure")]
    ca_file: Option<PathBuf>,
    /// Trust any certificate of a BMC. Whoever is on the path can read its password
    #[arg(long, alias = "disable-certificate-verification")]
    insecure: bool,
    /// Boot the machines, and leave approving them to you
    #[arg(long)]
    no_approve: bool,
    /// Restart the listed machines that run a system of their own into the ISO. They get two minutes to shut down
    #[arg(long)]
    restart_running: bool,
    /// Import without asking. It restarts no running machine
    #[arg(long, short)]
    yes: bool,
    /// Show what would change, and stop
    #[arg(long, conflicts_with_all = ["dry_run", "yes", "restart_running"])]
    diff: bool,
    /// Print the objects as YAML, passwords included, and stop. It needs no service
    #[arg(long, conflicts_with = "restart_running")]
    dry_run: bool,
    /// How long to wait for the service to read the BMCs
    #[arg(long, value_name = "SECONDS", default_value_t = 45)]
    wait: u32,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let namespace = arguments.connection.namespace.clone();
    let reach = async {
        let site = arguments.connection.open().await?;
        anyhow::Ok((site::load(&site, &arguments.infra_env).await?, site))
    };
    let reached = if arguments.dry_run { None } else { Some(reach.await) };
    let password = arguments.bmc_password_file.as_deref();
    let options = Options {
        username: arguments.bmc_username.clone().filter(|name| !name.is_empty()),
        password: password
            .map(|path| crate::bmc::read_password(path, "--bmc-password-file"))
            .transpose()?,
        ignores_ip: arguments.ignore_ip,
        known_logins: reached.iter().flatten().flat_map(|(stored, _)| stored.logins()).collect(),
    };
    let read = || {
        let sheet = Sheet::read(&read_file(&arguments.file)?, arguments.sheet.as_deref())?;
        RackList::read(&sheet, &options)
    };
    let mut list = read().with_context(|| format!("cannot import {}", arguments.file.display()))?;
    for notice in list.findings.notices() {
        writeln!(stderr(), "notice: {notice}")?;
    }
    let ca =
        arguments.ca_file.as_deref().map(|path| read_cas(path).context("cannot use the --ca-file"));
    let mut settings = Settings {
        namespace,
        infra_env: arguments.infra_env.clone(),
        trust: ca.transpose()?.or(arguments.insecure.then_some(Trust::Unverified)),
        is_approval_manual: arguments.no_approve,
    };
    let Some(reached) = reached else {
        list.findings.check()?;
        return crate::output::print_secret(&manifests(&list, &settings)?);
    };
    // The file's own problems are worth knowing even without a service.
    let (stored, site) = reached.or_else(|error| list.findings.check().and(Err(error)))?;
    settings.namespace = Some(site.namespace.clone());
    clashes::find(&mut list, &settings, &stored);
    list.findings.check()?;
    let plan = ImportPlan::of(&list, &settings, &stored);
    site::check(&site, &plan, &settings.infra_env, &stored).await?;
    print(&plan.to_string())?;
    if arguments.diff {
        return Ok(());
    }
    if !plan.edits.is_empty() || !plan.leftovers.is_empty() {
        let hosts = count(plan.edits.len(), "host");
        print("\n")?;
        let question = format!(
            "Import {hosts} into {}/{} at {}?",
            site.namespace,
            settings.infra_env,
            site.server()
        );
        ensure!(ask::confirm(&question, arguments.yes)?, "nothing was imported");
        let outcome = site::store(&site, &plan, &settings, &stored).await;
        outcome.context("the import stopped part of the way; put this right, and run it again")?;
        print(&format!("Imported {hosts}. Waiting for the service to read the BMCs.\n"))?;
    }
    let patience = Duration::from_secs(arguments.wait.into());
    let hosts = restart::await_bmcs(&site, &plan, patience).await?;
    let listed = list.rows.iter().filter_map(|row| hosts.get(&row.hostname));
    let consent = Consent::of(arguments.restart_running, arguments.yes);
    restart::offer(&site, listed, consent, patience).await?;
    call_roll(&site, &list).await
}

/// Reads one byte more than is allowed, so that the excess shows.
fn read_file(path: &Path) -> Result<Vec<u8>> {
    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let mut bytes = Vec::new();
    File::open(path)?.take(sheet::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_cas(path: &Path) -> Result<Trust> {
    let pem = crate::files::read_text(path)?;
    // Making a client reads its CAs, and dials nothing.
    let mut options = muster_redfish::Options::default();
    options.trust = muster_redfish::Trust::Ca(pem.clone().into());
    Bmc::new(
        "redfish-virtualmedia://bmc.invalid".parse()?,
        Credentials::new("any", "any"),
        options,
    )?;
    Ok(Trust::Ca(pem))
}

/// In the order that they are stored in.
fn manifests(list: &RackList, settings: &Settings) -> Result<String> {
    let all: Vec<_> =
        list.rows.iter().map(|row| Objects::of(row, &list.header, settings, None)).collect();
    let ca = settings.ca_secret();
    let networks = all.iter().flat_map(|it| &it.network).map(muster_service::yaml);
    let secrets = all.iter().flat_map(|it| &it.secret).chain(&ca).map(muster_service::yaml);
    let hosts = all.iter().map(|it| muster_service::yaml(&it.host));
    Ok(networks.chain(secrets).chain(hosts).collect::<Result<Vec<_>>>()?.join("---\n"))
}

async fn call_roll(site: &Site, list: &RackList) -> Result<()> {
    let (hosts, agents) =
        tokio::try_join!(site::all::<BareMetalHost>(site), site::all::<Agent>(site))?;
    let call =
        roll_call(list.rows.iter().filter_map(|row| hosts.get(&row.hostname)), agents.values());
    print(&format!("\n{}", crate::roll_call::summary(&call)))
}
