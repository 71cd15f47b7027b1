//! Real machines, as far as QEMU makes them.

mod main_job;
