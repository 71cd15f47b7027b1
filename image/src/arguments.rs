//! The kernel's command line, and how each boot loader wants it written.

use crate::PersonaliseError;

/// x86 kernels take 2,047 bytes, and the boot loaders add some of their own.
const MAX_LENGTH: usize = 1800;

/// The room in each boot loader's configuration: enough for `MAX_LENGTH` bytes of the shortest arguments, quoted.
pub(crate) const SLOT_SIZE: usize = 3968;

/// A change to the live system's kernel arguments. Each holds one argument, such as `console=ttyS1,115200`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KernelArgument {
    /// Adds the argument at the end.
    Append(String),
    /// Removes every argument with the same key, and adds this one at the end.
    Replace(String),
    /// Removes every argument that equals `key=value`, or given only a key, every argument with that key.
    Delete(String),
}

/// Arguments that every boot loader passes on as they are. They are held without quotes.
pub(crate) struct CommandLine(Vec<String>);

impl CommandLine {
    /// For the image's own arguments, which need no check.
    pub(crate) fn trusted(arguments: Vec<String>) -> Self {
        Self(arguments)
    }

    pub(crate) fn new(
        defaults: &[String],
        changes: &[KernelArgument],
    ) -> Result<Self, PersonaliseError> {
        let mut arguments = defaults.to_vec();
        for (position, change) in (1..).zip(changes) {
            let (KernelArgument::Append(text)
            | KernelArgument::Replace(text)
            | KernelArgument::Delete(text)) = change;
            let argument = parse(text, position)?;
            match change {
                KernelArgument::Append(_) => arguments.push(argument),
                KernelArgument::Replace(_) => {
                    arguments.retain(|old| key(old) != key(&argument));
                    arguments.push(argument);
                }
                KernelArgument::Delete(_) => {
                    arguments.retain(|old| *old != argument && key(old) != argument)
                }
            }
        }
        let line = Self(arguments);
        match line.text().len() {
            length if length > MAX_LENGTH => {
                Err(PersonaliseError::ArgumentsTooLong { length, limit: MAX_LENGTH })
            }
            _ => Ok(line),
        }
    }

    /// As the kernel gets it. An argument with spaces is quoted whole, which is what GRUB makes of it.
    pub(crate) fn text(&self) -> String {
        self.join(|argument| {
            if argument.contains(' ') { format!("\"{argument}\"") } else { argument.to_owned() }
        })
    }

    pub(crate) fn isolinux_slot(&self) -> Vec<u8> {
        fill_slot(self.text())
    }

    pub(crate) fn grub_slot(&self) -> Vec<u8> {
        fill_slot(self.for_grub())
    }

    pub(crate) fn for_grub(&self) -> String {
        self.join(|argument| format!("'{argument}'"))
    }

    fn join(&self, quote: impl Fn(&str) -> String) -> String {
        self.0.iter().map(|argument| quote(argument)).collect::<Vec<_>>().join(" ")
    }
}

/// Ends the line, and fills the rest with a comment.
fn fill_slot(line: String) -> Vec<u8> {
    let mut slot = line.into_bytes();
    slot.push(b'\n');
    slot.resize(SLOT_SIZE - 1, b'#');
    slot.push(b'\n');
    slot
}

fn key(argument: &str) -> &str {
    argument.split_once('=').map_or(argument, |(key, _)| key)
}

/// Takes the quotes off an argument, or says why GRUB, ISOLINUX or iPXE would not pass it on.
fn parse(text: &str, position: usize) -> Result<String, PersonaliseError> {
    let refuse = |reason| Err(PersonaliseError::BadArgument { position, reason });
    if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return refuse("has a line break or another character that is not printable ASCII");
    }
    if text.contains(['\'', '\\']) {
        return refuse("has a single quote or a backslash, which boot loaders do not pass on");
    }
    if !text.matches('"').count().is_multiple_of(2) {
        return refuse("has a double quote that is not closed");
    }
    if text.split('"').step_by(2).any(|unquoted| unquoted.contains(' ')) {
        return refuse(
            "has a space; give each argument separately, or put its value in double quotes",
        );
    }
    let argument = text.replace('"', "");
    if !argument.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_') {
        return refuse("does not start with a letter, a digit or an underscore");
    }
    let is_operator = |word: &str| matches!(word, "&&" | "||" | ";") || word.starts_with('#');
    if argument.contains("${") || argument.split(' ').any(is_operator) {
        return refuse(
            "has text that iPXE would run or expand: ${, or after a space &&, ||, ; or #",
        );
    }
    if argument.split(' ').any(|word| key(word).eq_ignore_ascii_case("initrd")) {
        return refuse("sets initrd, which would replace the live system");
    }
    Ok(argument)
}

#[cfg(test)]
mod tests {
    use super::KernelArgument::{Append, Delete, Replace};
    use super::*;

    fn changed(changes: &[KernelArgument]) -> Result<CommandLine, PersonaliseError> {
        CommandLine::new(&["console=ttyS0", "console=tty0", "quiet"].map(String::from), changes)
    }

    #[test]
    fn changes_apply_in_order() {
        for (changes, expected) in [
            (vec![Append("memmap=4G$8G".into())], "console=ttyS0 console=tty0 quiet memmap=4G$8G"),
            (vec![Replace("console=ttyS1".into())], "quiet console=ttyS1"),
            (vec![Delete("console=tty0".into())], "console=ttyS0 quiet"),
            (vec![Delete("console".into()), Delete("qui".into())], "quiet"),
            (vec![Delete("console".into()), Append("a=\"b c\"".into())], "quiet \"a=b c\""),
        ] {
            assert_eq!(changed(&changes).unwrap().text(), expected);
        }
    }

    #[test]
    fn text_that_a_boot_loader_would_act_on_is_refused() {
        let cases =
            ["", "a\nb", "a\0", "é", "a'b", "a\\", "a b", "a=\"b", "#a", "&&", "--", "initrd=x"];
        for text in
            cases.into_iter().chain(["a=${b}", "a=$\"\"{b}", "a=\"b || c\"", "a=\"b initrd=c d\""])
        {
            let result = changed(&[Append("fine".into()), Append(text.into())]);
            assert!(
                matches!(result, Err(PersonaliseError::BadArgument { position: 2, .. })),
                "{text:?}"
            );
        }
    }

    #[test]
    fn the_longest_line_fits_its_slot_and_a_longer_one_is_refused() {
        let mut changes = vec![Append("a".into()); MAX_LENGTH / 2];
        let slot = String::from_utf8(CommandLine::new(&[], &changes).unwrap().grub_slot()).unwrap();
        assert_eq!((slot.len(), slot.matches("'a'").count()), (SLOT_SIZE, changes.len()));
        changes.push(Append("a".into()));
        assert!(matches!(
            CommandLine::new(&[], &changes),
            Err(PersonaliseError::ArgumentsTooLong { .. })
        ));
    }
}
