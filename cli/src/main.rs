//! Turns bare machines into installed hosts.

fn main() {}
