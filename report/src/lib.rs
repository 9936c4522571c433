//! Verdicts and witnesses as terminal text, Markdown, SVG and HTML.
//!
//! Make an [`Account`] of a checked history, [`write`](Account::write) its files, and print its
//! [`terminal`](Account::terminal) text. Everything that a history holds is untrusted: each output
//! escapes it in its own way.

mod account;
mod campaign;
mod clock;
mod conditions;
mod files;
mod finding;
mod markdown;
mod page;
mod picture;
mod recipe;
mod run_result;
mod style;
mod terminal;
mod text;

pub use account::{Account, Checked};
pub use campaign::{Campaign, Finding, Part, Run, Setup, Summary};
pub use files::{Source, Written};
pub use run_result::{Counts, Ending, Instructions, Occasion, Recipe, RunResult, Symptom};
pub use text::{printable, steers};
