//! PCI functions.

use muster_assisted_api::inventory::Gpu;

use crate::inventory::facts::{Capture, Node};

/// The live image has no room for the PCI id database.
const GPU_VENDORS: [(&str, &str); 6] = [
    ("1002", "Advanced Micro Devices, Inc. [AMD/ATI]"),
    ("102b", "Matrox Electronics Systems Ltd."),
    ("10de", "NVIDIA Corporation"),
    ("1a03", "ASPEED Technology, Inc."),
    ("1da3", "Habana Labs Ltd."),
    ("8086", "Intel Corporation"),
];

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

pub fn gpus(capture: &Capture) -> Vec<Gpu> {
    let gpus = PciRole::Gpu
        .functions(capture)
        .filter(|function| !function.attributes().has("physfn"))
        .map(|function| {
            let vendor_id = id(function, "vendor");
            let known = GPU_VENDORS
                .iter()
                .find(|(known, _)| *known == vendor_id)
                .map_or("", |(_, name)| name);
            Gpu {
                name: function.property("ID_MODEL_FROM_DATABASE").into(),
                vendor: super::first_of([known, function.property("ID_VENDOR_FROM_DATABASE")])
                    .into(),
                vendor_id: vendor_id.into(),
                device_id: id(function, "device").into(),
                address: function.name().into(),
            }
        });
    gpus.collect()
}
