//! A page of the manual, followed as its reader would.

use std::collections::VecDeque;
use std::process::Command;

use super::{Daemon, Run, Site, patience, programs, workspace};

/// The code blocks of `language` in the file `name` of the workspace.
pub fn code_blocks(name: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(workspace().join(name)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.filter(|(tag, _)| *tag == language).map(|(_, code)| code.into()).collect()
}

/// Its shell blocks are run in their order, and none may be left out.
pub struct Page<'a> {
    site: &'a Site,
    blocks: VecDeque<String>,
    /// What the lab has in the place of the page's examples.
    stand_ins: Vec<(String, String)>,
}

impl<'a> Page<'a> {
    pub fn open(site: &'a Site, name: &str) -> Self {
        let (www, keys) = (site.path("www"), site.path(".ssh"));
        if !keys.exists() {
            std::fs::create_dir(&keys).unwrap();
            std::fs::copy(site.path("key.pub"), keys.join("id_ed25519.pub")).unwrap();
            site.tiny_image("tiny.raw");
            let images = "for name in debian-13 k3s node; do cp tiny.raw $name.qcow2; done
                sha256sum *.qcow2 >SHA256SUMS; sha512sum *.qcow2 >SHA512SUMS";
            Command::new("sh").args(["-ec", images]).current_dir(www).succeed();
        }
        let mut page = Self { site, blocks: code_blocks(name, "sh").into(), stand_ins: Vec::new() };
        page.let_stand("https://images.example.com/", &site.url_of(""));
        page
    }

    pub fn let_stand(&mut self, example: &str, real: &str) -> &mut Self {
        self.stand_ins.insert(0, (example.into(), real.into()));
        self
    }

    /// The next block, which must hold `mark`.
    #[track_caller]
    pub fn take(&mut self, mark: &str) -> String {
        let block = self.blocks.pop_front().unwrap();
        assert!(block.contains(mark), "{mark:?} is not in the next block:\n{block}");
        self.stand_ins.iter().fold(block, |block, (example, real)| block.replace(example, real))
    }

    /// Runs the next block at a terminal, at which `typed` is typed, and gives all that the terminal showed.
    #[track_caller]
    pub fn answer(&mut self, mark: &str, typed: &str) -> String {
        let block = self.take(mark);
        self.site.at_terminal(&block).attempt_with(typed.as_bytes()).unwrap().replace('\r', "")
    }

    #[track_caller]
    pub fn run(&mut self, mark: &str) -> String {
        let block = self.take(mark);
        let mut bash = self.site.bounded("bash");
        bash.args(["-e", "-o", "pipefail", "-c", &format!("exec 2>&1\n{block}")]).succeed()
    }

    /// Starts the next block, which is one command that does not end.
    #[track_caller]
    pub fn start(&mut self, mark: &str, log: &str) -> Daemon {
        let block = self.take(mark);
        Daemon::start(&mut self.site.shell(&format!("exec {block}")), &self.site.path(log))
    }
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.blocks.is_empty(), "not run: {:?}", self.blocks);
    }
}

impl Site {
    /// `script` in the operator's home folder. It stops at the first failure.
    pub fn shell(&self, script: &str) -> Command {
        let mut bash = self.as_operator("bash");
        bash.args(["-e", "-o", "pipefail", "-c", script]);
        bash
    }

    /// The same with a terminal, to which standard input is typed.
    pub fn at_terminal(&self, script: &str) -> Command {
        let mut terminal = self.bounded("script");
        terminal.env("SHELL", "/bin/bash").env("TERM", "xterm").args([
            "--quiet",
            "--return",
            "--command",
        ]);
        terminal.arg(format!("set -e; stty cols 160 rows 50\n{script}")).arg("/dev/null");
        terminal
    }

    /// Some of the manual's commands wait for as long as it takes.
    fn bounded(&self, program: &str) -> Command {
        let mut command = self.as_operator("timeout");
        command.arg(patience().as_secs().to_string()).arg(program);
        command
    }

    fn as_operator(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", programs().display(), std::env::var("PATH").unwrap());
        command.env_clear().env("PATH", path).env("HOME", self.path("")).current_dir(self.path(""));
        // A service that was given no data folder is found without this.
        command.envs(Some(("KUBECONFIG", self.path("data/kubeconfig"))).filter(|it| it.1.exists()));
        command
    }
}
