//! Real machines, as far as QEMU makes them.

mod full;
mod main_job;
mod redfish;
mod sushy;
mod writing;
