//! A profile's kernel arguments, as changes to the files where its image's boot loader keeps them.

use muster_assisted_api::orders::{FirstBootKind, ImageFile};
use muster_assisted_api::record::{BootLoader, ImageCheck};
use muster_assisted_api::resources::{InstallProfileSpec, KernelArgument, KernelOperation};

/// x86 kernels take 2,047 bytes, and the image has arguments of its own.
const MAX_LENGTH: usize = 1024;

/// These need no quotes in GRUB's scripts, in boot entries, or between a shell's double quotes.
const PUNCTUATION: &str = "_.,:=/@+-%!^~*[]";

/// GRUB's environment block has a fixed size, and is filled up with `#`.
const ENVIRONMENT_BYTES: usize = 1024;

/// A file that has a say in the kernel's arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct BootFile {
    /// How it says so.
    pub syntax: Syntax,
    /// The file as the image has it. One that Muster would add is empty.
    pub file: ImageFile,
}

/// The kinds of [`BootFile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// A `grub.cfg`.
    GrubScript,
    /// A `grubenv`, where RHEL 8 keeps the arguments of all its entries.
    GrubEnvironment,
    /// An entry of the Boot Loader Specification.
    Entry,
    /// The `grub.cfg` on Flatcar's OEM partition.
    FlatcarScript,
    /// `/etc/kernel/cmdline`, from which the entry of a new kernel is made.
    CommandLine,
    /// `/etc/default/grub`, from which a new `grub.cfg` is made.
    GrubDefaults,
    /// A file of Muster's in `/etc/default/grub.d`. Debian would ask about a changed `/etc/default/grub` at upgrades.
    GrubDropIn,
}

/// Why a profile's kernel arguments cannot be set.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    /// One would need quotes.
    #[error(
        "the kernel argument {0:?} must begin with a letter or a digit, and have only those and {PUNCTUATION}; give each argument by itself, without quotes"
    )]
    Argument(String),
    /// One would keep cloud-init from its seed.
    #[error(
        "with the kernel argument {0}, cloud-init would not read the host's name, key and network; remove it, or use firstBoot: none"
    )]
    StopsCloudInit(String),
    /// The kernel would not know what to mount.
    #[error(
        "the kernel arguments take the image's root= away, so it could not boot; use the operation replace"
    )]
    NoRoot,
    /// They might not fit the kernel's command line.
    #[error("spec.kernelArguments is longer than {MAX_LENGTH} bytes in all; shorten it")]
    TooLong,
    /// There is nowhere to put them.
    #[error(
        "the image has no grub.cfg and no boot entries that Muster can read, so spec.kernelArguments cannot be applied; remove the field, and set the arguments in the image"
    )]
    NoLoader,
    /// Flatcar's own arguments are out of reach.
    #[error(
        "Flatcar's kernel arguments can only be added to; use the operation append in spec.kernelArguments"
    )]
    OnlyAppend,
    /// The arguments go on in another line of the GRUB script at this path.
    #[error(
        "the image's {0} continues a kernel's line with a backslash, so Muster cannot change its arguments; put that command on one line in the image"
    )]
    ContinuedLine(String),
}

/// The boot loader that `files` configure.
pub fn loader(files: &[BootFile]) -> Option<BootLoader> {
    let of = |boot: &BootFile| {
        let mut lines = boot.file.contents.lines();
        match boot.syntax {
            Syntax::GrubScript => {
                lines.any(|it| after_kernel(it).is_some()).then_some(BootLoader::Grub)
            }
            Syntax::Entry => {
                lines.any(|it| after(it, "options").is_some()).then_some(BootLoader::Entries)
            }
            Syntax::FlatcarScript => Some(BootLoader::Flatcar),
            _ => None,
        }
    };
    files.iter().filter_map(of).max()
}

