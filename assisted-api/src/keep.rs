//! Which partitions of the installation disk an install keeps. Labels and numbers mean what they do to
//! coreos-installer's `--save-partlabel` and `--save-partindex`.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::inventory::{DiskContents, Partition, Signature};
use crate::text;

/// The arguments of coreos-installer that ask to keep partitions.
pub const ARGUMENTS: [&str; 2] = ["--save-partlabel", "--save-partindex"];

/// No GPT has a longer label, so no useful pattern is much longer.
const MAX_PATTERN: usize = 128;

/// The time that a match takes grows with a power of this.
const MAX_WILDCARDS: usize = 4;

/// What one install keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Keep {
    /// The partitions. They are recognised by where they lie, as the install may renumber them.
    pub partitions: Vec<Partition>,
    /// Whether one of them may have a label or UUID that the image has too.
    pub allow_label_clash: bool,
}

impl Keep {
    /// Whether the whole disk is written.
    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// Refuses a kept filesystem of `disk` that the new system could take for one of the `image`, or for its
    /// cloud-init seed.
    pub fn check_labels(
        &self,
        disk: &DiskContents,
        image: &[Signature],
        has_seed: bool,
    ) -> Result<(), KeepError> {
        let shared = |old: &Signature| old.clash(image, has_seed);
        let clash = self.partitions.iter().find_map(|partition| {
            let name = disk.signatures.iter().filter(|it| partition.holds(it)).find_map(shared)?;
            Some(KeepError(format!(
                "{} holds a filesystem with the {name}, which the new system could take for its own; change that, or \
                 set spec.allowLabelClash",
                partition.describe()
            )))
        });
        clash.filter(|_| !self.allow_label_clash).map_or(Ok(()), Err)
    }
}

/// One way to name partitions.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    /// Those whose label in the GPT matches.
    Label(glob::Pattern),
    /// Those with these numbers.
    Numbers(RangeInclusive<u32>),
}

/// Why a request to keep partitions cannot be read or obeyed, with the way out.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct KeepError(pub String);

impl Filter {
    /// Reads an item of `spec.keepPartitions`: a number or range if it has only digits and dashes, else a label.
    pub fn parse(item: &str) -> Result<Self, KeepError> {
        let is_numeric = item.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if is_numeric { Self::numbers(item) } else { Self::label(item) }
    }

    /// Reads the value of one of the [`ARGUMENTS`], which may be a list with commas.
    pub fn of_argument(flag: &str, value: &str) -> Result<Vec<Self>, KeepError> {
        value
            .split(',')
            .map(if flag == ARGUMENTS[0] { Self::label } else { Self::numbers })
            .collect()
    }

    fn label(pattern: &str) -> Result<Self, KeepError> {
        let invalid = |why: &str| {
            KeepError(format!("{:?} is not a pattern for a label: {why}", text::plain(pattern)))
        };
        if pattern.len() > MAX_PATTERN || pattern.matches('*').count() > MAX_WILDCARDS {
            return Err(invalid(&format!(
                "use at most {MAX_PATTERN} bytes, and {MAX_WILDCARDS} asterisks"
            )));
        }
        glob::Pattern::new(pattern).map(Self::Label).map_err(|error| invalid(error.msg))
    }

    fn numbers(range: &str) -> Result<Self, KeepError> {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let end = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
        match (end(first, 1), end(last, u32::MAX)) {
            (Some(from @ 1..), Some(to)) if from <= to && (first, last) != ("", "") => {
                Ok(Self::Numbers(from..=to))
            }
            _ => Err(KeepError(format!(
                "{:?} is not a partition's number or a range; write 5, 5-7, 5- or -7",
                text::plain(range)
            ))),
        }
    }

    /// Whether it names `partition`.
    pub fn matches(&self, partition: &Partition) -> bool {
        match self {
            Self::Label(pattern) => pattern.matches(&partition.label),
            Self::Numbers(range) => range.contains(&partition.number),
        }
    }
}

