//! Device requests that rustix has no safe wrapper for.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// Makes a request and returns its non-negative result.
///
/// # Safety
///
/// `argument`, and all that it points to, must be what the kernel expects for `request`.
#[allow(unsafe_code)]
pub(crate) unsafe fn ioctl(
    device: impl AsFd,
    request: u32,
    argument: *mut c_void,
) -> io::Result<u32> {
    // SAFETY: the descriptor is open for the length of the call, and the caller vouches for the argument.
    let result = unsafe { libc::ioctl(device.as_fd().as_raw_fd(), request as _, argument) };
    u32::try_from(result).map_err(|_| io::Error::last_os_error())
}