/// Refuses what cannot be passed on, or what would undo the profile's first boot, whatever the image.
pub fn check(spec: &InstallProfileSpec) -> Result<(), Unusable> {
    check_form(&spec.kernel_arguments)?;
    let stops = |argument: &&str| match argument.split_once('=') {
        Some(("cloud-init", value)) => value == "disabled",
        Some(("ds" | "ci.ds" | "ci.datasource", value)) => {
            !value.to_ascii_lowercase().starts_with("nocloud")
        }
        _ => false,
    };
    let matters = spec.first_boot == FirstBootKind::CloudInit
        && !spec.skip_checks.contains(&ImageCheck::FirstBoot);
    let stopping =
        Changes(&spec.kernel_arguments).added().into_iter().find(stops).filter(|_| matters);
    stopping.map_or(Ok(()), |argument| Err(Unusable::StopsCloudInit(argument.into())))
}

fn check_form(changes: &[KernelArgument]) -> Result<(), Unusable> {
    let is_plain = |value: &str| {
        value.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && value.chars().all(|it| it.is_ascii_alphanumeric() || PUNCTUATION.contains(it))
    };
    if let Some(change) = changes.iter().find(|change| !is_plain(change.value.trim())) {
        return Err(Unusable::Argument(change.value.clone()));
    }
    let length: usize = changes.iter().map(|change| change.value.len() + 1).sum();
    if length > MAX_LENGTH { Err(Unusable::TooLong) } else { Ok(()) }
}

/// Those of `files` that `changes` alter, as they are to be.
pub fn edits(files: &[BootFile], changes: &[KernelArgument]) -> Result<Vec<ImageFile>, Unusable> {
    check_form(changes)?;
    let only_appends = changes.iter().all(|change| change.operation == KernelOperation::Append);
    match loader(files) {
        _ if changes.is_empty() => return Ok(Vec::new()),
        None => return Err(Unusable::NoLoader),
        Some(BootLoader::Flatcar) if !only_appends => return Err(Unusable::OnlyAppend),
        Some(_) => {}
    }
    let is_continued = |line: &str| after_kernel(line).is_some() && line.trim_end().ends_with('\\');
    let mut scripts = files.iter().filter(|boot| boot.syntax == Syntax::GrubScript);
    if let Some(boot) = scripts.find(|boot| boot.file.contents.lines().any(is_continued)) {
        return Err(Unusable::ContinuedLine(boot.file.path.clone()));
    }
    let changes = Changes(changes);
    let edit = |BootFile { syntax, file }: &BootFile| {
        let contents = changes.in_file(*syntax, &file.contents);
        (contents != file.contents).then(|| ImageFile { contents, ..file.clone() })
    };
    let has_root = |text: &str| text.split_whitespace().any(|word| word.starts_with("root="));
    let loses_root = |boot: &BootFile| {
        matches!(boot.syntax, Syntax::GrubScript | Syntax::GrubEnvironment | Syntax::Entry)
            && boot
                .file
                .contents
                .lines()
                .filter_map(|line| {
                    after_kernel(line).or(after(line, "options")).or(kernelopts(line))
                })
                .any(|arguments| has_root(arguments) && !has_root(&changes.applied(arguments)))
    };
    if files.iter().any(loses_root) {
        return Err(Unusable::NoRoot);
    }
    Ok(files.iter().filter_map(edit).collect())
}

/// The rest of a line that begins with the word `keyword`.
fn after<'a>(line: &'a str, keyword: &str) -> Option<&'a str> {
    line.trim_start().strip_prefix(keyword)?.strip_prefix([' ', '\t'])
}

/// The arguments of a GRUB command that loads a kernel.
fn after_kernel(line: &str) -> Option<&str> {
    let commands = ["linux", "linux16", "linuxefi", "$linux"];
    let kernel = commands.into_iter().find_map(|command| after(line, command))?.trim_start();
    Some(kernel.trim_start_matches(|letter: char| !letter.is_whitespace()))
}

