//! Switches and boots machines over IPMI 2.0. Each call runs ipmitool, which gets the password in its environment.

mod address;
mod output;

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::process::Command;

pub use self::address::Address;
pub use self::output::{Chassis, Inventory, Sensors};

/// Reading every sensor is what takes a BMC longest.
const RUN_PATIENCE: Duration = Duration::from_secs(90);
const POWER_PATIENCE: Duration = Duration::from_secs(60);
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(120);

/// What ipmitool says, when verbose, of a login that the BMC refuses.
const REFUSALS: [&str; 2] = ["RAKP 2 HMAC is invalid", "unauthorized name"];

/// Why a BMC did not do as it was asked. No message holds the password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address or the login cannot be right.
    #[error("{0}")]
    Invalid(String),
    /// The same login must not be offered again soon, as BMCs lock accounts.
    #[error(
        "the BMC rejected the user name or password; correct them, and check that the account is not locked"
    )]
    Credentials,
    /// It could not be started.
    #[error("cannot run ipmitool, which IPMI needs: {0}; install the package ipmitool")]
    NoTool(std::io::Error),
    /// Nothing came back.
    #[error(
        "the BMC does not answer IPMI; check its address, that IPMI over LAN is on, and that its UDP port is open"
    )]
    Unreachable,
    /// It answered with an error.
    #[error("the BMC failed at `ipmitool {0}`: {1}")]
    Failed(String, String),
    /// It took the command, and the power stayed as it was.
    #[error("the machine is still {0}, although its BMC took the command")]
    NoEffect(&'static str),
}

/// The outcome of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// A change of power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// Switch on.
    On,
    /// Cut the power.
    Off,
    /// Press the power button, which asks the operating system to shut down.
    ShutDown,
    /// Restart as the reset button does. A machine that is off is switched on.
    Reset,
}

/// What to boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootDevice {
    /// The network, at the next boot.
    Network,
    /// The disk, from now on.
    Disk,
}

/// A BMC and its login.
pub struct Bmc {
    address: Address,
    username: String,
    password: String,
    /// ipmitool waits seconds for such a BMC's list at every call, and then takes suite 3.
    lists_no_ciphers: AtomicBool,
}

impl Bmc {
    /// It sends nothing yet.
    pub fn new(address: Address, username: &str, password: &str) -> Result<Self> {
        if username.len() > 16
            || password.len() > 20
            || [username, password].iter().any(|it| it.contains('\0'))
        {
            return Err(Error::Invalid("IPMI takes a user name of up to 16 bytes and a password of up to 20; use an account that has those".into()));
        }
        let (username, password) = (username.into(), password.into());
        Ok(Self { address, username, password, lists_no_ciphers: AtomicBool::new(false) })
    }

    fn ipmitool(&self, arguments: &str) -> Command {
        let mut command = Command::new("ipmitool");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("IPMI_PASSWORD", &self.password).env("TZ", "UTC").kill_on_drop(true);
        command.args(["-I", "lanplus", "-E", "-N", "2", "-R", "2", "-U", &self.username]);
        if self.lists_no_ciphers.load(Relaxed) {
            command.args(["-C", "3"]);
        }
        command.args(&self.address.options).args(arguments.split(' '));
        command
    }

    async fn run(&self, arguments: &str) -> Result<String> {
        let output = tokio::time::timeout(
            RUN_PATIENCE,
            self.ipmitool(arguments).stdin(Stdio::null()).output(),
        )
        .await;
        let output = output.map_err(|_| Error::Unreachable)?.map_err(Error::NoTool)?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let cause = |part: &str| complaint.lines().rfind(|line| line.contains(part)).map(str::trim);
        let failed =
            |why: &str| Error::Failed(arguments.trim_start_matches("-v ").into(), why.into());
        if output.status.success() {
            self.lists_no_ciphers.fetch_or(cause("Get Channel Cipher Suites").is_some(), Relaxed);
            Ok(String::from_utf8_lossy(&output.stdout).into())
        } else if REFUSALS.iter().any(|it| cause(it).is_some()) {
            Err(Error::Credentials)
        } else if let Some(why) = cause("indicates an error")
            .or(cause("Privilege Level"))
            .or(cause("in open session response"))
        {
            Err(failed(&format!(
                "{why}; if its account is no administrator, or it takes few ciphers, end the address with ?privilegelevel=OPERATOR or ?ciphersuite=3"
            )))
        } else if cause("Unable to establish").is_some() {
            Err(Error::Unreachable)
        } else {
            Err(failed(cause(" ").unwrap_or("it gives no reason")))
        }
    }

