//! Linearizability search, shrinking and explanation.
//!
//! [`check`] decides a [`History`](linchpin_histories::History) and shrinks each violation to a
//! [`Witness`]. [`check_model`] does the same for a [`Model`] of your own.
//!
//! Inside, a history is split into independent *cases* (`case`), built in (`store`) or a user's
//! (`model`). `decide` runs the one `search` on a case, `shrink` weakens one that fails, and `plain`
//! gives a second opinion on both.

mod budget;
mod case;
mod check;
mod decide;
pub mod explain;
mod groups;
mod model;
mod options;
mod plain;
mod report;
mod search;
mod shared_array;
mod shrink;
mod store;

pub use check::check;
pub use model::{Model, ModelReport, ModelWitness, ReturnsEarly, Timed, check_model};
pub use options::{Options, Phase, Progress, ProgressHook};
pub use report::{Limit, Origin, Report, Undecided, Verdict, Violation, Witness};
pub use search::Role;

#[cfg(doctest)]
#[doc = include_str!("../../docs/checker.md")]
struct Manual;

#[cfg(test)]
mod tests;
