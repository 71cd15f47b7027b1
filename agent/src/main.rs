//! Reports a machine's hardware to Muster and installs its disk.

fn main() {}
