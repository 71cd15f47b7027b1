//! Asks the BMC for its firmware version and addresses. Commands are those of IPMI 2.0, and all only read.

use std::fs::File;
use std::io;

use super::ioctl;
use crate::inventory::facts::Bmc;

/// Network function and command.
const GET_DEVICE_ID: (u8, u8) = (0x06, 0x01);
const GET_CHANNEL_INFO: (u8, u8) = (0x06, 0x42);
const GET_LAN_PARAMETER: (u8, u8) = (0x0c, 0x02);
const ETHERNET: u8 = 4;
const IPV4_ADDRESS: u8 = 3;
const IPV6_STATIC_ADDRESS: u8 = 56;
const IPV6_DYNAMIC_ADDRESS: u8 = 59;
/// A BMC answers slowly, and fills its slots from the first.
const IPV6_SLOTS: u8 = 4;

/// `None` when the machine has no BMC.
pub fn read() -> io::Result<Option<Bmc>> {
    let device = match File::open("/dev/ipmi0") {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let ask = |(function, command), data: &[u8]| -> io::Result<Option<Vec<u8>>> {
        Ok(ioctl::ipmi_query(&device, function, command, data)?
            .strip_prefix(&[0])
            .map(<[u8]>::to_vec))
    };
    let device_id =
        ask(GET_DEVICE_ID, &[])?.ok_or_else(|| io::Error::other("it refused Get Device ID"))?;
    let mut bmc = Bmc { device_id: hex::encode(device_id), ..Bmc::default() };
    for channel in 1..=11 {
        if ask(GET_CHANNEL_INFO, &[channel])?
            .is_none_or(|info| info.get(1).map(|medium| medium & 0x7f) != Some(ETHERNET))
        {
            continue;
        }
        let parameter = |number, slot| {
            ask(GET_LAN_PARAMETER, &[channel, number, slot, 0]).map(|found| found.map(hex::encode))
        };
        bmc.ipv4.extend(parameter(IPV4_ADDRESS, 0)?);
        for number in [IPV6_STATIC_ADDRESS, IPV6_DYNAMIC_ADDRESS] {
            for slot in 0..IPV6_SLOTS {
                let Some(address) = parameter(number, slot)? else { break };
                bmc.ipv6.push(address);
            }
        }
    }
    Ok(Some(bmc))
}
