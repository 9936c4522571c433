//! What a caller may choose.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

/// How to check.
#[derive(Clone)]
pub struct Options {
    /// The value of every key at the start; null is absent.
    pub initial: Value,
    /// For checking and shrinking together.
    pub time_limit: Duration,
    /// Bytes that checking and shrinking may use, beside the history itself.
    pub memory_limit: usize,
    /// Whether to find witnesses.
    pub shrink: bool,
    /// Told how far the work has come, from any thread.
    pub progress: Option<ProgressHook>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            initial: Value::Null,
            time_limit: Duration::from_secs(60),
            memory_limit: 2 << 30,
            shrink: true,
            progress: None,
        }
    }
}

/// See [`Options::progress`].
pub type ProgressHook = Arc<dyn Fn(Progress) + Send + Sync>;

/// How far one phase has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done.
    pub phase: Phase,
    /// Units finished.
    pub done: u64,
    /// Units in all.
    pub total: u64,
}

/// A stage of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Deciding; the units are operations.
    Check,
    /// Finding witnesses; the units are violations.
    Shrink,
}
