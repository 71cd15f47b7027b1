//! Reads the BMC's answers. Each starts after its completion code.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::inventory::facts::{Bmc, Capture};

fn answers(capture: &Capture) -> Option<&Bmc> {
    capture.bmc.as_ref()?.value()
}

pub fn firmware_version(capture: &Capture) -> Option<String> {
    let device_id = hex::decode(&answers(capture)?.device_id).ok()?;
    // The minor number is in binary-coded decimal.
    Some(format!("{}.{:02x}", device_id.get(2)? & 0x7f, device_id.get(3)?))
}

pub fn ipv4(capture: &Capture) -> Option<Ipv4Addr> {
    let address = |answer: &String| {
        Some(Ipv4Addr::from(*hex::decode(answer).ok()?.get(1..)?.first_chunk::<4>()?))
    };
    answers(capture)?.ipv4.iter().filter_map(address).find(|address| !address.is_unspecified())
}

pub fn ipv6(capture: &Capture) -> Option<Ipv6Addr> {
    const ACTIVE: u8 = 0;
    // A revision, the slot and the source come before the address; the prefix length and a status follow it.
    let address = |answer: &String| {
        let bytes = hex::decode(answer).ok()?;
        let (address, rest) = bytes.get(3..)?.split_first_chunk::<16>()?;
        (rest.get(1) == Some(&ACTIVE)).then(|| Ipv6Addr::from(*address))
    };
    let mut active = answers(capture)?.ipv6.iter().filter_map(address);
    active.find(|address| !address.is_unspecified() && !address.is_unicast_link_local())
}
