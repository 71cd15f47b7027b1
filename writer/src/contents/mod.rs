//! What a disk holds now, found without mounting or writing anything.

mod filesystems;
pub(crate) mod mark;
mod members;
mod reader;
mod volume;

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::reader::DiskReader;
use self::volume::Volume;
use crate::buffer::is_zero;
use crate::disk::{MIB, ReadDisk, read_head, read_span};
use crate::table::Partition;
use crate::table::gpt::{Gpt, SECTOR_SIZES};
use crate::table::mbr::{self, Mbr};

/// Fingerprints are stored with approvals. Whatever changes one for an unchanged disk, such as a newly
/// recognised format, needs a new version.
const FINGERPRINT_VERSION: &str = "v1";

/// What a disk holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contents {
    /// No signature, and the first and last MiB are zeros.
    pub blank: bool,
    /// The first MiB is zeros, as it is after an interrupted install.
    pub head_is_blank: bool,
    /// A version, a dash and a hex digest of the partitions, the signatures and the install mark. Changes
    /// to files leave it alone. Where nothing is recognised, the leading bytes stand in.
    pub fingerprint: String,
    /// The id of the install that made this disk, as a lowercase UUID.
    pub install_id: Option<String>,
    /// The partitions, logical ones included.
    pub partitions: Vec<Partition>,
    /// The partition table first, then what is on the whole disk, then each partition's.
    pub signatures: Vec<Signature>,
}

/// A partition table, a filesystem, or membership of a volume manager.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signature {
    /// blkid's name for it: `gpt`, `ext4`, `LVM2_member` and so on.
    pub kind: String,
    /// The partition that holds it, or `None` for the whole disk.
    pub partition: Option<u32>,
    /// Where that partition or disk starts.
    pub start_bytes: u64,
    /// The length of that partition or disk.
    pub size_bytes: u64,
    /// Its label. This is text from the disk and may hold anything.
    pub label: Option<String>,
    /// Its UUID or serial number, as blkid prints it.
    pub uuid: Option<String>,
}

/// Finds out what `disk` holds. A read that fails is an error, never a blank disk.
///
/// ```
/// use std::io::Write;
/// use muster_writer::contents::{DiskReader, probe};
///
/// let mut disk = tempfile::NamedTempFile::new()?;
/// disk.as_file().set_len(8 << 20)?;
/// let before = probe(&DiskReader::open(&disk)?)?;
/// assert!(before.blank);
///
/// disk.write_all(b"XFSB")?;
/// let after = probe(&DiskReader::open(&disk)?)?;
/// assert_eq!(after.signatures[0].kind, "xfs");
/// assert_ne!(after.fingerprint, before.fingerprint);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn probe(disk: &dyn ReadDisk) -> io::Result<Contents> {
    let head = read_head(disk)?;
    let tail = read_span(disk, disk.size().saturating_sub(MIB), MIB as usize)?;
    let mut digest = Fingerprint::default();

    let whole = Volume::whole(disk)?;
    let (table, partitions) = find_table(disk, &head)?.unzip();
    let partitions = partitions.unwrap_or_default();
    let mut signatures: Vec<_> = table.into_iter().map(|found| whole.signature(found)).collect();
    signatures.extend(whole.excluding(&partitions).signatures()?);
    if signatures.is_empty() {
        digest.bytes(&head);
        digest.bytes(&tail);
    }
    for partition in &partitions {
        digest.numbers(&[partition.number.into(), partition.start_bytes, partition.size_bytes]);
        digest.bytes(partition.guid.unwrap_or_default().as_bytes());
        if !mbr::is_extended(partition) {
            let volume = Volume::of(disk, partition)?;
            let found = volume.signatures()?;
            digest.bytes(if found.is_empty() { &volume.head } else { &[] });
            signatures.extend(found);
        }
    }

    let install_id = mark::find(disk, &partitions)?.map(|id| id.to_string());
    let head_is_blank = is_zero(&head);
    Ok(Contents {
        blank: signatures.is_empty() && head_is_blank && is_zero(&tail),
        head_is_blank,
        fingerprint: digest.finish(&signatures, install_id.as_deref()),
        install_id,
        partitions,
        signatures,
    })
}

/// The table that Linux would use. A backup GPT behind a blank first sector is not one.
fn find_table(
    disk: &dyn ReadDisk,
    head: &[u8],
) -> io::Result<Option<(volume::Found, Vec<Partition>)>> {
    let table = |kind, uuid| volume::Found { kind, label: None, uuid };
    let Some(mbr) = Mbr::parse(head) else { return Ok(None) };
    if !mbr.is_protective() {
        let id = (mbr.disk_id() != 0).then(|| format!("{:08x}", mbr.disk_id()));
        return Ok(Some((table("dos", id), mbr.all_partitions(disk)?)));
    }
    for sector in SECTOR_SIZES {
        if let Some(gpt) = Gpt::read_either(disk, sector)? {
            return Ok(Some((table("gpt", Some(gpt.disk_guid().to_string())), gpt.partitions())));
        }
    }
    Ok(Some((table("PMBR", None), Vec::new())))
}

#[derive(Default)]
struct Fingerprint(Sha256);

impl Fingerprint {
    fn numbers(&mut self, numbers: &[u64]) {
        numbers.iter().for_each(|number| self.0.update(number.to_le_bytes()));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.numbers(&[bytes.len() as u64]);
        self.0.update(bytes);
    }

    fn finish(mut self, signatures: &[Signature], install_id: Option<&str>) -> String {
        for signature in signatures {
            self.numbers(&[signature.partition.unwrap_or(0).into()]);
            for text in [Some(&signature.kind), signature.label.as_ref(), signature.uuid.as_ref()] {
                self.bytes(text.map_or(&[], String::as_bytes));
            }
        }
        self.bytes(install_id.unwrap_or_default().as_bytes());
        format!("{FINGERPRINT_VERSION}-{}", hex::encode(self.0.finalize()))
    }
}
