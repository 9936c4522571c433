//! Verdicts and witnesses as terminal text, Markdown, SVG and HTML.

mod run_result;

pub use run_result::{Counts, RunResult};
