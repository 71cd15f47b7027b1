//! Switching a machine on and off.

use std::fmt;

use serde_json::json;

use crate::resource::{Allowed, Resource, list};
use crate::{Bmc, Error, Result};

/// A machine's power, as its BMC reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub enum PowerState {
    /// Running, or paused.
    On,
    /// Off.
    Off,
    /// On its way to `On`.
    PoweringOn,
    /// On its way to `Off`.
    PoweringOff,
    /// The BMC does not say. Such a machine is treated as running.
    Unknown,
}

impl PowerState {
    pub(crate) fn of(system: &Resource) -> Self {
        match system.text("/PowerState").unwrap_or_default().to_ascii_lowercase().as_str() {
            "on" | "paused" => Self::On,
            "off" => Self::Off,
            "poweringon" => Self::PoweringOn,
            "poweringoff" => Self::PoweringOff,
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for PowerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Switch {
    On,
    Off,
    ShutDown,
}

impl Switch {
    fn reset_types(self) -> &'static [&'static str] {
        match self {
            Self::On => &["On", "ForceOn", "PushPowerButton"],
            Self::Off => &["ForceOff", "GracefulShutdown", "PushPowerButton"],
            Self::ShutDown => &["GracefulShutdown", "PushPowerButton"],
        }
    }

    fn goal(self) -> PowerState {
        match self {
            Self::On => PowerState::On,
            Self::Off | Self::ShutDown => PowerState::Off,
        }
    }
}

/// A system's reset action.
pub(crate) struct Reset {
    pub(crate) target: String,
    allowed: Allowed,
}

impl Reset {
    pub(crate) fn type_for(&self, switch: Switch) -> Result<&'static str> {
        let wanted = switch.reset_types();
        wanted.iter().copied().find(|kind| self.allowed.permits(kind)).ok_or_else(|| {
            Error::Unsupported(format!(
                "the BMC offers none of the resets {}, only {}",
                wanted.join(", "),
                self.allowed
            ))
        })
    }
}

impl Bmc {
    /// Reads the power state.
    pub async fn power_state(&mut self) -> Result<PowerState> {
        Ok(PowerState::of(&self.system().await?))
    }

    /// Switches the machine on, unless it is, and waits until that shows.
    pub async fn power_on(&mut self) -> Result<()> {
        self.confirm_and_switch(&[Switch::On]).await
    }

    /// Cuts the power, unless it is off, and waits until that shows.
    pub async fn power_off(&mut self) -> Result<()> {
        self.confirm_and_switch(&[Switch::Off]).await
    }

    /// Asks the operating system to shut down, and waits. If it does not, the result is [`Error::NoEffect`] and
    /// nothing is forced.
    pub async fn shut_down(&mut self) -> Result<()> {
        self.confirm_and_switch(&[Switch::ShutDown]).await
    }

    /// Cuts the power and switches on again. Unlike a reset, both halves can be seen to happen.
    pub async fn restart(&mut self) -> Result<()> {
        self.confirm_and_switch(&[Switch::Off, Switch::On]).await
    }

    async fn confirm_and_switch(&mut self, switches: &[Switch]) -> Result<()> {
        let system = self.confirmed_system().await?;
        let reset = self.reset_action(&system).await?;
        for switch in switches {
            reset.type_for(*switch)?;
        }
        for switch in switches {
            self.switch(&reset, *switch).await?;
        }
        Ok(())
    }

    pub(crate) async fn reset_action(&mut self, system: &Resource) -> Result<Reset> {
        let (Some(action), Some(target)) =
            (system.action("#ComputerSystem.Reset"), system.target("#ComputerSystem.Reset"))
        else {
            return Err(Error::Unsupported(format!(
                "{} has no reset action to switch it with",
                system.path()
            )));
        };
        let mut allowed = Allowed::of(action, "ResetType");
        if allowed.is_unstated()
            && let Some(info) = self.connection.find(action["@Redfish.ActionInfo"].as_str()).await?
            && let Some(parameter) =
                list(info.at("/Parameters")).iter().find(|it| it["Name"] == "ResetType")
        {
            allowed = Allowed::from_list(&parameter["AllowableValues"]);
        }
        Ok(Reset { target: target.to_owned(), allowed })
    }

    pub(crate) async fn switch(&mut self, reset: &Reset, switch: Switch) -> Result<()> {
        let (reset_type, goal) = (reset.type_for(switch)?, switch.goal());
        let limit = self.connection.timing.power;
        let mut system = self.system().await?;
        if goal == PowerState::On && PowerState::of(&system) == PowerState::PoweringOff {
            self.connection
                .watch(&system, limit, |now| PowerState::of(now) != PowerState::PoweringOff)
                .await?;
            system = self.system().await?;
        }
        let sent = match (PowerState::of(&system), switch) {
            (state, _) if state == goal => return Ok(()),
            (PowerState::PoweringOn, Switch::On) | (PowerState::PoweringOff, Switch::ShutDown) => {
                Ok(())
            }
            (PowerState::Unknown | PowerState::PoweringOff, _)
                if reset_type == "PushPowerButton" =>
            {
                return Err(Error::Unsupported(
                    "the BMC has only a power button, and no settled power state".into(),
                ));
            }
            _ => {
                tracing::info!(bmc = %self.address, "sending the reset {reset_type}");
                self.connection
                    .act(&system, &reset.target, &json!({"ResetType": reset_type}))
                    .await
                    .map(drop)
            }
        };
        self.connection
            .confirm(sent, &system, (limit, &format!("power {goal}")), |now| {
                PowerState::of(now) == goal
            })
            .await
    }
}