    /// The power, and the faults of the chassis. Only this call tells a wrong login from a silent BMC.
    pub async fn chassis(&self) -> Result<Chassis> {
        let text = self.run("-v chassis status").await?;
        Chassis::read(&text)
            .ok_or_else(|| Error::Failed("chassis status".into(), "it names no power".into()))
    }

    /// What the machine is. Many BMCs store nothing, and then all of it is empty.
    pub async fn inventory(&self) -> Result<Inventory> {
        match self.run("fru print 0").await {
            Err(Error::Failed(..)) => Ok(Inventory::default()),
            other => other.map(|text| Inventory::read(&text)),
        }
    }

    /// The sensors that are not well.
    pub async fn sensors(&self) -> Result<Sensors> {
        Ok(Sensors::read(&self.run("sdr elist").await?))
    }

    /// The time of each of the newest entries of the event log, with its text if it is a warning.
    pub async fn event_log(&self) -> Result<Vec<(Timestamp, Option<String>)>> {
        Ok(output::event_log(&self.run("sel list last 64").await?))
    }

    /// Chooses what the machine boots. It restarts nothing. IPMI has no way to leave the firmware's mode as it is.
    pub async fn set_boot_device(&self, device: BootDevice, is_uefi: bool) -> Result<()> {
        // Otherwise the choice lapses unless the machine starts within a minute. Not every BMC has that timer.
        match self.run("raw 0x00 0x08 0x03 0x08").await {
            Ok(_) | Err(Error::Failed(..)) => {}
            Err(error) => return Err(error),
        }
        // The boot flags, as bytes: before 1.8.19, `chassis bootdev` dropped one of two options.
        let (lasts, selector) = if device == BootDevice::Disk { (0x40, 0x08) } else { (0, 0x04) };
        let flags: u8 = 0x80 | lasts | if is_uefi { 0x20 } else { 0 };
        self.run(&format!("raw 0x00 0x08 0x05 {flags:#04x} {selector:#04x} 0x00 0x00 0x00"))
            .await
            .map(drop)
    }

    /// Switches the machine, and returns once its BMC shows that.
    pub async fn switch(&self, power: Power) -> Result<()> {
        let (verb, ends_on, patience) = match (power, self.chassis().await?.is_on) {
            // Some BMCs refuse to do what is done.
            (Power::On, true) | (Power::Off | Power::ShutDown, false) => return Ok(()),
            (Power::On | Power::Reset, false) => ("on", true, POWER_PATIENCE),
            (Power::Reset, true) => ("reset", true, POWER_PATIENCE),
            (Power::Off, true) => ("off", false, POWER_PATIENCE),
            (Power::ShutDown, true) => ("soft", false, SHUTDOWN_PATIENCE),
        };
        self.run(&format!("chassis power {verb}")).await?;
        let start = Instant::now();
        loop {
            tokio::time::sleep((start.elapsed() / 4).max(Duration::from_millis(500))).await;
            let is_late = start.elapsed() > patience;
            match self.chassis().await {
                Ok(chassis) if chassis.is_on == ends_on => return Ok(()),
                Ok(chassis) if is_late => {
                    return Err(Error::NoEffect(if chassis.is_on { "on" } else { "off" }));
                }
                // A BMC that shares its machine's port loses the link for a moment.
                Ok(_) | Err(Error::Unreachable) if !is_late => {}
                other => return other.map(drop),
            }
        }
    }

    /// Joins this process's terminal to the machine's serial console, until the user types `~.`. With `by_force`,
    /// whoever has the console loses it.
    pub async fn console(&self, by_force: bool) -> Result<()> {
        self.chassis().await?;
        if by_force {
            // It fails where nobody has the console.
            let _ = self.run("sol deactivate").await;
        }
        match self.ipmitool("sol activate").status().await.map_err(Error::NoTool)?.success() {
            true => Ok(()),
            false => Err(Error::Failed(
                "sol activate".into(),
                "check that Serial over LAN is on, and that nobody else has it".into(),
            )),
        }
    }
}
