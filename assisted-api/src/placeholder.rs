//! Values that makers leave in place of a real one.

/// In lower case and without punctuation or spaces.
const FILLERS: &[&str] = &[
    "0123456789",
    "123456789",
    "1234567890",
    "12345678",
    "0123456789abcdef",
    "default",
    "defaultstring",
    "empty",
    "invalid",
    "na",
    "none",
    "notapplicable",
    "notavailable",
    "notdefined",
    "notpresent",
    "notprovided",
    "notset",
    "notspecified",
    "null",
    "oem",
    "pcanumberacc",
    "serial",
    "undefined",
    "unknown",
    "unspecified",
];
/// Parts of values such as "Base Board Serial Number", "SerNum0" and "To be filled by O.E.M.".
const FILLER_PARTS: &[&str] =
    &["serialnum", "sernum", "tobefilled", "tobeset", "bsn12345678901234567"];
const FILLER_UUIDS: &[&str] = &[
    "03000200-0400-0500-0006-000700080009",
    "00020003-0004-0005-0006-000700080009",
    "12345678-1234-5678-90ab-cddeefaabbcc",
    "78563412-3412-7856-90ab-cddeefaabbcc",
    // Dell builds its UUID around the service tag; these boards have none.
    "4c4c4544-0000-2010-8020-80c04f202020",
    "44454c4c-0000-1020-8020-80c04f202020",
];

/// The value, or nothing if it is a placeholder.
pub fn real(value: &str) -> &str {
    let bare: String =
        value.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    let is_filler =
        ['0', 'f', 'x'].iter().any(|filler| bare.chars().all(|character| character == *filler))
            || FILLERS.contains(&bare.as_str())
            || FILLER_PARTS.iter().any(|part| bare.contains(part));
    if is_filler { "" } else { value.trim() }
}

/// The UUID in lower case, or nothing if it is malformed or a placeholder.
pub fn real_uuid(value: &str) -> String {
    let Ok(uuid) = uuid::Uuid::try_parse(value) else { return String::new() };
    let text = uuid.to_string();
    let repeats_one_byte = uuid.as_bytes().iter().all(|byte| *byte == uuid.as_bytes()[0]);
    if repeats_one_byte || FILLER_UUIDS.contains(&text.as_str()) { String::new() } else { text }
}

/// Whether an Ethernet address could belong to one NIC alone.
pub fn is_real_mac(address: &str) -> bool {
    // Intel's NICs answer with the last of these when their NVM was never programmed.
    address.len() == 17
        && !["00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "88:88:88:88:87:88"].contains(&address)
}