/// The value that a GRUB script or environment block gives to `kernelopts`.
fn kernelopts(line: &str) -> Option<&str> {
    Some(line.split_once("kernelopts=")?.1.trim_matches(['"', '\'']))
}

/// Rewrites the lines for which `edit` gives a new one.
fn by_line(text: &str, edit: impl Fn(&str) -> Option<String>) -> String {
    let line = |whole: &str| {
        let line = whole.trim_end_matches(['\r', '\n']);
        edit(line).map_or_else(|| whole.into(), |edited| edited + &whole[line.len()..])
    };
    text.split_inclusive('\n').map(line).collect()
}

/// Rewrites the value of `NAME="value"`, where `start` is the text up to and with the `=`.
fn assignment(line: &str, start: &str, edit: impl Fn(&str) -> String) -> Option<String> {
    let quoted = line.trim_start().strip_prefix(start)?;
    let head = &line[..line.len() - quoted.len()];
    Some(match quoted.chars().next().filter(|first| ['"', '\''].contains(first)) {
        Some(quote) => {
            let (value, rest) = quoted[1..].rsplit_once(quote)?;
            format!("{head}{quote}{}{quote}{rest}", edit(value))
        }
        None => format!("{head}\"{}\"", edit(quoted)),
    })
}

#[derive(Clone, Copy)]
struct Changes<'a>(&'a [KernelArgument]);

impl<'a> Changes<'a> {
    /// The arguments that a change takes out: those that equal the first, and those that begin with the second.
    /// An appended one is taken out first, so that it comes last, and once however often this is applied.
    fn removed_by(change: &KernelArgument) -> (&str, Option<String>) {
        let value = change.value.trim();
        match (change.operation, value.split_once('=')) {
            (KernelOperation::Append, _) | (KernelOperation::Delete, Some(_)) => (value, None),
            (KernelOperation::Replace, Some((key, _))) => (key, Some(format!("{key}="))),
            (_, None) => (value, Some(format!("{value}="))),
        }
    }

    fn removes(change: &KernelArgument, argument: &str) -> bool {
        let (whole, start) = Self::removed_by(change);
        argument == whole || start.is_some_and(|start| argument.starts_with(&start))
    }

