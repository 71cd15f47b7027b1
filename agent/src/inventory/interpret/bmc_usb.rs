//! Recognises the USB devices that a BMC pretends to be.

use crate::inventory::facts::Node;

/// American Megatrends, Avocent, Insyde, and the Linux gadgets of OpenBMC.
const BMC_VENDORS: &[&str] = &["046b", "0624", "0b1f", "1d6b"];
const BMC_WORDS: &[&str] =
    &["virtual", "idrac", "ilo", "vkvm", "cimc", "xcc", "ipmi", "bmc", "openbmc", "gadget"];

/// Whether a disk or NIC is a BMC's invention.
pub fn is_virtual(node: Node) -> bool {
    let Some(usb) = node.usb_device() else { return false };
    let scsi = node
        .ancestor("scsi")
        .into_iter()
        .flat_map(|scsi| [scsi.text("vendor"), scsi.text("model")]);
    let names = scsi
        .chain([usb.text("manufacturer"), usb.text("product")])
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase();
    BMC_VENDORS.contains(&usb.text("idVendor"))
        || names.split(|character: char| !character.is_alphabetic()).any(|word| BMC_WORDS.contains(&word))
        // HPE's provisioning partition.
        || names.contains("lun 00 media 0")
}
