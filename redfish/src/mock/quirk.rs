//! The ways in which a mock can misbehave.

macro_rules! quirks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Behaviour reported of real BMCs. The mock follows the reports, not the hardware.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Quirk { $($(#[$doc])* $name,)* }

        impl Quirk {
            /// Every quirk.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

quirks! {
    /// iDRAC: the target `Cd` is accepted, but only a configuration import boots the image.
    DellImport,
    /// iDRAC: that import is refused while another job runs.
    DellJobRunning,
    /// iDRAC: that import is refused until the machine has booted.
    DellConfigurationPending,
    /// iDRAC: an insert just after an eject gives 500.
    InsertFailsAfterEject,
    /// iDRAC: requests give SYS518 at first.
    NotReady,
    /// iDRAC 10: media hangs off the system alone, and only slot 1 boots.
    OnlyFirstSlotBoots,
    /// iDRAC 10: `Boot` is read-only on the system, and writable at `Settings`.
    BootAtUnlistedSettings,
    /// iLO 4, Supermicro X11 and X12: `Inserted` and `WriteProtected` are rejected.
    RejectsOptionalParameters,
    /// iLO: an eject without a body gives 415.
    EjectNeedsBody,
    /// iLO: `Boot` cannot be changed during the self-test.
    BusyDuringSelfTest,
    /// iLO: a reset soon after another is refused.
    RefusesQuickResets,
    /// HPE: the boot mode may not be sent, even unchanged.
    RejectsBootMode,
    /// Supermicro X11 and X12: `Cd` is listed, but only `UsbCd` boots.
    OnlyUsbCdBoots,
    /// Supermicro ARS-111GL-NHR: `UsbCd` is listed, but only `Cd` boots.
    OnlyCdBoots,
    /// Supermicro: an override that leaves its duration out lasts once.
    OmittedDurationReverts,
    /// Several: an override that repeats its duration is refused.
    RefusesUnchangedDuration,
    /// Older Supermicro: images are mounted through `CfgCD`.
    SupermicroIsoConfig,
    /// Supermicro X12: `?` and `=` in the URL are refused.
    RefusesQuery,
    /// Supermicro X13: an empty slot lists no eject, and the resets are listed in `ActionInfo` alone.
    SparseActions,
    /// Lenovo XCC: slots have no actions, and are patched.
    PatchedSlots,
    /// Lenovo XCC: RDOC and Remote slots cannot insert.
    ReservedSlots,
    /// Lenovo SR655: a PATCH needs `If-Match`.
    NeedsIfMatch,
    /// Cisco UCS: slots take DVDs only, and those of the console give 400.
    DvdAndConsoleSlots,
    /// OpenBMC: one slot lacks the action and another gives 405.
    DeadSlots,
    /// AMI: there are no slots until remote media is enabled.
    MediaDisabled,
    /// AMI: an override without target, duration and mode shows, but has no effect.
    NeedsWholeBoot,
    /// AMI: over HTTPS, only port 443 and plain file names work.
    PickyHttps,
    /// NVIDIA DGX: an insert needs a user name and password.
    NeedsShareLogin,
    /// Nokia: an insert needs `TransferProtocolType`.
    NeedsTransferProtocol,
    /// Several: an insert needs `TransferMethod`.
    NeedsTransferMethod,
    /// Nokia: `Boot` is writable at the settings object alone.
    BootAtSettings,
    /// Several: the settings object shows `Boot`, but refuses it.
    SettingsRefuseBoot,
    /// Huawei 1288H: the system links to `Managers`, not `ManagedBy`.
    NoManagedBy,
    /// Huawei iBMC: `VmmControl` with a task, and no plain HTTP.
    HuaweiVmmControl,
    /// xFusion: the same under its own name.
    XFusionVmmControl,
    /// Fujitsu iRMC: only slot 0 boots, and an insert takes effect late.
    LateInsert,
    /// ZT: the answer to an insert takes long (here 300 ms).
    SlowInsert,
    /// Several: the BMC's own weak ETag gives 412.
    RejectsWeakEtag,
    /// Several: every ETag gives 412.
    RejectsEveryEtag,
    /// Several: ejecting an empty slot gives 500.
    EmptyEjectFails,
    /// Several: "once" is stored as "continuous".
    IgnoresOnce,
    /// Lenovo XCC: there is no lasting override.
    NoLastingOverride,
    /// Emulators: there are no sessions.
    NoSessions,
    /// Every session is taken.
    SessionsExhausted,
    /// AMI on Gigabyte: the machine has only UEFI, and an unused override's mode says Legacy.
    UnusedOverrideSaysLegacy,
    /// NVIDIA GH200: a GPU baseboard is listed first among the systems, with a `Boot` that has no override.
    GpuBaseboard,
    /// iDRAC 10: `On` gives 409 for a while after a power-off.
    PowerOnConflict,
    /// iDRAC 10: the configuration import's task gives 404 at first.
    LateTask,
    /// OpenBMC: images are fetched only over HTTPS and SMB.
    HttpsOnly,
    /// HPE's and Cray's emulators: a session is refused with 401, and Basic works.
    SessionsRefused,
    /// NVIDIA GB200 and GH200, some iLO 5: there is no boot mode.
    NoBootMode,
    /// No reset types are listed, and `On` is not among those that work.
    UnlistedResets,
    /// Cray EX: the graceful shutdown is called `Off`, and there is no restart.
    PlainOff,
}

/// A way of being broken, which [`MockBmc::set_faults`](super::MockBmc::set_faults) switches on and off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Accepts connections and never answers.
    Silent,
    /// Answers everything with 503.
    Unavailable,
    /// Accepts an insert and mounts nothing.
    IgnoresInsert,
    /// Refuses an insert, and echoes the request and the password in the error.
    RefusesInsert,
    /// Accepts an eject and keeps the image.
    IgnoresEject,
    /// Accepts a boot override and keeps the old one.
    IgnoresBoot,
    /// Its drive predicts its own failure, which shows in the machine's health and in the event log.
    FailingDrive,
    /// Refuses a boot override.
    RefusesBoot,
    /// Accepts a reset and does nothing.
    IgnoresPower,
    /// Carries out each change, and answers 500.
    FailsAfterActing,
    /// Starts tasks that never end.
    EndlessTasks,
    /// Lists no network ports.
    NoPorts,
    /// Lists a second network port with a blank address, as iDRAC 10 does for some cards.
    BlankPort,
    /// Refuses every power-on with 409.
    RefusesPowerOn,
    /// Ends every task with an exception.
    FailsTasks,
    /// Announces tasks that never appear.
    LosesTasks,
    /// Refuses every boot override for the disk.
    RefusesDiskBoot,
    /// Shows an image in the remote console's slot of [`Quirk::ReservedSlots`], and refuses to eject it.
    ConsoleHoldsImage,
    /// Answers an expired session with 403.
    ForbidsExpiredSessions,
}
