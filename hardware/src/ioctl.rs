//! The ioctls that ask a disk a question. Layouts are those of the kernel's headers named at each.
#![allow(unsafe_code, reason = "ioctl has no safe wrapper")]

use std::ffi::{c_int, c_uint};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// Calls ioctl.
///
/// # Safety
///
/// `argument` must be the structure that `request` takes, and every pointer in it must be valid for its stated length.
pub unsafe fn ioctl<T>(
    file: impl AsFd,
    request: libc::Ioctl,
    argument: &mut T,
) -> io::Result<c_int> {
    // SAFETY: the descriptor is open, and the caller vouches for the rest.
    let result =
        unsafe { libc::ioctl(file.as_fd().as_raw_fd(), request, std::ptr::from_mut(argument)) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// `struct nvme_passthru_cmd` of linux/nvme_ioctl.h.
#[derive(Default)]
#[repr(C)]
struct NvmeCommand {
    opcode: u8,
    flags: [u8; 3],
    namespace: u32,
    words_2_and_3: [u32; 2],
    metadata: u64,
    data: u64,
    metadata_length: u32,
    data_length: u32,
    words_10_to_15: [u32; 6],
    timeout_ms: u32,
    result: u32,
}

/// The controller's SMART / Health log page, or `None` if it refuses.
pub(crate) fn nvme_health_log(disk: &File) -> io::Result<Option<[u8; 512]>> {
    const GET_LOG_PAGE: u8 = 2;
    const HEALTH_PAGE: u32 = 2;
    let mut page = [0; 512];
    let mut command = NvmeCommand {
        opcode: GET_LOG_PAGE,
        namespace: u32::MAX,
        data: page.as_mut_ptr().expose_provenance() as u64,
        data_length: 512,
        words_10_to_15: [(512 / 4 - 1) << 16 | HEALTH_PAGE, 0, 0, 0, 0, 0],
        ..NvmeCommand::default()
    };
    // SAFETY: this is NVME_IOCTL_ADMIN_CMD with its structure, and `page` has the stated length.
    let status =
        unsafe { ioctl(disk, libc::_IOWR::<NvmeCommand>(b'N'.into(), 0x41), &mut command) }?;
    Ok((status == 0).then_some(page))
}

/// `struct sg_io_hdr` of scsi/sg.h.
#[derive(Default)]
#[repr(C)]
struct ScsiRequest {
    interface: c_int,
    direction: c_int,
    command_length: u8,
    sense_room: u8,
    iovec_count: u16,
    data_length: c_uint,
    data: *mut u8,
    command: *const u8,
    sense: *mut u8,
    timeout_ms: c_uint,
    flags: c_uint,
    pack_id: c_int,
    user_pointer: usize,
    status: u8,
    other_statuses: [u8; 2],
    sense_length: u8,
    host_status: u16,
    driver_status: u16,
    residue: c_int,
    duration: c_uint,
    info: c_uint,
}

/// How a SCSI command ended.
pub(crate) enum ScsiReply {
    Good,
    Sense(Vec<u8>),
}

/// Sends a command that transfers nothing, or fills `data`. It cannot send data to the disk.
pub(crate) fn scsi_query(disk: &File, command: &[u8], data: &mut [u8]) -> io::Result<ScsiReply> {
    const SG_IO: libc::Ioctl = 0x2285;
    const NO_TRANSFER: c_int = -1;
    const FROM_DEVICE: c_int = -3;
    let mut sense = [0; 32];
    let mut request = ScsiRequest {
        interface: b'S'.into(),
        direction: if data.is_empty() { NO_TRANSFER } else { FROM_DEVICE },
        command_length: command.len().try_into().map_err(io::Error::other)?,
        sense_room: 32,
        data_length: data.len().try_into().map_err(io::Error::other)?,
        data: data.as_mut_ptr(),
        command: command.as_ptr(),
        sense: sense.as_mut_ptr(),
        // A timeout makes the kernel reset the disk, so it is left long.
        timeout_ms: 60_000,
        ..ScsiRequest::default()
    };
    // SAFETY: this is SG_IO with its structure, and the three buffers have the stated lengths.
    unsafe { ioctl(disk, SG_IO, &mut request) }?;
    match (request.sense_length, request.status, request.host_status) {
        (0, 0, 0) => Ok(ScsiReply::Good),
        (0, status, host) => {
            Err(io::Error::other(format!("SCSI status {status}, adapter status {host}")))
        }
        (length, ..) => Ok(ScsiReply::Sense(sense.into_iter().take(length.into()).collect())),
    }
}
