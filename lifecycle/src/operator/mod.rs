//! What the command line and the console show of hosts, and what an operator's decision would do.

pub mod cluster;
mod disk_view;
mod forecast;
mod installing;
mod namesakes;
mod proposal;
mod retiring;
mod roll_call;
pub mod rows;
mod summary;
mod switch;
mod withdrawing;

pub use disk_view::{DiskView, PartitionView};
pub use namesakes::{claimed_hostnames, note_namesakes};
pub use proposal::{Intent, Power, Proposal, Surroundings, Wishes, propose};
pub use roll_call::{Missing, RollCall, roll_call};
pub use summary::{HostSummary, ImageView, Standing};
pub use switch::{
    Switch, expiring_power_patch, power_patch, switch_deadline, switch_withdrawal,
    unconfirmed_fence,
};
pub use withdrawing::{Withdrawal, withdraw};
