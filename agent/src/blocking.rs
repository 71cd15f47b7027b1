//! Running work that blocks, from a task.

/// Runs `work` on a thread of its own. A panic there is a bug, and the live image starts the agent again.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
