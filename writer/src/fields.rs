//! Fields of on-disk records. A field that lies outside its record reads as zero, so that a truncated
//! record fails its checks instead of panicking.

pub(crate) fn array<const N: usize>(record: &[u8], at: usize) -> [u8; N] {
    record.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

pub(crate) fn le16(record: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(array(record, at))
}

pub(crate) fn le32(record: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array(record, at))
}

pub(crate) fn le64(record: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(array(record, at))
}

pub(crate) fn has(record: &[u8], at: usize, magic: &[u8]) -> bool {
    record.get(at..).is_some_and(|rest| rest.starts_with(magic))
}

/// UTF-16LE text, up to the first NUL.
pub(crate) fn utf16(bytes: &[u8]) -> String {
    let units: Vec<u16> =
        bytes.chunks_exact(2).map(|unit| le16(unit, 0)).take_while(|&unit| unit != 0).collect();
    String::from_utf16_lossy(&units)
}

/// Sets a field of a record whose size the caller chose.
pub(crate) fn put(record: &mut [u8], at: usize, value: &[u8]) {
    record[at..at + value.len()].copy_from_slice(value);
}

pub(crate) fn be32(record: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(array(record, at))
}

pub(crate) fn be64(record: &[u8], at: usize) -> u64 {
    u64::from_be_bytes(array(record, at))
}

/// Text padded with NULs or spaces; `None` if there is only padding.
pub(crate) fn text(record: &[u8], at: usize, length: usize) -> Option<String> {
    let bytes = record.get(at..)?.get(..length)?.split(|&byte| byte == 0).next()?.trim_ascii_end();
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}