    fn added(self) -> Vec<&'a str> {
        let mut added = Vec::<&str>::new();
        for change in self.0 {
            added.retain(|argument| !Self::removes(change, argument));
            added
                .extend((change.operation != KernelOperation::Delete).then(|| change.value.trim()));
        }
        added
    }

    fn kept(self, arguments: &str) -> Vec<&str> {
        let is_kept = |it: &&str| !self.0.iter().any(|change| Self::removes(change, it));
        arguments.split_whitespace().filter(is_kept).collect()
    }

    fn applied(self, arguments: &str) -> String {
        [self.kept(arguments), self.added()].concat().join(" ")
    }

    /// `line` with the changes made to `arguments`, which end it.
    fn at_end(self, line: &str, arguments: &str) -> String {
        format!("{} {}", line[..line.len() - arguments.len()].trim_end(), self.applied(arguments))
    }

    fn in_file(self, syntax: Syntax, text: &str) -> String {
        // Entries that use `$kernelopts` get the additions themselves.
        let kept = |arguments: &str| self.kept(arguments).join(" ");
        match syntax {
            Syntax::GrubScript => by_line(text, |line| match after_kernel(line) {
                Some(arguments) => Some(self.at_end(line, arguments)),
                None => assignment(line, "set kernelopts=", kept),
            }),
            Syntax::GrubEnvironment => {
                let edit = |line: &str| {
                    Some(format!("kernelopts={}", kept(line.strip_prefix("kernelopts=")?)))
                };
                format!("{:#<ENVIRONMENT_BYTES$}", by_line(text, edit))
            }
            Syntax::Entry => by_line(text, |line| Some(self.at_end(line, after(line, "options")?))),
            Syntax::CommandLine => self.applied(text) + "\n",
            Syntax::FlatcarScript => {
                format!("{text}\nset linux_append=\"$linux_append {}\"\n", self.added().join(" "))
            }
            Syntax::GrubDefaults => self.in_grub_defaults(text),
            Syntax::GrubDropIn => self.grub_drop_in(),
        }
    }

    /// GRUB puts the second variable after the first, so the additions go to the last of them that is set.
    fn in_grub_defaults(self, text: &str) -> String {
        let names = ["GRUB_CMDLINE_LINUX=", "GRUB_CMDLINE_LINUX_DEFAULT="];
        let is_set = |name: &&str| text.lines().any(|line| line.trim_start().starts_with(name));
        let Some(last) = names.into_iter().rfind(is_set) else {
            return format!("{text}\n{}\"{}\"\n", names[0], self.added().join(" "));
        };
        let edit = |name, old: &str| {
            if name == last { self.applied(old) } else { self.kept(old).join(" ") }
        };
        by_line(text, |line| {
            names.iter().find_map(|name| assignment(line, name, |old| edit(*name, old)))
        })
    }

    /// It runs after the image's own files, whatever they come to say.
    fn grub_drop_in(self) -> String {
        let patterns = self.0.iter().map(Self::removed_by).map(|(whole, start)| {
            format!("'{whole}'{}", start.map(|start| format!(" | '{start}'*")).unwrap_or_default())
        });
        let (removed, added) = (Vec::from_iter(patterns).join(" | "), self.added().join(" "));
        format!(
            r#"# The kernelArguments of the InstallProfile that Muster installed.
muster_kept() (
    set -f
    for argument in $1; do
        case $argument in {removed}) ;; *) printf '%s ' "$argument" ;; esac
    done
)
GRUB_CMDLINE_LINUX="$(muster_kept "${{GRUB_CMDLINE_LINUX-}}")"
GRUB_CMDLINE_LINUX_DEFAULT="$(muster_kept "${{GRUB_CMDLINE_LINUX_DEFAULT-}}"){added}"
"#
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_in_kernelopts_can_be_replaced_and_not_deleted() {
        let file = |syntax, text: &str| BootFile {
            syntax,
            file: ImageFile { contents: text.into(), ..ImageFile::default() },
        };
        let change = |operation, value: &str| [KernelArgument { operation, value: value.into() }];
        for holder in [
            file(Syntax::GrubEnvironment, "kernelopts=root=UUID=1 ro\n"),
            file(Syntax::GrubScript, "  set kernelopts=\"root=UUID=1 ro \"\n"),
        ] {
            let files = [file(Syntax::Entry, "options $kernelopts\n"), holder];
            assert_eq!(
                edits(&files, &change(KernelOperation::Delete, "root")),
                Err(Unusable::NoRoot)
            );
            assert!(edits(&files, &change(KernelOperation::Replace, "root=LABEL=a")).is_ok());
        }
    }

    #[test]
    fn a_kernel_line_that_is_continued_is_refused() {
        let script = |text: &str| {
            let file =
                ImageFile { partition: 1, path: "grub/grub.cfg".into(), contents: text.into() };
            [BootFile { syntax: Syntax::GrubScript, file }]
        };
        let quiet = [KernelArgument { operation: KernelOperation::Append, value: "quiet".into() }];
        for text in ["linux /vmlinuz ro \\\n  root=/dev/sda1\n", "linux \\\r\n  /vmlinuz ro\r\n"] {
            assert_eq!(
                edits(&script(text), &quiet),
                Err(Unusable::ContinuedLine("grub/grub.cfg".into()))
            );
            assert_eq!(edits(&script(text), &[]), Ok(Vec::new()));
        }
        let edited = edits(&script("echo a \\\n  b\nlinux /vmlinuz ro\n"), &quiet).unwrap();
        assert_eq!(edited[0].contents, "echo a \\\n  b\nlinux /vmlinuz ro quiet\n");
    }
}
