//! Every decision that Muster makes, as pure functions. Nothing here does I/O.
//!
//! [`step`] gives a host's next [`Phase`], [`assess`] says what the host waits for, and [`install_order`] and
//! [`erase_order`] are the only sources of leave to write a disk. The types that are stored are defined in
//! `muster-assisted-api`, and are named here too.

pub mod audit;
pub mod bare_metal;
pub mod clusters;
pub mod enrolment;
pub mod finalizers;
pub mod holds;
mod host;
pub mod kernel_arguments;
pub mod managers;
pub mod operator;
pub mod pools;
pub mod presence;
pub mod resident;
pub mod rest;
pub mod sharing;
pub mod statuses;

pub use host::actions::actions;
pub use host::binding::{Parting, PoolEvent, try_binding};
pub use host::diagram::{TRANSITIONS, diagram};
pub use host::erasure::erase_order;
pub use host::expectation::{Expectation, hardware_of};
pub use host::inputs::{BmcView, Context, Editors, Profile, Request};
pub use host::install::install_order;
pub use host::mirror::kernel_argument as mirror_argument;
pub use host::readiness::{Assessment, Wait, WaitKind, assess};
pub use host::readoption::{judge_readoption, resemblance};
pub use host::recall::{check_way_back, resident_order};
pub use host::report::{is_overdue, status};
pub use host::system::first_boot_objection;
pub use host::{Event, Host, Notice, Rejection, restore, step};
pub use muster_assisted_api::plan::InstallPlan;
pub use muster_assisted_api::record::{
    Approval, Authorisation, Basis, Binding, BootTarget, Choice, Contact, ContactState, DiskAction,
    DiskErasure, EraseRequest, Erasure, Failure, ImageFacts, Install, Leaving, Minimum, Outcome,
    Phase, Purpose, Reach, Record, RefusedReadoption, Released, Requester, Resemblance, Retirement,
    Role, RootDeviceHints, Validation,
};
