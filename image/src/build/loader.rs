//! Debian's dynamic loader, run on the building machine: it starts the image's programs and finds their libraries.

use std::path::{Path, PathBuf};
use std::process::Command;

use muster_assisted_api::Architecture;

use super::error::{BuildError, OnPath};
use super::host;

pub(super) fn library_folder(architecture: Architecture) -> String {
    format!("usr/lib/{architecture}-linux-gnu")
}

/// Where programs look for the loader.
pub(super) fn loader_path(architecture: Architecture) -> &'static str {
    architecture.either("/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1")
}

pub(super) fn loader_name(architecture: Architecture) -> &'static str {
    loader_path(architecture).rsplit('/').next().unwrap_or_default()
}

/// The loader and libraries under a root.
pub(super) struct Loader {
    pub root: PathBuf,
    pub architecture: Architecture,
}

/// The paths of a program's libraries, unless one is missing or too old.
pub(super) type Libraries = Result<Vec<PathBuf>, LinkError>;

/// Why a program would not start.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum LinkError {
    /// What the loader printed.
    #[error("{0}")]
    Loader(String),
    #[error("{0} is not in the image")]
    OutsideImage(PathBuf),
}

impl Loader {
    fn command(&self, is_listing: bool) -> Command {
        let folder = library_folder(self.architecture);
        let loader = self.root.join(&folder).join(loader_name(self.architecture));
        let emulator = host::emulator(self.architecture).and_then(|tool| host::find(tool.name));
        let mut command = Command::new(emulator.as_ref().unwrap_or(&loader));
        command.env_clear();
        match (emulator, is_listing) {
            // In its own environment, the variable would list the emulator's libraries.
            (Some(_), true) => command.args(["-E", "LD_TRACE_LOADED_OBJECTS=1"]).arg(loader),
            (Some(_), false) => command.arg(loader),
            (None, true) => command.env("LD_TRACE_LOADED_OBJECTS", "1"),
            (None, false) => &mut command,
        };
        // Relative, because the loader splits its search path at colons, which the root's path may hold.
        command.current_dir(&self.root).arg("--inhibit-cache").arg("--library-path");
        command.arg(format!("{folder}:{folder}/systemd"));
        command
    }

    /// Runs one of the root's programs under `name`.
    pub(super) fn program(&self, path: &str, name: &str) -> Command {
        let mut command = self.command(false);
        command.args(["--argv0", name, path]);
        command
    }

    /// The libraries that `program` links, relative to the root. The program itself is not run.
    pub(super) fn libraries(&self, program: &Path) -> Result<Libraries, BuildError> {
        let libraries = list(self.command(true).arg(program))?;
        // The loader falls back on this machine's libraries, which the image will not have.
        Ok(libraries.and_then(|paths| match paths.iter().find(|path| path.is_absolute()) {
            Some(path) => Err(LinkError::OutsideImage(path.clone())),
            None => Ok(paths),
        }))
    }
}

/// Runs a command that prints as `ldd` does. The loader itself is left out.
pub(super) fn list(command: &mut Command) -> Result<Libraries, BuildError> {
    let output = command.output().on("run", command.get_program())?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ok(if output.status.success() {
        parse(&text)
    } else {
        Err(LinkError::Loader(text.trim().to_owned()))
    })
}

fn parse(listing: &str) -> Libraries {
    // The loader only warns of a missing weak version, and starts the program all the same.
    if let Some(line) =
        listing.lines().find(|line| line.contains("not found") && !line.contains("weak version"))
    {
        return Err(LinkError::Loader(line.trim().to_owned()));
    }
    let paths =
        listing.lines().filter_map(|line| Some(line.split_once(" => ")?.1.rsplit_once(" (0x")?.0));
    Ok(paths.filter(|path| !path.contains("/ld-linux-")).map(PathBuf::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_c_library_that_is_too_old_does_not_count_as_found() {
        let found = "\tlinux-vdso.so.1 (0x7f00)\n\tlibc.so.6 => usr/lib/libc.so.6 (0x7f10)\n";
        assert_eq!(parse(found), Ok(vec!["usr/lib/libc.so.6".into()]));
        let complaint =
            "agent: usr/lib/libc.so.6: version `GLIBC_2.99' not found (required by agent)";
        assert_eq!(
            parse(&format!("{complaint}\n{found}")),
            Err(LinkError::Loader(complaint.into()))
        );
    }
}
