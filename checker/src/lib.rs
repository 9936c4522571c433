//! Linearizability search, shrinking and explanation.
//!
//! [`check`] decides a [`History`](linchpin_histories::History) and shrinks each violation to a
//! [`Witness`].

mod budget;
mod case;
mod check;
mod decide;
pub mod explain;
mod groups;
mod options;
mod plain;
mod report;
mod search;
mod shared_array;
mod shrink;
mod store;

pub use check::check;
pub use options::{Options, Phase, Progress, ProgressHook};
pub use report::{Limit, Origin, Report, Undecided, Verdict, Violation, Witness};

#[cfg(test)]
mod tests;
