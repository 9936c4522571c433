//! Linearizability search, shrinking and explanation.

use serde::{Deserialize, Serialize};

/// The answer for one history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// An order explains every operation, and something was observed.
    Linearizable,
    /// No order does.
    Violation,
    /// The budget ran out, or nothing was tested.
    Inconclusive,
}