/// Approvals and installs store this text, so it must not change.
impl fmt::Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(pattern) => write!(out, "the label {:?}", pattern.as_str()),
            Self::Numbers(range) => match (*range.start(), *range.end()) {
                (first, last) if first == last => write!(out, "the number {first}"),
                (first, u32::MAX) => write!(out, "the numbers {first}-"),
                (first, last) => write!(out, "the numbers {first}-{last}"),
            },
        }
    }
}

/// The partitions that `filters` name.
///
/// A filter that names none may be misspelt, so it is an error unless the disk holds nothing else to lose.
pub fn select(filters: &[Filter], disk: &DiskContents) -> Result<Vec<Partition>, KeepError> {
    if filters.is_empty() || disk.blank {
        return Ok(Vec::new());
    }
    if !disk.has_gpt() {
        return Err(KeepError(match disk.signatures.iter().any(|it| it.kind == "dos") {
            true => "it has an MBR, and partitions are kept only from a GPT; convert it with `sgdisk --mbrtogpt`",
            false => "it is not blank, and has no GPT with partitions to keep; check that it is the right disk, or ask to keep none",
        }.into()));
    }
    let mut kept = disk.partitions.clone();
    kept.retain(|partition| filters.iter().any(|filter| filter.matches(partition)));
    let idle =
        filters.iter().find(|filter| !kept.iter().any(|partition| filter.matches(partition)));
    match idle.filter(|_| kept.len() < disk.partitions.len()) {
        None => Ok(kept),
        Some(filter) => {
            let all: Vec<_> = disk.partitions.iter().take(16).map(Partition::describe).collect();
            Err(KeepError(format!(
                "no partition has {filter}; correct that, or take it out. The GPT lists {}",
                all.join(", ")
            )))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(table: &str) -> DiskContents {
        let labels = [(1, "root"), (5, "data"), (6, "data-2"), (9, "")];
        let partition = |(number, label): (u32, &str)| Partition {
            number,
            label: label.into(),
            ..Partition::default()
        };
        DiskContents {
            signatures: vec![Signature { kind: table.into(), ..Signature::default() }],
            partitions: labels.map(partition).into(),
            ..DiskContents::default()
        }
    }

    fn numbers(flag: &str, value: &str, disk: &DiskContents) -> Result<Vec<u32>, KeepError> {
        let kept = select(&Filter::of_argument(flag, value)?, disk)?;
        Ok(kept.iter().map(|partition| partition.number).collect())
    }

    #[test]
    fn globs_ranges_and_lists_mean_what_they_do_to_coreos_installer() {
        let [label, index] = ARGUMENTS;
        for (flag, value, expected) in [
            (label, "data", &[5][..]),
            (label, "data*", &[5, 6]),
            (label, "r??t,data-[0-9]", &[1, 6]),
            (label, "*", &[1, 5, 6, 9]),
            (index, "5", &[5]),
            (index, "6-", &[6, 9]),
            (index, "-5", &[1, 5]),
            (index, "2-5,9", &[5, 9]),
        ] {
            assert_eq!(numbers(flag, value, &disk("gpt")).unwrap(), expected, "{value}");
        }
        for value in ["", "-", "0", "0-3", "7-5", "1-2-3", "x", "5,", "99999999999"] {
            assert!(Filter::of_argument(index, value).is_err(), "{value}");
        }
        for value in ["[", "a***", "*a*a*a*a*b"] {
            assert!(Filter::of_argument(label, value).is_err(), "{value}");
        }
    }

    #[test]
    fn a_filter_that_names_nothing_passes_only_where_nothing_can_be_lost() {
        let label = ARGUMENTS[0];
        for (value, table, cause) in [
            ("Data", "gpt", "no partition has the label \"Data\""),
            ("data,vra", "gpt", "the label \"vra\""),
            ("data", "dos", "has an MBR"),
            ("data", "ext4", "has no GPT"),
        ] {
            let why = numbers(label, value, &disk(table)).unwrap_err().0;
            assert!(why.contains(cause), "{why}");
        }
        assert_eq!(numbers(label, "*,vra", &disk("gpt")).unwrap().len(), 4);
        let blank = DiskContents { blank: true, ..DiskContents::default() };
        assert_eq!(numbers(label, "data", &blank), Ok(Vec::new()));
    }
}
