//! Asking before something that cannot be undone.

use std::io::{IsTerminal, Write, stderr, stdin};

use anyhow::ensure;

use crate::job;

/// Whether there is anyone to ask.
pub(crate) fn is_attended() -> bool {
    stdin().is_terminal() || job::current().is_some()
}

/// Whether the user agrees. `is_given` is the flag that agrees in advance.
pub(crate) fn confirm(question: &str, is_given: bool) -> anyhow::Result<bool> {
    if let Some(job) = job::current().filter(|_| !is_given) {
        return job::confirm(job, question);
    }
    Ok(is_given
        || matches!(answer(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

/// One line from the terminal. What comes from a pipe was not written by someone who has read the question.
pub(crate) fn answer(question: &str) -> anyhow::Result<String> {
    ensure!(
        stdin().is_terminal(),
        "there is no terminal to ask on; to agree in advance, give --yes"
    );
    write!(stderr(), "{question} ")?;
    let mut line = String::new();
    stdin().read_line(&mut line)?;
    Ok(line.trim().into())
}
