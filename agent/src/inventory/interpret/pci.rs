//! PCI functions.

use crate::inventory::facts::{Capture, Node};

/// What a PCI function is for, among those that the inventory tells of.
#[derive(Clone, Copy, PartialEq)]
pub enum PciRole {
    Storage,
    Network,
    Gpu,
}

impl PciRole {
    /// From a class code such as `0x010802`.
    pub fn of(class: &str) -> Option<Self> {
        match class.strip_prefix("0x")?.split_at_checked(2)? {
            ("01", _) => Some(Self::Storage),
            ("0c", fibre_channel) if fibre_channel.starts_with("04") => Some(Self::Storage),
            ("02", _) => Some(Self::Network),
            // Class 12 is processing accelerators.
            ("03" | "12", _) => Some(Self::Gpu),
            _ => None,
        }
    }

    pub fn functions(self, capture: &Capture) -> impl Iterator<Item = Node<'_>> {
        capture.nodes("pci").filter(move |function| Self::of(function.text("class")) == Some(self))
    }
}

/// The vendor or device id as lspci writes it.
pub fn id<'a>(function: Node<'a>, which: &str) -> &'a str {
    function.text(which).trim_start_matches("0x")
}

/// Such as `0000:3b:00.0 [1000:0097]`.
pub fn label(function: Node) -> String {
    format!("{} [{}:{}]", function.name(), id(function, "vendor"), id(function, "device"))
}
