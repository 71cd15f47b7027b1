//! The ways from one phase to the next, as the manual draws them. The seeded histories check that each is taken.

/// The phase that a host leaves, the one that it enters, and why. A request that is withdrawn, or a reboot, takes a
/// host back to the phase that its disks and its contact call for; those ways are not drawn.
pub const TRANSITIONS: [(&str, &str, &str); 15] = [
    ("Discovering", "Available", "reports its hardware"),
    ("Available", "Installing", "an Authorisation covers its disk"),
    ("Installing", "Booting", "written and verified"),
    ("Installing", "Failed", "fails, or is stopped"),
    ("Booting", "Running", "calls back"),
    ("Booting", "Joining", "calls back, in a pool"),
    ("Joining", "Running", "its Node is Ready"),
    ("Running", "Recalling", "reinstall, rollout, retirement or release"),
    ("Recalling", "Discovering", "boots the discovery image"),
    ("Available", "Erasing", "an Authorisation covers its disks"),
    ("Erasing", "Retired", "every disk has a receipt"),
    ("Erasing", "Failed", "a disk is not erased"),
    ("Failed", "Available", "retried"),
    ("Failed", "Erasing", "retired again"),
    ("Retired", "Available", "approved again"),
];

/// [`TRANSITIONS`] as a Mermaid state diagram.
pub fn diagram() -> String {
    let lines = TRANSITIONS.map(|(from, to, why)| format!("    {from} --> {to}: {why}\n"));
    format!("stateDiagram-v2\n    [*] --> Discovering: enrols\n{}", lines.concat())
}
