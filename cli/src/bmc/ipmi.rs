//! `muster bmc`, for a BMC that speaks IPMI.

use anyhow::{Result, bail, ensure};
use muster_assisted_api::text::plain;
use muster_ipmi::{Bmc, BootDevice, Power as Switch};
use serde_json::json;

use super::{Command, Mode, Power, print, report};

const NO_MEDIA: &str = "IPMI has no virtual media; boot with --network, or begin the address with redfish-virtualmedia://";

pub(super) async fn perform(bmc: &Bmc, command: &Command) -> Result<()> {
    let is_uefi = |mode: &Option<Mode>| !matches!(mode, Some(Mode::Legacy));
    match command {
        Command::Boot { iso: Some(_), .. } | Command::Check { iso: Some(_), .. } => bail!(NO_MEDIA),
        Command::Eject { boot_from_disk: false, .. } => {
            bail!("IPMI has no virtual media to eject; --boot-from-disk sets the boot device")
        }
        Command::Boot { no_restart, boot_mode, .. } => {
            ensure!(!(bmc.chassis().await?.is_on && *no_restart), muster_redfish::Error::Running);
            bmc.set_boot_device(BootDevice::Network, is_uefi(boot_mode)).await?;
            power(bmc, Power::Restart).await?;
            print(report::BOOTS_BY_NETWORK)
        }
        Command::Eject { boot_mode, .. } => {
            bmc.chassis().await?;
            bmc.set_boot_device(BootDevice::Disk, is_uefi(boot_mode)).await?;
            print("The machine will boot from its disk.")
        }
        Command::Power { action, .. } => print(power(bmc, *action).await?),
        Command::Info { json, .. } => print(&info(bmc, *json).await?),
        Command::Check { json, .. } => {
            let state = power(bmc, Power::Status).await?;
            let boot = "by the network, as IPMI has no virtual media";
            print(&match json {
                true => format!("{:#}", json!({"power": state, "boot": boot, "obstacles": []})),
                false => report::table(vec![
                    ("Power", Some(state.into())),
                    ("Boot", Some(boot.into())),
                    ("Verdict", Some("ready".into())),
                ]),
            })
        }
        Command::Console { force, .. } => Ok(bmc.console(*force).await?),
    }
}

fn word(is_on: bool) -> &'static str {
    if is_on { "On" } else { "Off" }
}

async fn power(bmc: &Bmc, action: Power) -> Result<&'static str> {
    let switches: &[Switch] = match action {
        Power::Status => &[],
        Power::On => &[Switch::On],
        Power::Off => &[Switch::Off],
        Power::Shutdown => &[Switch::ShutDown],
        Power::Restart => &[Switch::Off, Switch::On],
        Power::Reboot | Power::Reset => &[Switch::Reset],
    };
    for switch in switches {
        bmc.switch(*switch).await?;
    }
    Ok(word(bmc.chassis().await?.is_on))
}

async fn info(bmc: &Bmc, as_json: bool) -> Result<String> {
    let (chassis, inventory) = (bmc.chassis().await?, bmc.inventory().await?);
    let sensors = bmc
        .sensors()
        .await
        .inspect_err(|why| tracing::warn!("the sensors cannot be read: {why}"))
        .ok();
    if as_json {
        return Ok(format!(
            "{:#}",
            json!({"chassis": chassis, "inventory": inventory, "sensors": sensors})
        ));
    }
    let mut rows = vec![
        ("Model", report::known([inventory.manufacturer, inventory.model])),
        ("Serial", inventory.serial_numbers.into_iter().next()),
        ("Power", Some(word(chassis.is_on).into())),
    ];
    let mut faults = Vec::from_iter(chassis.faults.into_iter().map(String::from));
    let is_known = sensors.is_some();
    faults.extend(
        sensors.into_iter().flat_map(|it| [it.critical, it.failed_drives, it.warning].concat()),
    );
    rows.push(("Health", (faults.is_empty() && is_known).then(|| "OK".into())));
    rows.extend(faults.into_iter().map(|fault| ("Fault", Some(fault))));
    Ok(report::table(
        rows.into_iter().map(|(label, text)| (label, text.as_deref().map(plain))).collect(),
    ))
}
