//! This program as the service runs it for a form of the console.
//!
//! Nobody is there to answer a question. So a command stops at its question, and the console shows that with what was
//! printed. Once the operator agrees, the command is run again, and goes on only if it prints and asks the very same.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_assisted_api::config::Secret;
use muster_service::Job;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;

static JOB: OnceLock<Job> = OnceLock::new();
static ANSWER: Mutex<Answer> =
    Mutex::new(Answer { output: String::new(), question: None, seal: None, error: None });

#[derive(Serialize)]
struct Answer {
    output: String,
    question: Option<String>,
    seal: Option<String>,
    error: Option<String>,
}

fn answer() -> MutexGuard<'static, Answer> {
    ANSWER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn current() -> Option<&'static Job> {
    JOB.get()
}

pub(crate) fn print(text: &str) {
    answer().output += text;
}

/// What has been printed is no part of the next question.
pub(crate) fn change_subject() {
    answer().output.clear();
}

pub(crate) fn confirm(job: &Job, question: &str) -> anyhow::Result<bool> {
    let mut answer = answer();
    let seal = Some(Secret::new(format!("{}\n{question}", answer.output)).hash());
    if seal == job.agreed {
        answer.output.clear();
        return Ok(true);
    }
    (answer.question, answer.seal) = (Some(question.into()), seal);
    bail!("it has not been agreed to")
}

/// Reads the job, gives its arguments to `command`, and writes the answer. `command` fails with the words for the operator.
pub(crate) fn run(command: impl FnOnce(Vec<String>) -> Result<(), String>) -> anyhow::Result<()> {
    let read: Job = serde_json::from_reader(std::io::stdin().lock())?;
    let job = JOB.get_or_init(|| read);
    let (mut arguments, mut files) = (job.arguments.clone(), Vec::new());
    let end_of_flags = arguments.iter().position(|it| it == "--").context("no -- is given")?;
    for (flag, upload) in &job.files {
        // A rack list holds passwords, so it never reaches a disk.
        let mut file = File::from(memfd_create("upload", MemfdFlags::CLOEXEC)?);
        file.write_all(&BASE64_STANDARD.decode(&upload.data)?)?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        match flag.as_str() {
            "" => arguments.push(path.clone()),
            _ => arguments.insert(end_of_flags, format!("--{flag}={path}")),
        }
        files.push((file, path, &upload.name));
    }
    let named =
        |error: String| files.iter().fold(error, |it, (_, path, name)| it.replace(path, name));
    let error = command(arguments).err().map(named);
    let mut answer = answer();
    answer.error = error.filter(|_| answer.question.is_none());
    Ok(serde_json::to_writer(std::io::BufWriter::new(std::io::stdout().lock()), &*answer)?)
}
