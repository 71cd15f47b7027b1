//! Running other programs.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub trait Run {
    /// Standard output on success, and both outputs on failure.
    fn attempt_with(&mut self, input: &[u8]) -> Result<String, String>;

    fn attempt(&mut self) -> Result<String, String> {
        self.attempt_with(b"")
    }

    #[track_caller]
    fn succeed(&mut self) -> String {
        match self.attempt() {
            Ok(output) => output,
            Err(complaint) => panic!("{complaint}"),
        }
    }

    #[track_caller]
    fn fail(&mut self) -> String {
        self.attempt().expect_err("it should have failed")
    }
}

impl Run for Command {
    fn attempt_with(&mut self, input: &[u8]) -> Result<String, String> {
        let piped = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.get_program()));
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        match output.status.success() {
            true => Ok(stdout.trim_end().to_owned()),
            false => Err(format!(
                "{:?} ended with {}:\n{stdout}{stderr}",
                self.get_program(),
                output.status
            )),
        }
    }
}

/// A program that runs until it is dropped, which kills it without warning.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file: File = OpenOptions::new().create(true).append(true).open(log).unwrap();
        let child =
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
            log: log.into(),
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        Command::new("kill").args(["-s", name, &self.child.id().to_string()]).succeed();
    }

    /// Waits for its end, and says whether that was a success.
    pub fn await_end(&mut self) -> bool {
        super::eventually(|| self.child.try_wait().unwrap().ok_or("it still runs".into())).success()
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert!(self.child.try_wait().unwrap().is_none(), "it has ended:\n{}", self.log());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- the end of {}\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
