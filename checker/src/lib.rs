//! Linearizability search, shrinking and explanation.
//!
//! [`check`] decides a [`History`](linchpin_histories::History) and shrinks each violation to a
//! [`Witness`].

mod check;
pub mod explain;
mod options;
mod report;

pub use check::check;
pub use options::{Options, Phase, Progress, ProgressHook};
pub use report::{Limit, Origin, Report, Undecided, Verdict, Violation, Witness};
