//! The ioctls that ask hardware a question. Layouts are those of the kernel's headers named at each.
#![allow(unsafe_code, reason = "ioctl has no safe wrapper")]

use std::ffi::{c_int, c_long, c_uint};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use muster_hardware::ioctl::ioctl;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

/// `struct ifreq` of linux/if.h, with its union used as a pointer.
#[repr(C)]
struct InterfaceRequest {
    name: [u8; 16],
    data: *mut u8,
    rest_of_union: [u8; 16],
}

/// The firmware version in `struct ethtool_drvinfo` of linux/ethtool.h.
pub fn nic_firmware(name: &str) -> io::Result<String> {
    const ETHTOOL_GDRVINFO: u32 = 3;
    let mut info = [0; 196];
    info[..4].copy_from_slice(&ETHTOOL_GDRVINFO.to_ne_bytes());
    let mut request =
        InterfaceRequest { name: [0; 16], data: info.as_mut_ptr(), rest_of_union: [0; 16] };
    request.name[..15].iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    let socket = rustix::net::socket_with(
        AddressFamily::INET,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    // SAFETY: this is SIOCETHTOOL with its structure, and `info` is as long as this command's answer.
    unsafe { ioctl(socket, libc::SIOCETHTOOL as libc::Ioctl, &mut request) }?;
    let version = info[68..100].split(|byte| *byte == 0).next().unwrap_or_default();
    Ok(String::from_utf8_lossy(version).trim().to_owned())
}

/// `struct ipmi_system_interface_addr` of linux/ipmi.h, as are the next three.
#[repr(C)]
struct IpmiAddress {
    kind: c_int,
    channel: i16,
    lun: u8,
}

#[derive(Default)]
#[repr(C)]
struct IpmiMessage {
    function: u8,
    command: u8,
    length: u16,
    data: *mut u8,
}

#[repr(C)]
struct IpmiRequest {
    address: *mut IpmiAddress,
    address_length: c_uint,
    id: c_long,
    message: IpmiMessage,
}

#[derive(Default)]
#[repr(C)]
struct IpmiReceipt {
    kind: c_int,
    address: *mut u8,
    address_length: c_uint,
    id: c_long,
    message: IpmiMessage,
}

/// Asks the BMC one thing and waits for the answer, which starts with its completion code.
pub fn ipmi_query(device: &File, function: u8, command: u8, data: &[u8]) -> io::Result<Vec<u8>> {
    const SYSTEM_INTERFACE: c_int = 0x0c;
    const BMC_CHANNEL: i16 = 0x0f;
    let mut address = IpmiAddress { kind: SYSTEM_INTERFACE, channel: BMC_CHANNEL, lun: 0 };
    let mut data = data.to_vec();
    let length = data.len().try_into().map_err(io::Error::other)?;
    let mut request = IpmiRequest {
        address: &raw mut address,
        address_length: size_of::<IpmiAddress>() as c_uint,
        id: 0,
        message: IpmiMessage { function, command, length, data: data.as_mut_ptr() },
    };
    // SAFETY: this is IPMICTL_SEND_COMMAND with its structure, and both buffers have the stated lengths.
    unsafe { ioctl(device, libc::_IOR::<IpmiRequest>(b'i'.into(), 13), &mut request) }?;

    let mut readable = [rustix::event::PollFd::new(device, rustix::event::PollFlags::IN)];
    let patience = rustix::event::Timespec { tv_sec: 5, tv_nsec: 0 };
    if rustix::io::retry_on_intr(|| rustix::event::poll(&mut readable, Some(&patience)))? == 0 {
        return Err(io::Error::new(io::ErrorKind::TimedOut, "it did not answer"));
    }
    let (mut sender, mut answer) = ([0; 40], [0; 272]);
    let mut receipt = IpmiReceipt {
        address: sender.as_mut_ptr(),
        address_length: 40,
        message: IpmiMessage { length: 272, data: answer.as_mut_ptr(), ..IpmiMessage::default() },
        ..IpmiReceipt::default()
    };
    // SAFETY: this is IPMICTL_RECEIVE_MSG_TRUNC with its structure, and both buffers have the stated lengths.
    unsafe { ioctl(device, libc::_IOWR::<IpmiReceipt>(b'i'.into(), 11), &mut receipt) }?;
    Ok(answer.into_iter().take(receipt.message.length.into()).collect())
}

/// Asks `CDROM_DRIVE_STATUS` of linux/cdrom.h. Reading an empty drive would fill the console with errors.
pub fn has_disc(drive: &File) -> bool {
    const CDROM_DRIVE_STATUS: libc::Ioctl = 0x5326;
    const CDSL_CURRENT: c_long = i32::MAX as c_long;
    const CDS_DISC_OK: c_int = 4;
    // SAFETY: the descriptor is open, and this request takes a number rather than a pointer.
    unsafe { libc::ioctl(drive.as_raw_fd(), CDROM_DRIVE_STATUS, CDSL_CURRENT) == CDS_DISC_OK }
}
