//! Keeps the buffers for reading disks from staying resident in an agent that then waits for days.

/// Runs `work` with large blocks returned to the kernel as they are freed.
///
/// Left alone, glibc keeps about 2 MiB for each thread that has read a disk, and `malloc_trim` does not reach it.
pub fn frugally<T>(work: impl FnOnce() -> T) -> T {
    keep_freed_blocks_below(128 << 10);
    let result = work();
    // glibc no longer adapts the limit once it has been set, and a download needs it high.
    keep_freed_blocks_below(2 << 20);
    result
}

#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "mallopt has no safe wrapper")]
fn keep_freed_blocks_below(bytes: i32) {
    // SAFETY: mallopt takes two numbers, and only changes how later blocks are allocated and freed.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * bytes);
    }
}

#[cfg(not(target_env = "gnu"))]
fn keep_freed_blocks_below(_: i32) {}
