//! Plans faults from a seed and applies them to a cluster.
//!
//! Deep bugs need several faults in the right order, aimed at the right nodes. So:
//!
//! 1. Faults come in [`Episode`]s, which are data. They name roles, not nodes.
//! 2. An episode moves on when clients observe something, and times itself in elections.
//! 3. The [`Planner`] is pure. It deals episodes from a seed, favouring what has not been reached.
//! 4. Between episodes the cluster is healed, and must recover.
//! 5. Nothing breaks Raft's own assumptions: no node ever runs again after losing its data.

mod apply;
mod episode;
mod kind;
mod plan;

pub use apply::{Findings, Nemesis, Status};
pub use episode::{BUILT_IN, Episode};
pub use kind::Kind;
pub use plan::{Plan, Planned, Planner, Played};
